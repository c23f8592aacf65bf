"""A boot: prepare the ports, schedule within their constraints, and start each server's bind."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from nova import exception, objects
from oslo_log import log

from flows.model import HandOff, Request
from flows.model.errors import Code, PortError
from orchestrator.monitoring.nova import Fallback
from orchestrator.nova import build_failure, marks, translate
from orchestrator.nova.conductor import fallback, faults, scheduling, shortage, spilling
from orchestrator.nova.conductor.request_threads import in_this_request
from orchestrator.nova.conductor.scheduling import Recheck, Select, schedule_within
from orchestrator.nova.ports import Ports
from orchestrator.system import RealSystem

LOG = log.getLogger(__name__)

MAX_PARALLEL_PREPARES = 24
MAX_PARALLEL_BINDS = 100


@dataclass
class Build:
    """One server, from its arrival at the conductor until its build is sent to a compute."""

    ports: Ports
    request: Request | None = None  # None in a reschedule, as is the next field.
    build_request: Any = None
    outcome: HandOff | PortError | None = None  # That of `prepare`, if the build uses it.
    selections: list[Any] = field(default_factory=list)
    claim_lost: bool = False  # The scheduler's claim may be gone, so the bind must claim.
    reached_bind: bool = False  # From then on, the bind answers for the ports.

    @property
    def server(self) -> str:
        return self.ports.server

    @property
    def rescheduled(self) -> bool:
        return self.request is None

    def free_ports(self) -> None:
        try:
            self.ports.release()
        except PortError as error:
            LOG.warning("The sweep will free the ports of %s. %s", self.server, error.message)


def _for_each(action: Callable[[Build], None], builds: Iterable[Build]) -> None:
    RealSystem(MAX_PARALLEL_PREPARES).map(action, list(builds))


class Boot:
    """The servers of one request. Nova schedules them all with the first one's request spec."""

    def __init__(self, tasks: Any, context: Any, builds: Sequence[Build]) -> None:
        self._tasks, self._context = tasks, context
        self.builds = {build.server: build for build in builds}
        self._pool = ThreadPoolExecutor(MAX_PARALLEL_BINDS)
        self._binds: list[Future[None]] = []
        self._slot = contextlib.ExitStack()

    def schedule(self, select: Select, spec: Any) -> list[list[Any]]:
        """If this raises, Nova buries the servers in cell0. Their ports must be free by then."""
        builds = self.builds.values()
        try:
            for build in builds:
                self._sign(build.build_request)
            with self._tasks.threads.waiting():
                self._slot.enter_context(self._tasks.boot_queue.slot())
                first = self._prepare(spec)
            scheduling.read_group_again(self._context, spec)
            if first:
                failed = self._tasks.failed_hosts.names()
                select = scheduling.avoiding(self._context, failed, select)
                recheck = Recheck(self._context, self.builds[first.server].ports)
                host_lists = schedule_within(select, spec, first.constraints, recheck=recheck)
                self._spill_over(spec, first, host_lists)
            else:
                host_lists = select(spec)
        except Exception as error:
            with self._tasks.threads.waiting():
                _for_each(Build.free_ports, builds)
            if translate.blames_ports(error):  # On stock Nova, a compute would free the volumes.
                for build in builds:
                    volumes = build.build_request.block_device_mappings
                    build_failure.free_volumes(self._tasks, self._context, volumes)
            raise
        scheduled = first.constraints.groups if first else ()
        for build, selections in zip(builds, host_lists, strict=True):
            groups: Sequence[Any] = ()
            if isinstance(prepared := build.outcome, HandOff):
                groups = prepared.constraints.groups
                build.build_request.instance.system_metadata.update(  # Nova makes the row from it.
                    {marks.KEY: prepared.stage.value, marks.OWNER: str(self._tasks.owner)}
                )
            names = {old.id: new.id for old, new in zip(scheduled, groups, strict=False)}
            selections[:] = [translate.with_renamed_groups(each, names) for each in selections]
            build.selections = list(selections)
        return host_lists

    def _sign(self, request: Any) -> None:
        """Store who has the boot before it has ports, so that the sweep notices if we die."""
        metadata = request.instance.system_metadata
        stored = objects.BuildRequest(
            self._context, id=request.id, instance_uuid=request.instance_uuid
        )
        stored.obj_reset_changes()
        stored.instance, metadata[marks.OWNER] = request.instance, str(self._tasks.owner)
        try:
            with contextlib.suppress(exception.BuildRequestNotFound):  # Nova skips it later.
                stored.save()
        finally:
            del metadata[marks.OWNER]

    def _spill_over(self, spec: Any, first: HandOff, host_lists: list[list[Any]]) -> None:
        try:
            if spilling.is_needed(first, self._tasks.gate.census.cells.values()):
                with self._tasks.threads.waiting():
                    room, builds = self.builds[first.server].ports.room(), self.builds.values()
                    spilling.spread(self._context, spec, first, room, builds, host_lists)
        except Exception as error:  # The servers have hosts, and their binds will check them.
            LOG.warning("No further server of this request can go to another cell. %s", error)

    def bind_in_background(self, bind_and_cast: Callable[[], None]) -> None:
        """Nova goes on to the request's next server meanwhile."""
        self._binds.append(self._pool.submit(in_this_request(bind_and_cast)))

    def _prepare(self, spec: Any) -> HandOff | None:
        """Returns the hand-off to schedule with, or None if the computes will do all the work."""
        builds = list(self.builds.values())
        # With `auto`, Neutron may make a network for each server, and then delete all but one.
        request = builds[0].request
        alone = builds[:1] if request and request.mode == "auto" else []
        for group in (alone, builds[len(alone) :]):
            _for_each(self._prepare_one, group)
        if short := [each for each in builds if shortage.is_shortage(each.outcome)]:
            self._prepare_again(spec, short)
        match fallback.after_prepare([each.outcome for each in builds]):
            case HandOff() as first:
                return first
            case PortError() as error:
                raise translate.nova_error(error)
            case fallback.UseStockPath(_, cause) if request and request.subnets:
                raise translate.nova_error(fallback.refusal_of_subnets(cause))
            case fallback.UseStockPath(reason, cause):
                self._use_stock_path(reason, cause)
        return None

    def _prepare_again(self, spec: Any, short: list[Build]) -> None:
        """Half of them at a time, since Neutron's quota counts a create in progress twice."""
        assert short[0].request
        self._slot.close()
        shortage.wait_for_scheduler(self._context, spec)
        network = self._tasks.services.cloud.network(self._context.global_id)
        try:
            shortage.wait_for_other_boots(network, short[0].request, self.builds)
        except PortError as error:
            short[0].outcome = error
        while short:
            half = max(1, len(short) // 2)
            _for_each(self._prepare_one, short[:half])
            if any(isinstance(each.outcome, PortError) for each in short[:half]):
                return
            short = short[half:]

    def _prepare_one(self, build: Build) -> None:
        outcomes = (each.outcome for each in self.builds.values())
        if build.request and not any(map(fallback.stock_may_succeed, outcomes)):
            try:
                build.outcome = build.ports.prepare(build.request)
            except PortError as error:
                build.outcome = error

    def _use_stock_path(self, reason: str, cause: Fallback | PortError) -> None:
        self._tasks.services.listener.count_fallback(cause, len(self.builds))
        say = LOG.warning if isinstance(cause, PortError) else LOG.info
        say("Taking stock Nova's path for %s: %s", ", ".join(self.builds), reason)
        self._slot.close()  # Stock Nova's path has no queue.
        _for_each(Build.free_ports, self.builds.values())
        for build in self.builds.values():
            if isinstance(cause, PortError) and cause.code is Code.NETWORK_FORBIDDEN:
                faults.note_refusal(build.build_request.instance, cause.message)
            build.outcome = None

    def close(self) -> None:
        """Nova drops a server that was deleted during scheduling, or that is over its quota."""
        with self._slot, self._tasks.threads.waiting():
            self._pool.shutdown()
            dropped = (b for b in self.builds.values() if b.selections and not b.reached_bind)
            _for_each(Build.free_ports, (each for each in dropped if not each.rescheduled))
        for bind in self._binds:
            bind.result()
