"""All undoing: change the record, write down what must follow, then do as much as can be done."""

from collections.abc import Sequence
from dataclasses import replace

from flows import allotments, claims, wiring
from flows.errors import Code, Fault, PortError
from flows.job import Job
from flows.model import Candidate, State
from flows.record import Debt, PortRecord, Record

SOONEST = 2.0
LATEST = 30.0
LATEST_WATCH = 300.0
BLOCKED_INTERVAL = 900.0


def undo(
    job: Job, record: Record, ports: tuple[PortRecord, ...] = (), consumers: tuple[str, ...] = ()
) -> None:
    """Store the record, then make these ports and allocations agree with it, now or as debts."""
    before = job.ledger.record
    given_up = before.allotment if before and not record.allotment else None
    job.save(record.owing(job.pace.now(), ports, consumers, given_up))
    pay(job)


def release(job: Job, failure: Fault | None = None) -> None:
    """Give up everything: delete created ports, hand the user's back, drop our claim."""
    record = job.record
    ports = record.ports
    if record.state is State.COMMITTED:  # A guest has had these addresses and names.
        ports = tuple(replace(entry, pinned=True, named=False) for entry in ports)
    released = replace(
        record.confirmed(job.standing.epoch),
        state=State.RELEASED,
        ports=(),
        placed=None,
        move=None,
        allotment=None,
        alternates=(),
        failure=failure,
        unreported=failure is not None and (record.is_novas or failure.code == Code.HOLD_EXPIRED),
    )
    undo(job, released, ports, our_consumers(record))


def release_on_request(job: Job) -> None:
    """As `release`. Asking again is also a reason to try the older debts again now."""
    if job.record.caller == job.caller:  # Only it may take the notice of a lapsed hold.
        release(job)
    if any(not debt.paid and debt.since < job.began for debt in job.record.debts):
        pay(job, everything=True)


def our_consumers(record: Record) -> tuple[str, ...]:
    """The consumers for which we have, or may have, written."""
    if record.is_novas:
        return (record.consumer,) if record.caller_schedules and record.live else ()
    aim = record.move.target if record.move and record.move.target else record.placed
    return tuple(record.claims) if aim and not aim.claimed and any(record.claims.values()) else ()


def pay(job: Job, *, everything: bool = False) -> None:
    """Try the debts that are due. What fails stays, to be tried again later."""
    now = job.pace.now()
    due = [
        debt for debt in job.record.debts if (everything or debt.due <= now) and not debt.undecided
    ]
    if not due:
        return
    outcomes = job.each(lambda debt: job.briefly(_pay, job, debt), due)
    debts = {debt.key: debt for debt in job.record.debts}
    for debt, outcome in zip(due, outcomes, strict=True):
        debts[debt.key] = _rescheduled(
            job, debt, outcome if isinstance(outcome, PortError) else None
        )
        if debts[debt.key].watch_until <= now and not isinstance(outcome, PortError):
            del debts[debt.key]
    restored = (outcome for outcome in outcomes if isinstance(outcome, PortRecord))
    placed = next((each for each in outcomes if isinstance(each, Candidate)), job.record.placed)
    job.keep(replace(job.record.with_ports(*restored), placed=placed, debts=tuple(debts.values())))


def set_aside(job: Job, risky: Sequence[Debt], cause: str) -> None:
    """Pay these only when the record is confirmed, and all others as usual."""
    due = job.pace.now() + BLOCKED_INTERVAL
    left = tuple(
        replace(debt, undecided=True, blocked=True, cause=cause, due=due)
        if debt in risky
        else replace(debt, undecided=False)
        for debt in job.record.debts
    )
    job.ledger.keep(replace(job.record, debts=left))


def postpone(job: Job, error: PortError, seconds: float) -> None:
    """Leave the hold and every debt as they are, and look at them again a little later."""
    record, later = job.record, job.pace.now() + seconds
    cause = f"{error.code.value}: {error.message}"
    job.ledger.keep(
        replace(
            record,
            hold_until=record.hold_until and max(record.hold_until, later),
            debts=tuple(
                replace(debt, due=later, cause=cause) if debt.due < later else debt
                for debt in record.debts
            ),
        )
    )


def _pay(job: Job, debt: Debt) -> PortRecord | Candidate | None:
    record = job.record
    if debt.host:
        allotments.settle(job, debt.host, watching=debt.paid)
    elif debt.port is None:
        return claims.settle(job, debt)
    elif entry := record.entry(debt.key):
        if entry.owned and entry.seen and debt.watch_until:
            wiring.delete_unseen(job, entry)
        # Once Nova has taken over, only its own word moves a port: see `follow`.
        if entry.seen and not (record.is_novas and record.state is State.COMMITTED):
            return wiring.restore(job, entry)
    elif debt.port.seen and any(
        each.seen and each.seen.id == debt.port.seen.id for each in record.ports
    ):
        pass  # It has come back to the server as a port of the user's.
    elif debt.port.owned:
        wiring.delete(job, debt.port, by_mac=job.doubt or debt.watch_until > 0)
    else:
        wiring.hand_back(job, debt.port)
    return None


def _rescheduled(job: Job, debt: Debt, error: PortError | None) -> Debt:
    now = job.pace.now()
    if job.doubt:
        debt = replace(debt, watch_until=now + job.settings.watch_seconds)
    blocked = error is not None and error.code is Code.PORT_BLOCKED
    wait = min(max(SOONEST, (now - debt.since) / 4), LATEST if error else LATEST_WATCH)
    wait = BLOCKED_INTERVAL if blocked else wait * (0.75 + job.pace.random() / 4)
    if error is None:
        return replace(debt, paid=True, blocked=False, cause="", due=now + wait)
    cause = f"{error.code.value}: {error.message}"
    if cause != debt.cause:
        port = debt.port.seen if debt.port else None
        job.note(
            "owe",
            result=error.code.value,
            port=port.id if port else None,
            detail=error.detail or error.message,
        )
    return replace(
        debt, paid=debt.paid and not blocked, blocked=blocked, cause=cause, due=now + wait
    )


def watch(job: Job) -> None:
    """End an operation in doubt by watching all that a late write of it could change."""
    record = job.ledger.record
    if record is None or not job.doubt or record.written_by != job.id:
        return
    now = job.pace.now()
    known = {debt.key for debt in record.debts}
    new = [Debt(port=entry, since=now, due=now + SOONEST, paid=True) for entry in record.ports]
    if consumers := our_consumers(record):
        new.append(Debt(consumers=consumers, since=now, due=now + SOONEST, paid=True))
    if record.allotment:
        new.append(Debt(host=record.allotment.host, since=now, due=now + SOONEST, paid=True))
    until = now + job.settings.watch_seconds
    job.keep(
        replace(
            record,
            debts=tuple(
                replace(debt, watch_until=until)
                for debt in (*record.debts, *(debt for debt in new if debt.key not in known))
            ),
        )
    )
