"""A move that Nova runs. We add constraints and remove stale bindings; its computes do the rest."""

import contextlib
from collections.abc import Iterator
from typing import Any

from nova import exception
from oslo_log import log

from flows.model import HandOff, MoveKind, MoveRequest, Stage
from flows.model.errors import Code, PortError
from orchestrator.conductor.fleet.messages import Fallback
from orchestrator.nova import translate, versions, vifs
from orchestrator.nova.decisions import moves
from orchestrator.nova.port_service import OPTIONS, PortService
from orchestrator.nova.scheduling import Recheck, Select, blames_ports, schedule_within

LOG = log.getLogger(__name__)


class Move:
    """Calls `prepare_move` when Nova first needs a host, where Nova handles NoValidHost."""

    def __init__(
        self, tasks: Any, service: PortService, context: Any, instance: Any, kind: MoveKind
    ) -> None:
        self._tasks, self._service, self._context = tasks, service, context
        self._instance, self._kind = instance, kind
        self._prepared: HandOff | None = None
        self._prepare_was_called = False
        self._too_old: set[str] = set()
        self.refusal: str | None = None

    def schedule(self, select: Select, spec: Any) -> list[list[Any]]:
        destination = spec.requested_destination if "requested_destination" in spec else None
        named = destination.host if destination and "host" in destination else None
        with self._recording_refusal():
            prepared = self._prepare(named)
            if prepared is None:
                return select(spec)
            client = self._service.client(self._context)
            recheck = Recheck(self._context, client, prepared.server, prepared.move_id)
            host_lists = schedule_within(
                select, spec, prepared.constraints, self._too_old, recheck=recheck
            )
        if self._kind is not MoveKind.COLD:
            self.update_pci_requests(translate.candidate(host_lists[0][0]).mappings)
        return host_lists

    def check_forced_host(self, host: str) -> None:
        if self._prepare_was_called:
            return  # The scheduler chose this host.
        with self._recording_refusal():
            prepared = self._prepare(host)
            if prepared and (port := moves.port_with_resource_request(prepared)):
                raise exception.NoValidHost(
                    message=f"Port {port} has a resource request, which only the scheduler can "
                    "claim. Name the host without forcing it."
                )

    def update_pci_requests(self, mappings: dict[str, str]) -> None:
        """Nova has claimed a host. `mappings` has the provider of each request group."""
        if prepared := self._prepare(None):
            vifs.update_pci_requests(
                self._context, self._tasks.report_client, self._instance, prepared, mappings
            )

    @contextlib.contextmanager
    def _recording_refusal(self) -> Iterator[None]:
        try:
            yield
        except exception.NoValidHost as error:
            if self._prepared is None or blames_ports(error) or self._too_old:
                self.refusal = error.format_message()
            raise

    def _prepare(self, host: str | None) -> HandOff | None:
        if self._prepare_was_called:
            return self._prepared
        self._prepare_was_called, instance = True, self._instance
        with self._tasks.threads.waiting():
            if not self._tasks.choice.takes_move(instance):
                return None
        named = (host,) if host and host != instance.host else ()
        try:
            with self._tasks.threads.waiting():
                prepared = self._ask_service(named)
            if prepared is None:
                self._service.fallbacks.count(Fallback.STAGE)
                return None
            if port := moves.port_with_resource_request(prepared):
                self._too_old = moves.hosts_too_old(
                    port,
                    versions.of_computes(self._context),
                    rpc_pin_allows=versions.can_send(
                        self._context, self._tasks.compute_rpcapi, moves.MIN_RPC_VERSION
                    ),
                    # The source of an evacuation is down, and takes no part in it.
                    source=None if self._kind is MoveKind.EVACUATE else instance.host,
                    target=host,
                )
            self._prepared = prepared
        except PortError as error:
            self._service.notice(error)
            if moves.is_refusal(error):
                raise exception.NoValidHost(message=error.message) from error
            if error.code is not Code.SERVER_NOT_FOUND:  # Such a server has no ports.
                self._service.fallbacks.count(error)
                LOG.warning(
                    "Taking stock Nova's path for this move: %s", error.message, instance=instance
                )
        return self._prepared

    def _ask_service(self, hosts: tuple[str, ...]) -> HandOff | None:
        """Returns None at stage `compute`."""
        if any(self._tasks.holdbacks(self._context).values()):
            return None
        if not self._service.is_up():
            raise PortError(Code.UNAVAILABLE, "The port service does not answer.")
        try:
            if self._service.client(self._context).gate().stage is Stage.COMPUTE:
                return None
        except PortError as error:  # A worker that is too old has not refused the move.
            raise PortError(Code.UNAVAILABLE, error.message, error.detail) from error
        return self._service.awaiting_client(self._context, OPTIONS.prepare_timeout).prepare_move(
            self._instance.uuid,
            MoveRequest(kind=self._kind, hosts=hosts),
            translate.sighting(self._instance),
        )
