"""The data that a call to the conductor carries, and the replies to its queries.

This module is quick to import.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from flows.checks import validation
from flows.model import (
    HAND_OFF_VERSION,
    NOVA,
    Candidate,
    HandOff,
    MoveRequest,
    Nic,
    Request,
    Sighting,
    Stage,
    Step,
)
from flows.model.errors import Code, PortError

LONGEST_CALL = 3600.0
MAX_NAMED = 3  # A reason names at most this many holdbacks. `portctl status` lists them all.


@dataclass(frozen=True, kw_only=True)
class Context:
    """Who is asking. Only the request id is ever stored or logged."""

    request_id: str
    user_token: str | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Arguments:
    """The arguments of all kinds of operation. Each kind uses only a few of them."""

    request: Request | None = None
    candidates: tuple[Candidate, ...] | None = None
    move: MoveRequest | None = None
    finish: bool = True
    sighting: Sighting | None = None
    nic: Nic | None = None
    security_groups: tuple[str, ...] = ()
    port_id: str | None = None
    everything: bool = False
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Call:
    kind: str
    server: str
    caller: str
    key: str  # A repeat with the same key joins the first, or replays its outcome.
    deadline: float  # Seconds since the epoch.
    arguments: Arguments = Arguments()


def other_caller(name: str) -> str:
    """Check a caller's name. Nova's conductors do their own work, so no call may act for Nova."""
    if (name := validation.identifier("caller", name)) == NOVA:
        raise PortError(
            Code.WRONG_CALLER,
            f"The port service does not act for the caller {NOVA}: port-nova-conductor does that "
            "work itself. Upgrade Nova's drop-ins, or give your own caller another name. "
            "`portctl status` shows Nova's stage.",
        )
    return name


class InProgress(PortError):
    """The operation has not ended yet. The caller must call again with this key."""

    def __init__(self, server: str, key: str, cause: PortError | None = None) -> None:
        cause = cause or PortError(
            Code.IN_PROGRESS, f"An operation on server {server} has not ended yet. Try again later."
        )
        super().__init__(cause.code, cause.message, cause.detail)
        self.key = key


@dataclass(frozen=True, kw_only=True)
class DryRun:
    """The host and ports that an allocation would get, or the reason why it would fail."""

    hand_off: HandOff | None
    refusal: str | None
    steps: tuple[Step, ...]
    code: str | None = None  # The error code of the refusal.


@dataclass(frozen=True, kw_only=True)
class Holdback:
    """A host or setting that keeps the stage below `bind`."""

    name: str
    stage: Stage
    reason: str
    only_resource_requests: bool = False


@dataclass(frozen=True, kw_only=True)
class GateStatus:
    stage: Stage
    resource_request_stage: Stage
    holdbacks: tuple[Holdback, ...]


def stage_of(version: int) -> Stage:
    return list(Stage)[max(0, min(version, HAND_OFF_VERSION))]


def _lowest(holdbacks: Collection[Holdback]) -> Stage:
    return stage_of(min((each.stage.version for each in holdbacks), default=HAND_OFF_VERSION))


def status_of(holdbacks: Collection[Holdback]) -> GateStatus:
    return GateStatus(
        stage=_lowest([each for each in holdbacks if not each.only_resource_requests]),
        resource_request_stage=_lowest(holdbacks),
        holdbacks=tuple(holdbacks),
    )


def stage_and_reason(holdbacks: Collection[Holdback]) -> tuple[Stage, str]:
    stage = _lowest(holdbacks)
    reasons = [each.reason for each in holdbacks if each.stage is stage]
    more = [f"and {len(reasons) - MAX_NAMED} more"] if len(reasons) > MAX_NAMED else []
    return stage, "; ".join(reasons[:MAX_NAMED] + more)


@dataclass(frozen=True, kw_only=True)
class Recovered:
    taken_over: int = 0
    settled: int = 0
    owed: int = 0
