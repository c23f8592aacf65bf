"""The one rule: background work destroys only on evidence.

The ledger can be older than the cloud. So a lapsed hold, a passed deadline or a missing row is a
question, never a verdict. Work that no caller waits for needs a `Sign` that no guest uses what it
would delete, unbind, re-address or unclaim. What cannot be decided is kept and shown.

    take-over, lapse, debts, the watch    `examine`, which comes before every graph.
                                          `Writes.send` refuses such work if it has no sign.
    `portctl repair`                      `check`, through the RPC method `permit_cleanup`.
    Nova, after a move                    `may_rebind`.

A caller has only its hold to speak with, and that counts only while the ledger is trusted: see
`Standing`.
"""

from dataclasses import replace
from enum import Enum, auto

from flows.actions import adoption, catch_up, cleanup
from flows.actions.undecided import (
    MAY_RUN,
    NEWER,
    keep_undecided,
    screen_debts,
    undecided_error,
)
from flows.checks import freshness
from flows.model import Request, Sign, State
from flows.model.errors import Code, LeaseLost, PortError
from flows.model.record import Record
from flows.model.resources import Port
from flows.model.states import Event, after
from flows.runtime.context import Run

__all__ = ["Sign", "Verdict", "check", "examine", "may_rebind", "question"]

ASK_AGAIN_SECONDS = 5.0

_WRITES_ONLY_THE_LEDGER = frozenset({"commit", "adopt", "question"})
_ENDS_WITH_ITS_DEBTS = frozenset(
    {"release", "abandon", "detach", "move", "finish_move", "abort_move"}
)


class Verdict(Enum):
    PROCEED = auto()
    HOLD_LAPSED = auto()  # Proceed, and end the server's hold.
    SKIP_GRAPH = auto()


def examine(run: Run, request: Request | None = None, *, finishes: bool = True) -> Verdict:
    """Say whether the operation's graph may run. Raises UNDECIDED if it must fail instead.

    `finishes` is false for a `move` that leaves the confirmation to its caller.
    """
    if run.unit.ledger.standing is None or run.kind in _WRITES_ONLY_THE_LEDGER:
        return Verdict.PROCEED
    if run.kind == "settle":
        return _judge_settling(run)
    verdict = Verdict.PROCEED
    if run.writes.unattended:
        verdict = _judge_take_over(run, request, finishes)
    else:
        catch_up.before_call(run, request)
    run.unit.found = run.unit.current
    return verdict


def check(run: Run, sign: Sign) -> None:
    """For clean-up that is decided outside the service. Raises UNDECIDED to refuse it."""
    if sign is not Sign.STOPPED:
        return
    # A database that is behind shows a running server as one that waits for its build.
    ports = adoption.named_ports(run)
    for port in ports:
        if port.status == "ACTIVE":
            raise undecided_error(run, f"port {port.id} is active, so a guest may be running")
    if freshness.is_newer(run.record, ports):
        raise undecided_error(run, NEWER)


def may_rebind(run: Run, port: Port, host: str | None) -> bool:
    """Whether the caller's word is enough. Nova's row may be from just before the move.

    Nothing is changed if Placement has the server on another host. A port that is active on
    another host is rebound only if Placement agrees with that row.
    """
    if not run.in_nova:
        return True
    held, find = freshness.providers(run, run.record.consumer), run.placement.host_provider
    here = run.retry.a_few_times(find, host) if host else None
    if port.status != "ACTIVE" or port.host in ("", host):
        return not (here and held) or here in held
    if host is None:
        return not held
    return here in held and run.retry.a_few_times(find, port.host) not in held


def question(run: Run, reason: str) -> None:
    """Its caller has no row for the server. Keep it, unless nothing is left of it."""
    record = run.record
    if record.state is State.COMMITTED and not (
        adoption.named_ports(run) or freshness.providers(run, record.consumer)
    ):
        run.unit.note("forget", detail=reason)
        deletions = tuple(debt for debt in record.debts if debt.port)
        run.unit.store_later(
            after(
                Event.RELEASE,
                record,
                ports=(),
                placed=None,
                move=None,
                debts=deletions,
                undecided="",
            )
        )
    else:
        keep_undecided(run, reason)


def _judge_settling(run: Run) -> Verdict:
    record = run.unit.found
    if record is None or run.unit.standing.paused:
        return Verdict.SKIP_GRAPH
    try:
        if not run.unit.trusts_record and record.debts:
            screen_debts(run, adoption.named_ports(run))
        overdue = record.hold_until is not None and record.hold_until < run.unit.began
        lapsed = record.held and overdue and _may_end_hold(run)
    except PortError as error:
        cleanup.postpone(run, error, ASK_AGAIN_SECONDS)
        return Verdict.SKIP_GRAPH
    run.writes.sign = run.writes.sign or Sign.RELEASED  # A caller's own call has left each debt.
    return Verdict.HOLD_LAPSED if lapsed else Verdict.PROCEED


