"""What the store reports about its rows. Free of SQL, so that clients can import it."""

from dataclasses import dataclass

from flows.model import HandOff, Step
from flows.model.errors import Fault
from flows.model.record import Record

PAGE = 500
"""The most rows in one reply."""


def is_damaged(listed: HandOff | Record) -> bool:
    """Whether a list gives this in place of a record that cannot be read."""
    return bool(listed.failure and listed.failure.message == listed.undecided)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    hand_off: HandOff | None = None
    error: Fault | None = None


@dataclass(frozen=True, kw_only=True)
class Operation:
    """One journal row."""

    id: str
    key: str
    server: str
    kind: str
    caller: str
    request_id: str
    graph_version: int
    arguments: str  # JSON.
    worker: str
    deadline: float
    started_at: float
    fence: int = 1  # It rises by one at each take-over.
    lease_until: float | None = None
    cancelled: bool = False
    ended_at: float | None = None
    steps: tuple[Step, ...] = ()
    outcome: Outcome | None = None
    awaited_until: float | None = None  # After this time its caller goes on without it.

    @property
    def state(self) -> str:
        if self.outcome is None:
            return "cancelling" if self.cancelled else "running"
        return "failed" if self.outcome.error else "done"


@dataclass(frozen=True, kw_only=True)
class Review:
    """A server that its caller should compare with what it knows."""

    hand_off: HandOff
    lapsed: bool  # Nobody renews its hold, so whoever was building it is gone.
    idle_seconds: float  # The time since its last operation.
    move_seconds: float = 0.0  # The time since its open move began.
    outdated: bool = False  # The service was down or the ledger was restored since it was written.
    launched: bool = False  # Its caller has said that its build finished.
    guessed: bool = False  # It has a port whose owner its caller has not told us.


@dataclass(frozen=True, kw_only=True)
class CleanupStatus:
    paused: bool
    reason: str
    since: float | None
    undecided: int  # The servers that clean-up keeps, because a guest may use their ports.


@dataclass(frozen=True, kw_only=True)
class PortUse:
    port_id: str
    server: str
    made_by_us: bool
