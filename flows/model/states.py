"""Every state that a server can be in, and the events that change it.

Callers see four states. The ledger stores those, and the rest follow from the record's host and
move. Each change goes through `after`, which refuses one that the table does not list.
"""

from dataclasses import replace
from typing import Any

from flows.model.enums import StrEnum
from flows.model.record import Record
from flows.model.replies import State


class Phase(StrEnum):
    PREPARED = "prepared"  # It has its ports, under a hold. A host may be being tried.
    BOUND = "bound"  # Its ports are bound, and the hold lasts until the commit.
    RUNNING = "running"
    BETWEEN_HOSTS = "between hosts"  # Its host has failed, and it has no other yet.
    SHELVED = "shelved"
    MOVING = "moving"  # A move is open, and no target is bound yet.
    MOVE_BOUND = "move bound"  # The target is bound, and the move awaits its finish or abort.
    RELEASED = "released"  # It may still have debts.


class Event(StrEnum):
    TRY_HOST = "try a host"
    PORTS_BOUND = "ports bound"
    HOST_FAILED = "host failed"
    BIND_AGAIN = "bind again"
    KEEP_COMMITTED = "bind failed"  # The server was committed before that bind.
    COMMIT = "commit"
    OPEN_MOVE = "open a move"
    CUT_OVER = "cut over"
    CLOSE_MOVE = "abort or follow"  # Also when a move's hold lapses.
    SIGHTED = "sighted"  # The caller has said where the server is.
    ADOPT = "adopt"
    RELEASE = "release"


_HOSTLESS = (Phase.BETWEEN_HOSTS, Phase.SHELVED)
_AT_REST = (Phase.RUNNING, *_HOSTLESS)
_IN_A_MOVE = (Phase.MOVING, Phase.MOVE_BOUND)
_UNCOMMITTED = (Phase.PREPARED, Phase.BOUND)

TRANSITIONS: tuple[tuple[Event, tuple[Phase, ...], tuple[Phase, ...]], ...] = (
    # The event, the states that it leaves, and those that it may lead to.
    (Event.PORTS_BOUND, (Phase.PREPARED,), (Phase.BOUND,)),
    (Event.COMMIT, _UNCOMMITTED, (Phase.RUNNING,)),
    (Event.HOST_FAILED, (Phase.BOUND,), (Phase.PREPARED,)),
    (Event.HOST_FAILED, (Phase.RUNNING,), (Phase.BETWEEN_HOSTS,)),
    (Event.TRY_HOST, _HOSTLESS, (Phase.RUNNING,)),
    (Event.BIND_AGAIN, (Phase.BOUND, *_AT_REST), (Phase.PREPARED,)),
    (Event.KEEP_COMMITTED, (Phase.PREPARED,), _HOSTLESS),
    (Event.OPEN_MOVE, (*_AT_REST, Phase.MOVE_BOUND), (Phase.MOVING,)),
    (Event.PORTS_BOUND, (Phase.MOVING,), (Phase.MOVE_BOUND,)),
    (Event.HOST_FAILED, (Phase.MOVE_BOUND,), (Phase.MOVING,)),
    (Event.CUT_OVER, (Phase.MOVE_BOUND,), (Phase.RUNNING,)),
    (Event.CUT_OVER, (Phase.MOVING,), (Phase.SHELVED,)),
    (Event.CLOSE_MOVE, _IN_A_MOVE, _AT_REST),
    (Event.SIGHTED, (Phase.RUNNING,), _HOSTLESS),
    (Event.SIGHTED, _HOSTLESS, (Phase.RUNNING,)),
    (Event.ADOPT, (*_UNCOMMITTED, *_AT_REST, *_IN_A_MOVE), _AT_REST),
    (Event.RELEASE, (*_UNCOMMITTED, *_AT_REST, *_IN_A_MOVE), (Phase.RELEASED,)),
)
"""A new record is PREPARED, or is adopted at once. An event may also leave the state as it is."""

_ALLOWED = {(old, event, new) for event, olds, news in TRANSITIONS for old in olds for new in news}


def phase_of(record: Record) -> Phase:
    if record.move and record.live:
        return Phase.MOVE_BOUND if record.move.bound else Phase.MOVING
    if record.state is not State.COMMITTED:
        return Phase(record.state.value)
    if record.placed:
        return Phase.RUNNING
    return Phase.BETWEEN_HOSTS if record.failed_hosts else Phase.SHELVED


def after(event: Event, record: Record, **changes: Any) -> Record:
    """The record with these changes, and with the stored state that the event gives it."""
    changed = replace(record, state=_stored_state(event, record.state), **changes)
    old, new = phase_of(record), phase_of(changed)
    if old is not new and (old, event, new) not in _ALLOWED:
        raise RuntimeError(f"The event '{event}' cannot take a server from '{old}' to '{new}'.")
    return changed


def _stored_state(event: Event, state: State) -> State:
    match event, state:
        case Event.PORTS_BOUND, State.PREPARED:
            return State.BOUND
        case (Event.HOST_FAILED, State.BOUND) | (Event.BIND_AGAIN, _):
            return State.PREPARED
        case Event.COMMIT | Event.KEEP_COMMITTED | Event.ADOPT, _:
            return State.COMMITTED
        case Event.RELEASE, _:
            return State.RELEASED
    return state
