"""Undo work: change the record, store the clean-up as debts, then pay as many as possible."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from flows.actions import allocations, port_writes
from flows.model import Candidate, State
from flows.model.errors import Code, Fault, LeaseLost, PortError
from flows.model.record import Debt, PortRecord, Record
from flows.model.states import Event, after
from flows.nova_network import addresses
from flows.runtime.context import Run

LOG = logging.getLogger(__name__)

SHORTEST_INTERVAL = 2.0
LONGEST_RETRY_INTERVAL = 30.0
LONGEST_WATCH_INTERVAL = 300.0
BLOCKED_INTERVAL = 900.0


def undo(
    run: Run, record: Record, ports: tuple[PortRecord, ...] = (), consumers: tuple[str, ...] = ()
) -> None:
    """Store the record, then make these ports and allocations agree with it, now or as debts."""
    before = run.unit.current
    given_up = before.allotment if before and not record.allotment else None
    run.unit.store_now(record.owing(run.system.now(), ports, consumers, given_up))
    pay(run)


def release(run: Run, failure: Fault | None = None) -> None:
    """Give up everything: delete created ports, hand the user's back, drop our claim."""
    record = run.record
    ports = record.ports
    if record.state is State.COMMITTED:  # A guest has had these addresses and names.
        ports = tuple(replace(entry, pinned=True, named=False) for entry in ports)
    released = after(
        Event.RELEASE,
        record.confirmed(run.unit.standing.epoch),
        ports=(),
        placed=None,
        move=None,
        allotment=None,
        alternates=(),
        failure=failure,
        unreported=failure is not None and failure.code == Code.HOLD_EXPIRED,
    )
    undo(run, released, ports, our_consumers(record))


def release_on_request(run: Run) -> None:
    """Do as `release`, and also retry the older debts now."""
    # Only the server's own caller may clear the notice of an expired hold.
    if run.record.caller == run.caller:
        release(run)
    if any(not debt.paid and debt.since < run.unit.began for debt in run.record.debts):
        pay(run, everything=True)


def abort_move(run: Run, failure: Fault | None = None) -> None:
    record = run.record
    aborted = after(Event.CLOSE_MOVE, record, move=None, alternates=(), failure=failure)
    undo(run, aborted, record.ports if record.aim else (), our_consumers(record))


def remove_port(run: Run, entry: PortRecord, failure: Fault | None = None) -> None:
    """Take one port, and what it has claimed, away from the server."""
    record = run.record
    placed, alternates = record.placed, record.alternates
    if placed and entry.seen:
        placed = allocations.minus(placed, entry.seen)
        alternates = tuple(allocations.minus(each, entry.seen) for each in alternates)
    ports = tuple(each for each in record.ports if each.key != entry.key)
    undo(
        run,
        replace(record, ports=ports, placed=placed, alternates=alternates, failure=failure),
        (entry,),
        (record.consumer,) if placed != record.placed and not record.in_nova else (),
    )


def our_consumers(record: Record) -> tuple[str, ...]:
    """The consumers for which we have, or may have, written."""
    if record.in_nova:  # It frees and corrects its own claims.
        return ()
    aim = record.move.target if record.move and record.move.target else record.placed
    return tuple(record.claims) if aim and not aim.claimed and any(record.claims.values()) else ()


def pay(run: Run, *, everything: bool = False) -> None:
    """Try the debts that are due. What fails stays, to be tried again later."""
    now = run.system.now()
    due = [
        debt for debt in run.record.debts if (everything or debt.due <= now) and not debt.undecided
    ]
    if run.unit.standing.paused and run.kind != "release":  # Older debts are background work.
        due = [debt for debt in due if debt.since >= run.unit.began]
    if not due:
        return
    outcomes = run.in_parallel(lambda debt: _try_to_pay(run, debt), due)
    debts = {debt.key: debt for debt in run.record.debts}
    for debt, outcome in zip(due, outcomes, strict=True):
        debts[debt.key] = _rescheduled(
            run, debt, outcome if isinstance(outcome, PortError) else None
        )
        if _end_of_watch(run, debts[debt.key]) <= now and not isinstance(outcome, PortError):
            del debts[debt.key]
    restored = (outcome for outcome in outcomes if isinstance(outcome, PortRecord))
    placed = next((each for each in outcomes if isinstance(each, Candidate)), run.record.placed)
    run.unit.store_later(
        replace(run.record.with_ports(*restored), placed=placed, debts=tuple(debts.values()))
    )


def _end_of_watch(run: Run, debt: Debt) -> float:
    """A gap in the heartbeat may be a clock that is ahead, so the watch then begins again."""
    if not (debt.watch_until and run.settings.is_a_service):
        return debt.watch_until
    return max(debt.watch_until, run.unit.standing.serving_since + run.settings.watch_seconds)


