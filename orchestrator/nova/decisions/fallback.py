"""When a boot uses the port service, and when it falls back to stock Nova's path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from flows.model import HandOff, Request, Stage, callers
from flows.model.errors import Code, PortError
from orchestrator.conductor.fleet.messages import Fallback


@dataclass
class Build:
    """One server, from its arrival at the conductor until its build is sent to a compute."""

    server: str
    request: Request | None = None  # None in a reschedule.
    prepared: HandOff | None = None
    error: PortError | None = None
    selections: list[Any] = field(default_factory=list)
    held: bool = False  # The service may have a hold for it, to be committed or abandoned.
    claim_lost: bool = False  # The scheduler's claim may be gone, so the bind must claim.
    refusal: str = ""  # Why our copy of the policy does not allow it. Nova's path decides.
    leftovers: bool = False  # The service may have made ports for it, which it does not use.

    @property
    def rescheduled(self) -> bool:
        return self.request is None


@dataclass(frozen=True)
class UseStockPath:
    """Abandon what was prepared, and let Nova do everything."""

    reason: str
    cause: Fallback | PortError = field(default=Fallback.NO_PORTS, compare=False)


@dataclass(frozen=True)
class LeaveToComputes:
    """The stage is `compute`, so Nova does everything."""

    reason: str


def reason_to_skip_service(has_device_profile: bool, holdbacks: Mapping[str, bool]) -> str | None:
    """Why a boot does not call the port service at all, as the end of a sentence."""
    if has_device_profile:
        return "because the request has a device profile"
    settings = [name for name, holds_back in holdbacks.items() if holds_back]
    return f"because of {' and '.join(settings)}" if settings else None


def stock_may_succeed(error: PortError | None) -> bool:
    return error is not None and callers.own_path_may_succeed(error)


def can_bind_without_service(error: PortError) -> bool:
    """Whether a bind has failed for a reason of the service's, such as a restored ledger."""
    return stock_may_succeed(error) or error.code in (Code.SERVER_NOT_FOUND, Code.UNDECIDED)


def prepare_order(builds: Sequence[Build]) -> list[Sequence[Build]]:
    """The groups of servers that are prepared at once.

    With `auto`, the first goes alone. Otherwise Neutron may make a network and a router for each
    server, and then delete all but one of them.
    """
    first = builds[0].request
    return [builds[:1], builds[1:]] if first and first.mode == "auto" else [builds]


def after_prepare(builds: Sequence[Build]) -> HandOff | UseStockPath | LeaveToComputes | PortError:
    """A hand-off is the one to schedule with. An error fails every server of the request."""
    for build in builds:
        if (error := build.error) and stock_may_succeed(error):
            return UseStockPath(f"{error.code}: {error.message}", error)
    prepared = [build.prepared for build in builds if build.prepared]
    if not prepared:
        return next(build.error for build in builds if build.error)
    if held_back := [each for each in prepared if each.stage is Stage.COMPUTE]:
        return LeaveToComputes(held_back[0].stage_reason)
    if not all(each.ports for each in prepared):
        return UseStockPath("there are no ports to create before scheduling")
    return prepared[0]