def _may_end_hold(run: Run) -> bool:
    record = run.record
    renewable_until = run.unit.standing.serving_since + run.unit.hold_seconds
    if run.unit.began < renewable_until:  # Its caller has not yet had a whole hold to renew in.
        run.unit.amend(replace(record, hold_until=renewable_until))
        return False
    if record.state is State.COMMITTED:
        return True  # A move that has no target holds nothing.
    ports = adoption.named_ports(run)
    sign = Sign.UNUSED if freshness.no_guest_can_exist(run, ports) else Sign.LAPSED
    if sign is Sign.LAPSED and (reason := _reason_to_keep(run, ports)):
        keep_undecided(run, reason)
        return False
    if record.ports or record.allotment:
        run.unit.ledger.permit(sign)
    run.writes.sign = sign
    run.unit.confirm()
    return True


def _reason_to_keep(run: Run, ports: list[Port]) -> str:
    if freshness.is_newer(run.record, ports):
        return NEWER
    return "" if run.unit.trusts_record else MAY_RUN


def _judge_take_over(run: Run, request: Request | None, finishes: bool) -> Verdict:
    record = run.unit.found
    overdue = run.unit.began > run.retry.deadline
    stopped = overdue or run.unit.ledger.cancelled
    if run.unit.standing.paused:
        raise _keep(run, "clean-up is paused, and its last operation was interrupted")
    trusted = run.unit.ledger.began_in_this_epoch
    try:
        sign = Sign.LAPSED  # Its caller has heard no outcome, so it has started no guest.
        if not trusted:
            ports = adoption.named_ports(run, request)
            if record and not stopped and _is_whole_allocation(run, record, ports):
                adoption.adopt(run, None, ports)
                run.reads.networks_of(run.record.ports)
                return Verdict.SKIP_GRAPH
            sign = _sign_for_interrupted(run, ports, finishes)
        if (
            overdue
            and run.kind in ("allocate", "prepare")
            and record
            and record.ports
            and record.held
        ):
            run.unit.ledger.permit(sign)
    except PortError as error:
        if error.retryable or error.code is Code.CLEANUP_PAUSED:
            raise LeaseLost(run.id) from error  # It is taken over again when the lease has lapsed.
        raise
    run.writes.sign = sign
    if trusted:
        catch_up.before_call(run, request)
    return Verdict.PROCEED


def _is_whole_allocation(run: Run, record: Record, ports: list[Port]) -> bool:
    """Whether only the commit was left, which is safe to do whatever has happened since."""
    return (
        (run.kind, record.held) in (("allocate", True), ("reschedule", False))
        and run.unit.continuing
        and record.aim is not None
        and 0 < len(ports) == len(record.ports)
        and all(port.bound and port.host == record.aim.host for port in ports)
        and not freshness.is_newer(record, ports)
    )


def _sign_for_interrupted(run: Run, ports: list[Port], finishes: bool) -> Sign:
    """The operation may have ended long ago, and its caller may have started a guest."""
    record = run.unit.found
    if record is None:
        if ports:
            raise undecided_error(run, NEWER)
        return Sign.UNUSED
    if record.live and freshness.no_guest_can_exist(run, ports):
        run.unit.confirm()
        return Sign.UNUSED
    if record.held and record.state is not State.COMMITTED:
        raise _keep(run, _reason_to_keep(run, ports) or MAY_RUN)
    if not screen_debts(run, ports):
        raise undecided_error(run, MAY_RUN)
    if not record.live and not ports:
        return Sign.UNUSED
    has_ended = record.failure or (run.kind in _ENDS_WITH_ITS_DEBTS and record.move is None)
    if run.unit.continuing and has_ended:
        return Sign.RELEASED  # Only its debts are left, and those are safe to pay.
    unchanged = bool(ports) and all(freshness.is_unchanged(record, port) for port in ports)
    if run.kind == "reschedule" and run.unit.continuing and unchanged:
        run.unit.confirm()
        return Sign.UNUSED  # However it had ended, it would have written to the ports.
    if record.live and freshness.is_current(run, ports):
        if run.kind == "move" and finishes and record.move and freshness.move_is_unfinished(run):
            run.unit.confirm()
            return Sign.LAPSED
        if run.kind == "abort_move" or (run.kind == "finish_move" and freshness.holds_target(run)):
            run.unit.confirm()
            return Sign.RELEASED
        if unchanged and run.kind != "finish_move":  # A finish cannot be cancelled.
            run.unit.confirm()
            run.unit.ledger.cancel()  # Its caller may have heard that it failed.
            return Sign.UNUSED
    raise _keep(run, NEWER if freshness.is_newer(record, ports) else MAY_RUN)


def _keep(run: Run, reason: str) -> PortError:
    if run.unit.found:
        keep_undecided(run, reason)
    return undecided_error(run, reason)
