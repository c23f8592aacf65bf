"""The one rule: background work destroys only on evidence.

The ledger can be older than the cloud. So a lapsed hold, a passed deadline or a missing row is a
question, never a verdict. Work that no caller waits for needs a `Sign` that no guest uses what it
would delete, unbind, re-address or unclaim. What cannot be decided is kept and shown.

    take-over, lapse, debts, the watch    `examine`, which comes before every graph.
                                          `Writes.send` refuses such work if it has no sign.
    Nova's sweep, `portctl repair`        `check`, through the RPC method `permit_cleanup`.

Nova can be asked about its servers, so its sweep answers each question. Other callers have only
the hold to speak with, and that counts only while the ledger is trusted: see `Standing`.
"""

import logging
from dataclasses import replace
from enum import Enum, auto

from flows.actions import adoption, cleanup
from flows.model import Request, Sign, State, markers
from flows.model.errors import Code, LeaseLost, PortError
from flows.model.record import Debt, PortRecord, Record
from flows.model.resources import Port
from flows.model.states import Event, after
from flows.runtime.context import Run

__all__ = ["Sign", "Verdict", "check", "examine", "keep_undecided", "question"]

LOG = logging.getLogger(__name__)

ASK_AGAIN_SECONDS = 5.0

# What the kind of an operation says about the server's guest.
_ENDS = frozenset({"release", "abandon"})
_NO_GUEST = frozenset({"prepare", "bind", "reschedule"})
_WRITES_ONLY_THE_LEDGER = frozenset({"commit", "adopt", "question"})

_ASK_NOVA = "its build was interrupted, and Nova has not yet said whether the server runs"
_MAY_RUN = "the service was down or the ledger was restored, and a guest may use its ports"
_NEWER = "Neutron has ports or bindings of it that the ledger does not know"


class Verdict(Enum):
    PROCEED = auto()
    HOLD_LAPSED = auto()  # Proceed, and end the server's hold.
    WAIT = auto()  # Change nothing now.


def examine(run: Run, request: Request | None = None) -> Verdict:
    """Say whether the operation's graph may run. Raises UNDECIDED if it must fail instead."""
    if run.unit.ledger.standing is None or run.kind in _WRITES_ONLY_THE_LEDGER:
        return Verdict.PROCEED
    if run.kind == "settle":
        return _judge_settling(run)
    if run.writes.unattended:
        _judge_take_over(run, request)
    else:
        _catch_up(run, request)
    run.unit.found = run.unit.current
    return Verdict.PROCEED


def check(run: Run, sign: Sign) -> None:
    """For clean-up that is decided outside the service. Raises UNDECIDED to refuse it."""
    if sign is Sign.STOPPED:
        # A database that is behind shows a running server as one that waits for its build.
        for port in _named_ports(run):
            if port.status == "ACTIVE":
                raise _undecided(run, f"port {port.id} is active, so a guest may be running")


def question(run: Run, reason: str) -> None:
    """The caller has no row for the server. Forget it if nothing is left of it, or else keep it."""
    record = run.record
    if record.state is State.COMMITTED and not (
        _named_ports(run) or (not record.policy.keeps_own_claims and _providers(run))
    ):
        run.unit.note("forget", detail=reason)
        run.unit.store_later(after(Event.RELEASE, record, ports=(), placed=None, undecided=""))
    else:
        keep_undecided(run, reason)


def keep_undecided(run: Run, reason: str) -> None:
    record = run.record
    if record.undecided != reason:
        LOG.warning(
            "Keeping the ports and allocation of server %s, because %s.", run.server, reason
        )
        run.unit.note("keep", result=Code.UNDECIDED.value, detail=reason)
        run.unit.store_later(replace(record, undecided=reason))


def _undecided(run: Run, reason: str) -> PortError:
    return PortError(
        Code.UNDECIDED,
        f"Nothing of server {run.server} was changed, because {reason}. If the server runs, "
        "call follow or run `portctl reconcile --apply`. If it does not, release it.",
    )


# Work that no caller waits for.


def _judge_settling(run: Run) -> Verdict:
    record = run.unit.found
    if record is None or run.unit.standing.paused:
        return Verdict.WAIT
    try:
        if not run.unit.trusts_record and record.debts:
            _screen_debts(run, _named_ports(run))
        overdue = record.hold_until is not None and record.hold_until < run.unit.began
        lapsed = record.held and overdue and _may_end_hold(run)
    except PortError as error:
        cleanup.postpone(run, error, ASK_AGAIN_SECONDS)
        return Verdict.WAIT
    run.writes.sign = (
        run.writes.sign or Sign.RELEASED
    )  # A debt is what its operation's caller asked for.
    return Verdict.HOLD_LAPSED if lapsed else Verdict.PROCEED