def set_aside(run: Run, reasons: Mapping[str, str]) -> None:
    """Hold back the debts that have these keys, and look at them again later. Others are paid."""
    due = run.system.now() + LONGEST_RETRY_INTERVAL
    left = tuple(
        replace(debt, undecided=True, blocked=True, cause=f"{Code.UNDECIDED}: {reason}", due=due)
        if (reason := reasons.get(debt.key))
        else replace(debt, undecided=False)
        for debt in run.record.debts
    )
    if left != run.record.debts:
        run.unit.amend(replace(run.record, debts=left))


def postpone(run: Run, error: PortError, seconds: float) -> None:
    """Leave the hold and every debt as they are, and look at them again a little later."""
    record, later = run.record, run.system.now() + seconds
    cause = f"{error.code.value}: {error.message}"
    run.unit.amend(
        replace(
            record,
            hold_until=record.hold_until and max(record.hold_until, later),
            debts=tuple(
                replace(debt, due=later, cause=cause) if debt.due < later else debt
                for debt in record.debts
            ),
        )
    )


def _try_to_pay(run: Run, debt: Debt) -> PortRecord | Candidate | None:
    """A defect is a failure like any other: this debt backs off, and the others are paid."""
    try:
        return run.retry.a_few_times(_pay, run, debt)
    except (PortError, LeaseLost):
        raise
    except Exception as defect:
        LOG.exception(
            "The clean-up of server %s hit a defect. Please report this traceback.", run.server
        )
        raise PortError.from_defect(defect) from defect


def _pay(run: Run, debt: Debt) -> PortRecord | Candidate | None:
    record = run.record
    if debt.host:
        addresses.settle(run, debt.host, watching=debt.paid)
    elif debt.port is None:
        return allocations.settle(run, debt)
    elif entry := record.entry(debt.key):
        if entry.owned and entry.seen and debt.watch_until:
            port_writes.delete_unseen(run, entry)
        if entry.seen:
            return port_writes.restore(run, entry)
    elif debt.port.seen and any(
        each.seen and each.seen.id == debt.port.seen.id for each in record.ports
    ):
        pass  # It has come back to the server as a port of the user's.
    elif debt.port.owned:
        port_writes.delete(
            run, debt.port, may_have_twin=run.writes.may_arrive_late or debt.watch_until > 0
        )
    else:
        # The service watches for a late write. Nova's conductor cannot, so it prevents one.
        late = run.in_nova and (run.writes.may_arrive_late or debt.watch_until > 0)
        port_writes.hand_back(run, debt.port, bind_may_arrive=late and not debt.paid)
    return None


def _rescheduled(run: Run, debt: Debt, error: PortError | None) -> Debt:
    now = run.system.now()
    if run.writes.may_arrive_late:
        debt = replace(debt, watch_until=now + run.settings.watch_seconds)
    blocked = error is not None and error.code is Code.PORT_BLOCKED
    wait = min(
        max(SHORTEST_INTERVAL, (now - debt.since) / 4),
        LONGEST_RETRY_INTERVAL if error else LONGEST_WATCH_INTERVAL,
    )
    wait = BLOCKED_INTERVAL if blocked else wait * (0.75 + run.system.random() / 4)
    if error is None:
        return replace(debt, paid=True, blocked=False, cause="", due=now + wait)
    cause = f"{error.code.value}: {error.message}"
    if cause != debt.cause:
        port = debt.port.seen if debt.port else None
        run.unit.note(
            "owe",
            result=error.code.value,
            port=port.id if port else None,
            detail=error.detail or error.message,
        )
    return replace(
        debt, paid=debt.paid and not blocked, blocked=blocked, cause=cause, due=now + wait
    )


def watch(run: Run) -> None:
    """If a write may still arrive late, add debts that recheck all that it could change."""
    record = run.unit.current
    if record is None or not run.writes.may_arrive_late or record.written_by != run.id:
        return
    now = run.system.now()
    known = {debt.key for debt in record.debts}
    new = [
        Debt(port=entry, since=now, due=now + SHORTEST_INTERVAL, paid=True)
        for entry in record.ports
    ]
    if consumers := our_consumers(record):
        new.append(Debt(consumers=consumers, since=now, due=now + SHORTEST_INTERVAL, paid=True))
    until = now + run.settings.watch_seconds
    run.unit.store_later(
        replace(
            record,
            debts=tuple(
                replace(debt, watch_until=until)
                for debt in (*record.debts, *(debt for debt in new if debt.key not in known))
            ),
        )
    )
