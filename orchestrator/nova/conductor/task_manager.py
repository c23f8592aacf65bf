"""nova-conductor's ComputeTaskManager. Each override runs Nova's code inside a boot or a move."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import oslo_messaging
from nova import context as nova_context
from nova import exception
from nova.compute import utils as compute_utils
from nova.conductor import manager

from flows.model import MoveKind, Stage
from flows.model.record import Record
from orchestrator.nova import build_failure, internals, marks, translate
from orchestrator.nova.conductor import faults, hosts, rpc_clients, scheduling, versions
from orchestrator.nova.conductor.boot import Boot, Build
from orchestrator.nova.conductor.boot_queue import BootQueue
from orchestrator.nova.conductor.choosing import Chooser
from orchestrator.nova.conductor.gate import Gate
from orchestrator.nova.conductor.moves import Move
from orchestrator.nova.conductor.readdressing import ReaddressingMove
from orchestrator.nova.conductor.request_threads import RequestThreads
from orchestrator.nova.conductor.rpc_clients import CURRENT
from orchestrator.nova.ports import Ports
from orchestrator.nova.services import CONF, OPTIONS, Services
from orchestrator.store import documents


def _on_own_thread(method: Callable[..., None]) -> Callable[..., None]:
    """For a method that is only ever cast, so that nobody waits for its result."""

    @functools.wraps(method)
    def start(self: "ComputeTaskManager", *args: Any, **kwargs: Any) -> None:
        self.threads.start(functools.partial(method, self, *args, **kwargs))

    return start


class ComputeTaskManager(manager.ComputeTaskManager):
    query_client: Any

    def __init__(self, services: Services) -> None:
        super().__init__()
        self.services, self.gate = services, Gate(self._pin_allows_hand_off)
        self.chooser = Chooser(services, self.gate)
        self.boot_queue = BootQueue(OPTIONS.max_concurrent_boots)
        self.failed_hosts = hosts.FailedHosts()
        self.stock_query_client = self.query_client
        self.query_client = rpc_clients.SchedulerQueryClient()
        self.compute_rpcapi = rpc_clients.ComputeAPI(self)
        self._threads: RequestThreads | None = None
        self._lock = threading.Lock()

    @property
    def threads(self) -> RequestThreads:
        with self._lock:  # Created late, because the RPC server registers this option.
            self._threads = self._threads or RequestThreads(CONF.executor_thread_pool_size)
        return self._threads

    @functools.cached_property
    def owner(self) -> marks.Owner:  # Named late, because Nova forks after it creates a manager.
        return marks.Owner(self.gate.census.service, str(marks.process_name()))

    def _pin_allows_hand_off(self) -> bool:
        return versions.pin_allows_hand_off(nova_context.get_admin_context(), self.compute_rpcapi)

    @contextlib.contextmanager
    def _booting(self, context: Any, builds: list[Build]) -> Iterator[None]:
        with contextlib.closing(Boot(self, context, builds)) as boot, CURRENT.running(boot):
            yield

    @contextlib.contextmanager
    def _moving(self, context: Any, instance: Any, kind: MoveKind) -> Iterator[Move]:
        move = (Move if kind is MoveKind.LIVE else ReaddressingMove)(self, context, instance, kind)
        with CURRENT.running(move), move.waiting_for_neutron():
            yield move

    # RPC passes every argument but the context by keyword.

    @_on_own_thread
    def schedule_and_build_instances(self, context: Any, **kwargs: Any) -> None:
        requests, specs = kwargs["build_requests"], kwargs["request_specs"]
        networks = kwargs["requested_networks"]
        with self.threads.waiting():
            stage = self.chooser.stage_of_boot(context, requests, specs[0], networks)
        if stage is Stage.COMPUTE and not translate.hinted_subnets(specs[0]):
            super().schedule_and_build_instances(context, **kwargs)
            return
        builds = [
            Build(
                Ports(self.services, context, each.instance_uuid, site=self.gate),
                translate.request(
                    context, each.instance, spec, networks, count=len(requests), stage=stage
                ),
                each,
            )
            for each, spec in zip(requests, specs, strict=True)
        ]
        with (
            self._booting(context, builds),
            build_failure.freeing_claims_over_quota(each.ports for each in builds),
        ):
            super().schedule_and_build_instances(context, **kwargs)

    @_on_own_thread
    def build_instances(self, context: Any, instances: Any, **kwargs: Any) -> None:
        """A reschedule. The compute was told of no NICs, so they come from the record."""
        properties = kwargs["filter_properties"]
        faults.keep_failed_build(context, instances[0].uuid, properties)
        if not kwargs.get("host_lists") or marks.KEY not in instances[0].system_metadata:
            self.chooser.see_reschedule(instances[0], properties)
            super().build_instances(context, instances, **kwargs)
            return
        (instance,), (alternates,) = instances, kwargs["host_lists"]
        alternates += translate.selections(properties.get(hosts.ALTERNATES, ()))
        sent = properties.get(marks.RECORD)
        record = documents.load(sent, Record, "record of the build") if sent else None
        ports = Ports(self.services, context, instance.uuid, record=record)
        instance.system_metadata[marks.OWNER] = str(self.owner)  # Nova saves it before the bind.
        if record and not alternates:
            with self.threads.waiting():
                alternates += scheduling.alternates_for_unused_attempts(
                    self, ports, context, instance, kwargs["request_spec"], properties
                )
        with self._booting(context, [Build(ports, selections=list(alternates))]):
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
            faults.keep_fault(context, instance.uuid, move.refusal)
            compute_utils.add_instance_fault_from_exc(
                context, instance, exception.NoValidHost(message=move.refusal)
            )

    @_on_own_thread
    def rebuild_instance(self, context: Any, instance: Any, **kwargs: Any) -> None:
        with (
            self._moving(context, instance, MoveKind.EVACUATE)
            if kwargs["recreate"]
            else contextlib.nullcontext()
        ):
            super().rebuild_instance(context, instance=instance, **kwargs)

    @internals.cleanup_when_reschedule_fails.override
    def _free_ports_of_failed_build(self, context: Any, instance: Any, *args: Any) -> None:
        if isinstance(boot := CURRENT.operation, Boot):  # Nova frees no ports for networks=none.
            ports = boot.builds[instance.uuid].ports
            with self.threads.waiting():
                build_failure.free_resources(self, ports, context, instance)
        if isinstance(error := args[0], exception.NovaException):
            faults.keep_fault(context, instance.uuid, error.format_message())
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