def _may_end_hold(run: Run) -> bool:
    record = run.record
    renewable_until = run.unit.standing.serving_since + run.unit.hold_seconds
    if (
        run.unit.began < renewable_until
    ):  # Its caller has not yet had a whole hold in which to renew.
        run.unit.amend(replace(record, hold_until=renewable_until))
        return False
    if record.state is not State.COMMITTED:  # A move that has no target holds nothing.
        ports = _named_ports(run)
        sign = Sign.UNUSED if _unused(run, ports) else Sign.LAPSED
        if sign is Sign.LAPSED and (reason := _reason_to_keep(run, ports)):
            keep_undecided(run, reason)
            return False
        if record.ports or record.allotment:
            run.unit.ledger.permit(sign)
        run.writes.sign = sign
        run.unit.confirm()
    return True


def _reason_to_keep(run: Run, ports: list[Port]) -> str:
    if run.policy.has_a_sweep:
        return _ASK_NOVA
    if _newer(run.record, ports):
        return _NEWER
    return "" if run.unit.trusts_record else _MAY_RUN


def _judge_take_over(run: Run, request: Request | None) -> None:
    overdue = run.unit.ledger.cancelled or run.unit.began > run.retry.deadline
    if run.unit.standing.paused:
        reason = "clean-up is paused, and its last operation was interrupted"
    elif run.kind in _ENDS and not run.policy.reuses_ids:
        run.writes.sign = Sign.RELEASED
        return
    elif run.unit.ledger.began_in_this_epoch and not (run.policy.has_a_sweep and overdue):
        run.writes.sign = (
            Sign.LAPSED
        )  # Its caller has heard no outcome, so it has started no guest.
        _catch_up(run, request)
        return
    else:
        try:
            reason = _judge_interrupted(run, request)
        except PortError as error:
            raise LeaseLost(run.id) from error  # It is taken over again when the lease has lapsed.
    if reason:
        if run.unit.found:
            keep_undecided(run, reason)
        raise _undecided(run, reason)


def _judge_interrupted(run: Run, request: Request | None) -> str:
    """The operation may have ended long ago, and its caller may have started a guest."""
    record, ports = run.unit.found, _named_ports(run, request)
    if record is None:
        run.writes.sign = None if ports else Sign.UNUSED
    elif _unused(run, ports):
        run.writes.sign = Sign.UNUSED
    elif run.policy.has_a_sweep and record.state is not State.COMMITTED:
        return _ASK_NOVA
    elif not record.held or record.state is State.COMMITTED:
        if not _screen_debts(run, ports):
            return _MAY_RUN
        if run.unit.continuing and record.move is None and run.kind != "attach":
            run.writes.sign = (
                Sign.RELEASED
            )  # Only its debts are left, and those have been screened.
        elif (
            ports and not _newer(record, ports) and all(_unchanged(record, port) for port in ports)
        ):
            run.writes.sign = Sign.UNUSED
            # Its caller may have heard that it failed, so it must not succeed.
            run.unit.ledger.cancel()
    if run.writes.sign is None:
        return _NEWER if record is None or _newer(record, ports) else _MAY_RUN
    if record and run.writes.sign is Sign.UNUSED and _screen_debts(run, ports) and record.live:
        run.unit.confirm()
    return ""


# A caller's own call, on a record that may be out of date.


def _catch_up(run: Run, request: Request | None) -> None:
    record = run.unit.found
    if run.unit.continuing:  # Its caller has heard no outcome, so nothing has followed it.
        run.unit.confirm()
    if run.unit.continuing or run.kind in _ENDS:
        return
    if record and not run.unit.trusts_record and not (record.live and run.kind == "prepare"):
        _compare(run, record)
    record = run.unit.current
    if run.kind == "allocate" and not (record and record.live):
        adoption.adopt_unknown(run, None, request)  # It may repeat a call that the ledger has lost.


def _compare(run: Run, record: Record) -> None:
    if record.policy.moves_ports_itself and record.state is State.COMMITTED:
        return  # Its caller says where the server is, each time that it matters.
    ports = _named_ports(run)
    if run.kind in _NO_GUEST:
        _rebuild_on(run, record, ports)
    elif _unused(run, ports):
        run.unit.confirm()
    elif run.kind == "follow" or record.policy.has_a_sweep:
        adoption.adopt(run, None, ports)
    elif not _screen_debts(run, ports):
        raise _undecided(run, _MAY_RUN)
    elif not ports and _claimed_elsewhere(run):
        raise _undecided(run, "it has no port, and its allocation is not on the recorded host")
    elif not record.live or _still_stands(run, record, ports):
        run.unit.confirm()
    elif len({port.host for port in ports}) > 1:
        raise _undecided(run, "its ports are bound on different hosts")
    else:
        adoption.adopt(run, None, ports)


