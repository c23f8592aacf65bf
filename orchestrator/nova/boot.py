"""A boot: prepare the ports, schedule within their constraints, and start each server's bind."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from oslo_log import log

from flows.model import HandOff, Request, Stage
from flows.model.errors import Code, PortError
from orchestrator.conductor.fleet.messages import Fallback
from orchestrator.nova import deletions, spilling, sweep, translate, without_service
from orchestrator.nova.boot_queue import BootQueue
from orchestrator.nova.databases import Databases
from orchestrator.nova.decisions import fallback
from orchestrator.nova.decisions.fallback import Build
from orchestrator.nova.holds import Holds
from orchestrator.nova.port_service import OPTIONS, PortService
from orchestrator.nova.request_threads import RequestThreads
from orchestrator.nova.scheduling import Recheck, Select, schedule_within
from orchestrator.system import RealSystem

LOG = log.getLogger(__name__)

# One request leaves some of a worker's default `max_operations` to the others.
MAX_PARALLEL_PREPARES = 24
MAX_PARALLEL_BINDS = 100
COUNT_SECONDS = 20.0


def _for_each(action: Callable[[Build], None], builds: Iterable[Build]) -> None:
    RealSystem(MAX_PARALLEL_PREPARES).map(action, list(builds))


class Boot:
    """The servers of one request. Nova schedules them all with the first one's request spec."""

    def __init__(
        self,
        service: PortService,
        holds: Holds,
        threads: RequestThreads,
        context: Any,
        builds: Sequence[Build],
    ) -> None:
        self._service, self._holds, self._threads, self._context = service, holds, threads, context
        self.builds = {build.server: build for build in builds}
        self._pool = ThreadPoolExecutor(MAX_PARALLEL_BINDS, initializer=context.update_store)
        self._binds: list[Future[None]] = []
        self._slot = contextlib.ExitStack()

    def wait_in(self, queue: BootQueue) -> None:
        with self._threads.waiting():
            if self._service.is_up():
                self._slot.enter_context(queue.slot(self._start_holds))

    def _start_holds(self) -> None:
        """Hold the servers before they have ports, so that the sweep notices if we die."""

        def hold(build: Build) -> None:
            if build.request and self._service.is_up():
                build.held = True
                try:
                    client = self._service.client(self._context)
                    client.prepare(replace(build.request, max_stage=Stage.COMPUTE))
                except PortError as error:  # The real `prepare` gets it too, and handles it.
                    self._service.notice(error)

        _for_each(hold, self.builds.values())

    def schedule(self, select: Select, spec: Any) -> list[list[Any]]:
        """If this raises, Nova buries the servers in cell0. Their ports must be free by then."""
        try:
            with self._threads.waiting():
                first = self._prepare()
            if first:
                client = self._service.client(self._context)
                recheck = Recheck(self._context, client, first.server)
                with deletions.watching(Databases(None), client, self.builds):
                    host_lists = schedule_within(select, spec, first.constraints, recheck=recheck)
                    self._spill_over(spec, first, host_lists)
            else:
                host_lists = select(spec)
        except Exception:
            with self._threads.waiting():
                _for_each(self._free, self.builds.values())
            raise
        scheduled = first.constraints.groups if first else ()
        for build, selections in zip(self.builds.values(), host_lists, strict=True):
            groups = build.prepared.constraints.groups if build.prepared else ()
            names = {old.id: new.id for old, new in zip(scheduled, groups, strict=False)}
            selections[:] = [translate.with_renamed_groups(each, names) for each in selections]
            build.selections = list(selections)
        return host_lists

    def _spill_over(self, spec: Any, first: HandOff, host_lists: list[list[Any]]) -> None:
        try:
            if spilling.is_needed(spec, first, len(host_lists)):
                direct = replace(self._service.direct(self._context), timeout=COUNT_SECONDS)
                with self._threads.waiting():
                    room, builds = direct.room_for(first), self.builds.values()
                    spilling.spread(self._context, spec, first, room, builds, host_lists)
        except Exception as error:  # The servers have hosts, and their binds will check them.
            LOG.warning("No further server of this request can go to another cell. %s", error)

    def bind_in_background(self, bind_and_cast: Callable[[], None]) -> None:
        """Nova goes on to the request's next server meanwhile."""
        self._binds.append(self._pool.submit(bind_and_cast))

    def _prepare(self) -> HandOff | None:
        """Returns the hand-off to schedule with, or None if the computes will do all the work."""
        if not self._service.is_up():
            self._use_stock_path("the port service does not answer", Fallback.UNAVAILABLE)
            return None
        builds = list(self.builds.values())
        for group in fallback.prepare_order(builds):
            _for_each(self._prepare_one, group)
        match fallback.after_prepare(builds):
            case HandOff() as first:
                return first
            case PortError() as error:
                raise translate.nova_error(error)
            case fallback.UseStockPath(reason, cause):
                self._use_stock_path(reason, cause)
            case fallback.LeaveToComputes(reason):
                servers = ", ".join(self.builds)
                LOG.info("The computes will create the ports of %s: %s.", servers, reason)
                self._service.fallbacks.count(Fallback.STAGE, len(self.builds))
                self._give_up_ports()
        return None

    def _prepare_one(self, build: Build) -> None:
        errors = (each.error for each in self.builds.values())
        if not build.request or any(map(fallback.stock_may_succeed, errors)):
            return
        client = self._service.awaiting_client(self._context, OPTIONS.prepare_timeout)
        build.held = True
        try:
            try:
                build.prepared = client.prepare(build.request)
            except PortError as error:
                if error.code is not Code.PORT_IN_USE or not self._release_deleted(build.request):
                    raise
                build.prepared = client.prepare(build.request)
        except PortError as error:
            build.error = error
            self._service.notice(error)

    def _release_deleted(self, request: Request) -> bool:
        """A server that was deleted during scheduling may not have given up its ports yet."""
        client = self._service.client(self._context)
        uses = client.port_uses([nic.port_id for nic in request.nics if nic.port_id])
        latest = {use.port_id: use.server for use in uses if use.server != request.server}
        with contextlib.suppress(PortError):  # Clean-up may be paused.
            return sweep.free_deleted(Databases(None), client, sorted(set(latest.values())))
        return False

    def _use_stock_path(self, reason: str, cause: Fallback | PortError) -> None:
        self._service.fallbacks.count(cause, len(self.builds))
        LOG.warning("Taking stock Nova's path for %s: %s", ", ".join(self.builds), reason)
        self._give_up_ports()

    def _give_up_ports(self) -> None:
        """`close` has the service told. Until then, the conductor deletes the ports in the way."""
        self._slot.close()  # Stock Nova's path has no queue.
        for build in self.builds.values():
            failed = fallback.stock_may_succeed(build.error)
            if build.error and build.error.code is Code.NETWORK_FORBIDDEN:
                build.refusal = build.error.message
            build.leftovers = failed or bool(build.prepared and build.prepared.ports)
            build.prepared = build.error = None

    def _free(self, build: Build) -> None:
        if not (build.held and build.request):
            return
        if self._service.is_up():
            try:
                self._service.client(self._context).abandon(build.server)
                build.held = False
                return
            except PortError as error:
                self._service.notice(error)
        without_service.delete_leftovers(
            self._service, self._context, build.server, build.request.project_id
        )

    def close(self) -> None:
        with self._slot, self._threads.waiting():
            self._pool.shutdown()
        for build in self.builds.values():
            if build.held:
                self._holds.abandon_later(build.server)
        for bind in self._binds:
            bind.result()
