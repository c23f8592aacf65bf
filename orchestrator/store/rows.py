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

    @property
    def state(self) -> str:
        if self.outcome is None:
            return "cancelling" if self.cancelled else "running"
        return "failed" if self.outcome.error else "done"


def ports_used(operation: Operation) -> dict[str, bool]:
    """Each port that the operation has worked on, and whether it has created that port."""
    reply = operation.outcome.hand_off if operation.outcome else None
    done = [(step.port, step.name) for step in operation.steps if step.port and step.result == "ok"]
    created = {port for port, name in done if name == "create"}
    handed = [each.port.id for each in reply.ports] if reply else []
    return {port: port in created for port in (*handed, *(port for port, _ in done))}


@dataclass(frozen=True, kw_only=True)
class CleanupStatus:
    paused: bool
    reason: str
    since: float | None
    undecided: int  # The servers that clean-up keeps, because a guest may use their ports.

    @property
    def refusal(self) -> str:
        return f"Clean-up is paused: {self.reason}. Run `portctl cleanup resume` to restart it."


@dataclass(frozen=True, kw_only=True)
class PortUse:
    port_id: str
    server: str
    made_by_us: bool
