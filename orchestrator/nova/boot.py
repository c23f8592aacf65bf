"""A boot before it has a host: prepare the ports, then ask the scheduler within their limits."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from oslo_log import log

from flows.model import HandOff, Request, Stage
from flows.model.errors import Code, PortError
from orchestrator.nova import sweep, translate
from orchestrator.nova.databases import Databases
from orchestrator.nova.holds import Holds
from orchestrator.nova.link import OPTIONS, Link
from orchestrator.nova.scheduling import Select, schedule_within
from orchestrator.system import RealSystem

LOG = log.getLogger(__name__)

# Not the user's fault, or a rule that Neutron's policy may waive: stock's path gets its own try.
_LEFT_TO_NOVA = {
    Code.DEADLINE_EXCEEDED,
    Code.INTERNAL,
    Code.MISCONFIGURED,
    Code.UNSUPPORTED,
    Code.CREDENTIALS_REFUSED,
    Code.REJECTED,
    Code.INVALID_REQUEST,
    Code.NETWORK_FORBIDDEN,
}


def _left_to_nova(error: PortError | None) -> bool:
    return error is not None and (error.retryable or error.code in _LEFT_TO_NOVA)


@dataclass
class Build:
    """One server, from the conductor's getting it to the cast that sends it to a compute."""

    server: str
    request: Request | None = None  # None in a reschedule.
    prepared: HandOff | None = None
    error: PortError | None = None
    selections: list[Any] = field(default_factory=list)
    unsettled: bool = False  # The service may hold something for it that nobody has taken.

    @property
    def rescheduled(self) -> bool:
        return self.request is None


class Boot:
    """The servers of one request. Nova schedules them all with the first one's spec."""

    def __init__(self, link: Link, holds: Holds, context: Any, builds: Sequence[Build]) -> None:
        self._link, self._holds, self._context = link, holds, context
        self.builds = {build.server: build for build in builds}

    def announce(self) -> None:
        """Start the holds, with no port yet, so that this conductor's death would be noticed."""
        for build in self.builds.values():
            if build.request and self._link.answering():
                build.unsettled = True
                try:
                    self._link.client(self._context).prepare(
                        replace(build.request, max_stage=Stage.COMPUTE)
                    )
                except PortError:
                    return  # The real `prepare` will meet the same, and knows what to do.

    def schedule(self, select: Select, spec: Any) -> list[list[Any]]:
        """Nova buries the servers in cell0 if this raises, so by then their ports must be free."""
        try:
            first = self._prepare()
            host_lists = schedule_within(select, spec, first.constraints) if first else select(spec)
        except Exception:
            for build in self.builds.values():
                self.abandon(build)
            raise
        asked = first.constraints.groups if first else ()
        for build, selections in zip(self.builds.values(), host_lists, strict=True):
            groups = build.prepared.constraints.groups if build.prepared else ()
            names = {old.id: new.id for old, new in zip(asked, groups, strict=False)}
            selections[:] = [translate.rekeyed(each, names) for each in selections]
            build.selections = list(selections)
        return host_lists

    def _prepare(self) -> HandOff | None:
        """The hand-off to schedule with; None if the computes are to do all the work."""
        builds = list(self.builds.values())
        if not self._link.answering():
            self._leave_to_nova("the port service does not answer")
            return None
        RealSystem().map(self._prepare_one, builds)
        ready = [build.prepared for build in builds if build.prepared]
        for build in builds:
            if (error := build.error) and _left_to_nova(error):
                # A port that is still being made would take the very address that Nova asks for.
                late = error.retryable or error.code is Code.DEADLINE_EXCEEDED
                if late and build.request and any(nic.fixed_ips for nic in build.request.nics):
                    raise translate.nova_error(error)
                self._leave_to_nova(f"{error.code}: {error.message}")
                return None
        if not ready:
            raise translate.nova_error(next(build.error for build in builds if build.error))
        if all(each.stage is Stage.COMPUTE for each in ready):
            LOG.info(
                "The computes will make the ports of %s: %s.",
                ", ".join(self.builds),
                ready[0].stage_reason,
            )
            return None
        if not all(each.ports for each in ready):
            self._leave_to_nova("there are no ports to make ahead")
            return None
        return ready[0]

    def _prepare_one(self, build: Build) -> None:
        if not build.request or any(_left_to_nova(each.error) for each in self.builds.values()):
            return
        client = self._link.client(self._context, OPTIONS.prepare_timeout)
        build.unsettled = True
        try:
            try:
                build.prepared = client.prepare(build.request)
            except PortError as error:
                if error.code is not Code.PORT_IN_USE or not self._evict_deleted(build.request):
                    raise
                build.prepared = client.prepare(build.request)
        except PortError as error:
            build.error = error

    def _evict_deleted(self, request: Request) -> bool:
        """A server that is deleted in scheduling holds its ports until the scheduler answers."""
        client = self._link.client(self._context)
        uses = client.port_uses([nic.port_id for nic in request.nics if nic.port_id])
        latest = {use.port_id: use.server for use in uses if use.server != request.server}
        with contextlib.suppress(PortError):  # Clean-up may be paused.
            return sweep.free_deleted(Databases(None), client, sorted(set(latest.values())))
        return False

    def _leave_to_nova(self, reason: str) -> None:
        LOG.warning("Taking stock Nova's path for %s: %s", ", ".join(self.builds), reason)
        for build in self.builds.values():
            if build.prepared:
                self.abandon(build)
            build.prepared = build.error = None

    def abandon(self, build: Build) -> None:
        if build.unsettled and not (build.error and build.error.retryable):
            try:
                self._link.client(self._context).abandon(build.server)
                build.unsettled = False
            except PortError as error:
                LOG.warning(
                    "The ports of %s will be released later: %s", build.server, error.message
                )

    def close(self) -> None:
        for build in self.builds.values():
            if build.unsettled:
                self._holds.abandon_later(build.server)
