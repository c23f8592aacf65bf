"""A move that Nova runs. We add constraints and remove stale bindings; its computes do the rest."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from nova import exception, objects
from nova.compute import utils as compute_utils
from oslo_log import log

from flows.model import HandOff, MoveKind, MoveRequest
from flows.model.errors import Code, PortError
from orchestrator.nova import outages, translate, vifs
from orchestrator.nova.conductor import move_limits, versions
from orchestrator.nova.conductor.scheduling import Recheck, Select, schedule_within
from orchestrator.nova.ports import Ports

LOG = log.getLogger(__name__)


class Move:
    """Calls `prepare_move` when Nova first needs a host, where Nova handles NoValidHost."""

    def __init__(self, tasks: Any, context: Any, instance: Any, kind: MoveKind) -> None:
        self._tasks, self._context = tasks, context
        self._ports = Ports(tasks.services, context, instance.uuid)
        self._instance, self._kind = instance, kind
        self._prepared: HandOff | None = None
        self._prepare_was_called = False
        self._too_old: set[str] = set()
        self.refusal: str | None = None

    def waiting_for_neutron(self) -> contextlib.AbstractContextManager[None]:
        """After NoValidHost, Nova leaves the server as it was. After other errors it may not."""

        def sleep(seconds: float) -> None:
            with self._tasks.threads.waiting():
                time.sleep(seconds)

        def give_up() -> Any:
            self.refusal = "The server was not moved, because Neutron does not answer. Try again."
            return exception.NoValidHost(message=self.refusal)

        if self._tasks.chooser.follows_move(self._instance):
            return outages.waited_out(sleep, give_up)
        return contextlib.nullcontext()

    def schedule(self, select: Select, spec: Any) -> list[list[Any]]:
        destination = spec.requested_destination if "requested_destination" in spec else None
        named = destination.host if destination and "host" in destination else None
        with self._recording_refusal():
            prepared = self._prepare(named)
            if prepared is None:
                return select(spec)
            recheck = Recheck(self._context, self._ports, moving=True)
            host_lists = schedule_within(
                select, spec, prepared.constraints, self._too_old, recheck=recheck
            )
        mappings = translate.candidate(host_lists[0][0]).mappings
        if self._kind is MoveKind.LIVE and (by_port := vifs.pci_providers(prepared, mappings)):
            # Nova does the same next. The target stores the requests when the guest has arrived.
            compute_utils.update_pci_request_with_placement_allocations(
                self._context,
                self._tasks.report_client,
                self._instance.pci_requests.requests,
                by_port,
            )
        return host_lists

    def begin_again(self, ports: Ports) -> None:
        self._ports, self._prepared, self._prepare_was_called = ports, None, False
        self.refusal = None

    @property
    def is_prepared(self) -> bool:
        return self._prepared is not None

    def check_forced_host(self, host: str) -> None:
        if self._prepare_was_called:
            return  # The scheduler chose this host.
        with self._recording_refusal():
            prepared = self._prepare(host)
            if prepared and (port := move_limits.port_with_resource_request(prepared)):
                raise exception.NoValidHost(
                    message=f"Port {port} has a resource request, which only the scheduler can "
                    "claim. Name the host without forcing it."
                )

    def spec_for_target(self, spec: Any) -> Any:
        """The request spec, with a mapping from which the target updates the PCI requests."""
        if not (spec and spec.maps_requested_resources and (prepared := self._prepare(None))):
            return spec
        mappings = translate.first_providers(spec.get_request_group_mapping())
        spec = spec.obj_clone()
        for port_id, providers in vifs.pci_providers(prepared, mappings).items():
            if port_id not in mappings:
                group = objects.RequestGroup(requester_id=port_id, provider_uuids=providers)
                spec.requested_resources.append(group)
        return spec

    @contextlib.contextmanager
    def _recording_refusal(self) -> Iterator[None]:
        try:
            yield
        except exception.NoValidHost as error:
            if self._prepared is None or translate.blames_ports(error) or self._too_old:
                self.refusal = error.format_message()
            raise

    def _prepare(self, host: str | None) -> HandOff | None:
        if self._prepare_was_called:
            return self._prepared
        self._prepare_was_called, instance = True, self._instance
        if not self._tasks.chooser.takes_move(instance):
            return None
        named = (host,) if host and host != instance.host else ()
        wanted, sighting = MoveRequest(kind=self._kind, hosts=named), translate.sighting(instance)
        try:
            with self._tasks.threads.waiting():
                prepared = self._ports.prepare_move(wanted, sighting)
            if port := move_limits.port_with_resource_request(prepared):
                self._too_old = move_limits.hosts_too_old(
                    port,
                    versions.of_computes(self._context),
                    rpc_pin_allows=versions.can_send(
                        self._context, self._tasks.compute_rpcapi, move_limits.MIN_RPC_VERSION
                    ),
                    # The source of an evacuation is down, and takes no part in it.
                    source=None if self._kind is MoveKind.EVACUATE else instance.host,
                    target=host,
                )
            self._prepared = prepared
        except PortError as error:
            if move_limits.is_refusal(error):
                raise exception.NoValidHost(message=error.message) from error
            if error.code is not Code.SERVER_NOT_FOUND:  # Such a server has no ports.
                self._tasks.services.listener.count_fallback(error)
                LOG.warning(
                    "Taking stock Nova's path for this move: %s", error.message, instance=instance
                )
        return self._prepared
