"""What the sweep does about one server, from what the ledger and Nova's databases say.

Pure functions, with no import of Nova. A verdict that destroys has a `Sign`.
"""

from dataclasses import dataclass
from enum import Enum, auto

from flows.model import HandOff, Sighting, Sign, State
from orchestrator.store.rows import Review

CLOCK_SLACK = 2.0  # Nova's times are whole seconds, and its clocks are not ours.
IDLE_SECONDS = 10.0  # Longer than a compute takes from one build to the next in its queue.
DOWN_SECONDS = 120.0  # After an outage of the conductors, live computes look down for a while.


class Phase(Enum):
    WAITING = auto()  # No compute has begun its build, or its next one.
    BUSY = auto()  # It is being built, moved or deleted.
    AT_REST = auto()
    NEVER_RAN = auto()  # In ERROR, with no host, and never launched.


class Compute(Enum):
    """The compute that a waiting build was given to."""

    WORKING = auto()  # The build may be in its queue. This also stands for "not known".
    IDLE = auto()  # It works on no server, so it has no queue.
    DOWN = auto()


@dataclass(frozen=True, kw_only=True)
class Instance:
    """A row of a cell that is not deleted."""

    phase: Phase
    sighting: Sighting
    unchanged_seconds: float
    has_bound_ports: bool = False  # Its info cache says so.


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What Nova's databases say. With none of these set, they have no trace of the server."""

    instance: Instance | None = None
    deleted: bool = False  # A row says so.
    requested: bool = False  # It has a build request, so no compute has been sent its build.
    unanswered: bool = False  # A cell that may have it did not answer.
    stranded: bool = False  # Its compute has been idle or down for long enough: `is_stranded`.


class Verdict(Enum):
    WAIT = auto()
    ADOPT = auto()  # It is building or running.
    FOLLOW = auto()  # Nova has changed its host or its ports, or has ended its move.
    QUESTION = auto()  # Nova has no trace of it, which proves nothing.
    DOUBT = auto()  # Nova says that it waits for its build, but Nova's database may be behind.
    ACKNOWLEDGE = auto()  # Our ports are gone already, and Nova needs nothing done.
    FREE_DELETED = auto()
    FREE_FAILED = auto()
    STOP = auto()  # Its build will never begin.


SIGNS = {
    Verdict.FOLLOW: Sign.ELSEWHERE,
    Verdict.FREE_DELETED: Sign.DELETED,
    Verdict.FREE_FAILED: Sign.NEVER_RAN,
    Verdict.STOP: Sign.STOPPED,
}


def needs_a_look(review: Review) -> bool:
    """A server that is under a hold is its conductor's, until the service says that it lapsed."""
    ours = review.hand_off
    if ours.state is State.RELEASED:
        return review.lapsed
    return ours.state is State.COMMITTED or bool(ours.undecided)


def has_just_launched(review: Review, found: Finding) -> bool:
    return not review.launched and bool(found.instance and found.instance.phase is Phase.AT_REST)


def is_overdue(review: Review, found: Finding, build_start_timeout: float) -> bool:
    instance = found.instance
    return (
        instance is not None
        and instance.phase is Phase.WAITING
        and min(review.idle_seconds, instance.unchanged_seconds) > build_start_timeout
    )


def is_stranded(compute: Compute, seconds: float, build_start_timeout: float) -> bool:
    """Whether no queue holds an overdue build. Its compute has not worked for these `seconds`."""
    if compute is Compute.DOWN:
        return seconds >= min(DOWN_SECONDS, build_start_timeout)
    return compute is Compute.IDLE and seconds >= IDLE_SECONDS


def decide(review: Review, found: Finding, build_start_timeout: float) -> Verdict:
    ours, instance = review.hand_off, found.instance
    released = ours.state is State.RELEASED
    if found.deleted:
        return Verdict.FREE_DELETED
    if instance is None:
        if found.unanswered:
            return Verdict.WAIT
        if found.requested and ours.state is not State.COMMITTED:
            return Verdict.STOP
        return Verdict.WAIT if released else Verdict.QUESTION
    if instance.phase is Phase.NEVER_RAN:
        return Verdict.FREE_FAILED
    if instance.phase is Phase.WAITING and review.launched:
        return Verdict.DOUBT
    if instance.phase is Phase.WAITING:
        return _of_waiting(review, instance, found, build_start_timeout)
    if released:
        return Verdict.ACKNOWLEDGE
    if ours.state is not State.COMMITTED or ours.undecided:
        return Verdict.ADOPT
    if instance.phase is Phase.AT_REST and _has_changed(review, instance):
        return Verdict.FOLLOW
    return Verdict.WAIT


def _of_waiting(review: Review, instance: Instance, found: Finding, timeout: float) -> Verdict:
    ours = review.hand_off
    if ours.state is not State.COMMITTED and found.requested:
        return Verdict.STOP
    if ours.state in (State.PREPARED, State.BOUND):
        # Its build may be in a queue. The ledger may have lost its commit, or never have got it.
        handed_over = instance.has_bound_ports or (review.outdated and instance.sighting.ports)
        return Verdict.ADOPT if handed_over else Verdict.STOP
    if not (found.stranded and is_overdue(review, found, timeout)):
        return Verdict.WAIT
    if ours.state is State.COMMITTED and not ours.ports:
        return Verdict.DOUBT  # It has no port that could show a guest.
    return Verdict.STOP


def _has_changed(review: Review, instance: Instance) -> bool:
    ours, seen = review.hand_off, instance.sighting
    if ours.move_id:  # A row from before the move says nothing about its end.
        return instance.unchanged_seconds < review.move_seconds + CLOCK_SLACK
    return (seen.host, set(seen.ports)) != (ours.host, _port_ids(ours)) or (
        review.guessed and bool(seen.ports)
    )


def _port_ids(ours: HandOff) -> set[str]:
    return {each.port.id for each in ours.ports}