def _rebuild_on(run: Run, record: Record, ports: list[Port]) -> None:
    """The caller says that no guest runs, so only the list of ports needs to be right."""
    if record.live and not record.policy.has_a_sweep and _newer(record, ports):
        adoption.adopt(run, None, ports)
    elif record.live:
        adoption.take_in(
            run, [port for port in ports if _entry(record.ports, port)], None, forget_others=False
        )
        if not all(entry.seen for entry in run.record.ports):
            raise _undecided(run, "the ledger does not know all of its ports")
    run.unit.confirm()


def _still_stands(run: Run, record: Record, ports: list[Port]) -> bool:
    ends_the_move = record.move and run.kind in ("finish_move", "abort_move")
    return (
        record.state is State.COMMITTED
        and not _newer(record, ports)
        and bool(ends_the_move or not record.undecided)
    )


# What Neutron and Placement show.


def _named_ports(run: Run, request: Request | None = None) -> list[Port]:
    if run.nova_network:
        return []
    return adoption.ports_of_server(run, request.project_id if request else None, briefly=True)


def _unused(run: Run, ports: list[Port]) -> bool:
    """Whether no guest can exist."""
    record = run.record
    if run.nova_network:
        return not (record.live and record.placed)
    if record.policy.has_own_path:  # Its computes make ports by themselves, later than it claims.
        return not (ports or cleanup.our_consumers(record) and record.held)
    if record.state is State.COMMITTED:
        return False
    if not _newer(record, ports) and _never_given(run):
        return True
    return not ports and not (record.live and _providers(run))


def _providers(run: Run) -> set[str]:
    return set(run.retry.a_few_times(run.placement.allocation, run.record.consumer).providers)


def _claimed_elsewhere(run: Run) -> bool:
    recorded = run.record.claims[run.record.consumer].keys()
    held = recorded if run.nova_network else _providers(run)
    return bool(recorded or held) and recorded.isdisjoint(held)


def _never_given(run: Run) -> bool:
    """A guest starts only when all of its ports are bound, and one is still as it was before."""
    entries = [entry for entry in run.record.ports if entry.seen and not entry.seen.device_id]
    found = run.retry.a_few_times(run.network.ports, [entry.port.id for entry in entries])
    return any(
        (port := found.get(entry.port.id))
        and not port.device_id
        and (
            port.description == markers.description(run.server)
            or port.revision == entry.port.revision
        )
        for entry in entries
    )


def _newer(record: Record, ports: list[Port]) -> bool:
    """Whether Neutron shows something that no write under this record can have caused."""
    owed = [debt.port for debt in record.debts if debt.port]
    move = record.move
    hosts = {each.host for each in (record.placed, record.aim) if each}
    if record.state is not State.COMMITTED or move:
        hosts |= {"", *(move or record).failed_hosts}
    return any(
        not _entry(owed, port) and not (_entry(record.ports, port) and port.host in (hosts or {""}))
        for port in ports
    )


def _entry(entries: tuple[PortRecord, ...] | list[PortRecord], port: Port) -> PortRecord | None:
    return next((entry for entry in entries if entry.describes(port)), None)


def _unchanged(record: Record, port: Port) -> bool:
    entries = [*record.ports, *(debt.port for debt in record.debts if debt.port)]
    entry = _entry(entries, port)
    return bool(
        entry
        and entry.seen
        and (entry.seen.device_id, entry.seen.host) == (port.device_id, port.host)
        and port.revision < entry.seen.revision + 2  # To leave and come back takes two writes.
    )


def _screen_debts(run: Run, ports: list[Port]) -> bool:
    """Set aside each debt that a guest newer than the record could suffer from. True if none."""
    record = run.record
    final = not (record.live or record.policy.reuses_ids) or _unused(run, ports)
    risky = [debt for debt in record.debts if not final and _is_risky(record, debt, ports)]
    if record.policy.reuses_ids and not (ports or record.live):
        # Either a late write has claimed for it, or a new server with its id and no port.
        watched = [debt for debt in record.debts if debt.consumers and debt.paid]
        risky = watched if watched and _providers(run) else []
    cleanup.set_aside(run, risky, f"{Code.UNDECIDED.value}: {_MAY_RUN}")
    if not risky:
        return True
    keep_undecided(run, _NEWER if _newer(record, ports) else _MAY_RUN)
    return False


def _is_risky(record: Record, debt: Debt, ports: list[Port]) -> bool:
    if debt.port is None:
        return _newer(record, ports) or not (
            ports and all(_is_in_step(record, port) for port in ports) or debt.host
        )
    if debt.port.owned and not record.entry(debt.key):
        return False  # No later operation takes back the decision to delete a port.
    return any(debt.port.describes(port) and not _is_in_step(record, port) for port in ports)


def _is_in_step(record: Record, port: Port) -> bool:
    """Whether the port is where the record wants it, or has not been written since."""
    entry = _entry(record.ports, port)
    if entry is None:
        owed = _entry([debt.port for debt in record.debts if debt.port], port)
        return bool(owed and owed.owned) or _unchanged(record, port)
    return port.host == (record.active.host if record.active else "") or _unchanged(record, port)
