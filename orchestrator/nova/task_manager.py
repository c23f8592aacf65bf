"""nova-conductor's ComputeTaskManager. Each override runs Nova's code inside a boot or a move."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import oslo_messaging
from nova import exception
from nova.compute import utils as compute_utils
from nova.conductor import manager
from oslo_log import log

from flows.model import MoveKind
from orchestrator.conductor.fleet.messages import Fallback
from orchestrator.nova import (
    build_failure,
    internals,
    rpc_clients,
    scheduling,
    translate,
    versions,
    without_service,
)
from orchestrator.nova.boot import Boot
from orchestrator.nova.boot_queue import BootQueue
from orchestrator.nova.choosing import Choice
from orchestrator.nova.decisions import fallback
from orchestrator.nova.decisions.fallback import Build
from orchestrator.nova.holds import Holds
from orchestrator.nova.moves import Move
from orchestrator.nova.port_service import CONF, OPTIONS, PortService
from orchestrator.nova.request_threads import RequestThreads
from orchestrator.nova.rpc_clients import CURRENT

LOG = log.getLogger(__name__)


def _on_own_thread(method: Callable[..., None]) -> Callable[..., None]:
    """For a method that is only ever cast, so that nobody waits for its result."""

    @functools.wraps(method)
    def start(self: "ComputeTaskManager", *args: Any, **kwargs: Any) -> None:
        self.threads.start(functools.partial(method, self, *args, **kwargs))

    return start


class ComputeTaskManager(manager.ComputeTaskManager):
    query_client: Any

    def __init__(self, service: PortService, holds: Holds) -> None:
        super().__init__()
        self._service, self._holds, self.choice = service, holds, Choice(service)
        self._boot_queue = BootQueue(OPTIONS.max_concurrent_boots, service.ping)
        self.stock_query_client = self.query_client
        self.query_client = rpc_clients.SchedulerQueryClient()
        self.compute_rpcapi = rpc_clients.ComputeAPI(self, service, holds)
        self._threads: RequestThreads | None = None
        self._lock = threading.Lock()

    @property
    def threads(self) -> RequestThreads:
        with self._lock:  # Created late, because the RPC server registers this option.
            self._threads = self._threads or RequestThreads(CONF.executor_thread_pool_size)
        return self._threads

    def holdbacks(self, context: Any) -> dict[str, bool]:
        """The settings of this conductor that can keep the stage at `compute`, and if they do."""
        return {
            "[neutron] auth_type": not CONF.neutron.auth_type,
            "[upgrade_levels] compute": not versions.pin_allows_hand_off(
                context, self.compute_rpcapi
            ),
        }

    @contextlib.contextmanager
    def _booting(self, context: Any, builds: list[Build]) -> Iterator[None]:
        boot = Boot(self._service, self._holds, self.threads, context, builds)
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._holds.renewing(list(boot.builds)))
            stack.callback(boot.close)
            if not builds[0].rescheduled:  # A reschedule does not wait in the queue again.
                boot.wait_in(self._boot_queue)
            stack.enter_context(CURRENT.running(boot))
            yield

    @contextlib.contextmanager
    def _moving(self, context: Any, instance: Any, kind: MoveKind) -> Iterator[Move]:
        move = Move(self, self._service, context, instance, kind)
        with CURRENT.running(move):
            yield move

    # RPC passes every argument but the context by keyword.

    @_on_own_thread
    def schedule_and_build_instances(self, context: Any, **kwargs: Any) -> None:
        requests, specs = kwargs["build_requests"], kwargs["request_specs"]
        networks = kwargs["requested_networks"]
        with self.threads.waiting():
            chosen = self.choice.takes_boot(context, requests, specs[0], networks)
        if not chosen:
            super().schedule_and_build_instances(context, **kwargs)
            return
        builds = []
        has_profile = translate.has_device_profile(specs[0], networks)
        if reason := fallback.reason_to_skip_service(has_profile, self.holdbacks(context)):
            cause = Fallback.DEVICE_PROFILE if has_profile else Fallback.STAGE
            self._service.fallbacks.count(cause, len(requests))
            LOG.info("Taking stock Nova's path, %s.", reason)
        elif not (networks and networks.no_allocate):
            builds = [
                Build(
                    each.instance_uuid,
                    translate.request(context, each.instance, spec, networks, count=len(requests)),
                )
                for each, spec in zip(requests, specs, strict=True)
            ]
        with (
            self._booting(context, builds) if builds else contextlib.nullcontext(),
            build_failure.freeing_claims_over_quota(self, context, requests),
        ):
            super().schedule_and_build_instances(context, **kwargs)

    @_on_own_thread
    def build_instances(self, context: Any, instances: Any, **kwargs: Any) -> None:
        """A reschedule. The compute was told of no NICs, so they come from the ledger."""
        if without_service.LEFTOVERS in kwargs["filter_properties"]:  # A create may have been slow.
            with self.threads.waiting():
                without_service.delete_leftovers(
                    self._service, context, instances[0].uuid, instances[0].project_id
                )
        if not kwargs.get("host_lists") or translate.KEY not in instances[0].system_metadata:
            self.choice.see_reschedule(instances[0], kwargs["filter_properties"])
            super().build_instances(context, instances, **kwargs)
            return
        (instance,), (alternates,) = instances, kwargs["host_lists"]
        direct = without_service.BOUND_DIRECTLY in instance.system_metadata
        if not (alternates or direct) and self._service.is_up():
            alternates += scheduling.alternates_for_unused_attempts(
                self,
                self._service.awaiting_client(context, OPTIONS.prepare_timeout),
                context,
                instance,
                kwargs["request_spec"],
                kwargs["filter_properties"],
            )
        with self._booting(context, [Build(instance.uuid, selections=list(alternates))]):
            super().build_instances(context, instances, **kwargs)

    @_on_own_thread
    def live_migrate_instance(self, context: Any, **kwargs: Any) -> None:
        super().live_migrate_instance(context, **kwargs)

    def migrate_server(self, context: Any, **kwargs: Any) -> None:
        migrate = functools.partial(super().migrate_server, context, **kwargs)
        if kwargs["live"] or internals.RETRY in kwargs["scheduler_hint"]["filter_properties"]:
            migrate()  # An old client of the API, or a compute that reschedules, waits for this.
            return

        def migrate_quietly() -> None:
            with contextlib.suppress(oslo_messaging.ExpectedException):  # As an RPC server does.
                migrate()

        self.threads.start(migrate_quietly)

    @_on_own_thread
    def unshelve_instance(self, context: Any, instance: Any, **kwargs: Any) -> None:
        with self._moving(context, instance, MoveKind.UNSHELVE) as move:
            super().unshelve_instance(context, instance, **kwargs)
        if move.refusal:  # Nova only logs it.
            compute_utils.add_instance_fault_from_exc(
                context, instance, exception.NoValidHost(message=move.refusal), sys.exc_info()
            )

    @_on_own_thread
    def rebuild_instance(self, context: Any, instance: Any, **kwargs: Any) -> None:
        with (
            self._moving(context, instance, MoveKind.EVACUATE)
            if kwargs["recreate"]
            else contextlib.nullcontext()
        ):
            super().rebuild_instance(context, instance, **kwargs)

    @internals.cleanup_when_reschedule_fails.override
    def _free_ports_of_failed_build(self, context: Any, instance: Any, *args: Any) -> None:
        if translate.KEY in instance.system_metadata:  # Nova frees no ports for networks=none.
            with self.threads.waiting():
                build_failure.free_resources(self, self._service, context, instance)
        internals.cleanup_when_reschedule_fails(self, context, instance, *args)

    @internals.cold_migrate.override
    def _cold_migrate_as_move(self, context: Any, instance: Any, *args: Any) -> None:
        with self._moving(context, instance, MoveKind.COLD) as move:
            try:
                internals.cold_migrate(self, context, instance, *args)
            except exception.NoValidHost as error:  # Nova has replaced our message with its own.
                if move.refusal:
                    raise exception.NoValidHost(message=move.refusal) from error
                raise

    @internals.live_migrate.override
    def _live_migrate_as_move(self, context: Any, instance: Any, *args: Any) -> None:
        with self._moving(context, instance, MoveKind.LIVE):
            internals.live_migrate(self, context, instance, *args)

    @internals.allocate_for_evacuate_dest_host.override
    def _check_forced_evacuation(
        self, context: Any, instance: Any, host: str, request_spec: Any = None
    ) -> None:
        try:
            if isinstance(CURRENT.operation, Move):
                CURRENT.operation.check_forced_host(host)
        except exception.NoValidHost as error:
            method = internals.REBUILD_NOTIFICATION
            updates = {"vm_state": instance.vm_state, "task_state": None}
            internals.set_vm_state_and_notify(
                self, context, instance.uuid, method, updates, error, request_spec
            )
            raise
        internals.allocate_for_evacuate_dest_host(self, context, instance, host, request_spec)
