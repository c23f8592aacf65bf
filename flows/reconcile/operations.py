"""The reconciler at work for the service: before each graph, and for recovery.

The ledger can be older than the cloud. So a lapsed hold, a passed deadline or an old record is a
question for `plan`. What it cannot decide is kept, and is shown as undecided.
"""

import logging
from dataclasses import replace

from flows.actions import cleanup
from flows.checks import stages
from flows.model import Request, Sighting, Stage
from flows.model.errors import Code, LeaseLost, PortError
from flows.reconcile import freshness, observe, record_drift
from flows.reconcile.apply import apply
from flows.reconcile.facts import Facts, Life, Word, Work
from flows.reconcile.findings import Action, Finding, Kind
from flows.reconcile.plan import plan
from flows.runtime.context import Run

LOG = logging.getLogger(__name__)

ASK_AGAIN_SECONDS = 5.0


def before_graph(run: Run, request: Request | None) -> bool:
    """Return whether the operation's graph is still to run. Raises UNDECIDED if it must fail."""
    if run.unit.ledger.standing is None or run.kind in ("commit", "adopt", "question", "settle"):
        return True
    if run.writes.unattended and not _take_over(run, request):
        return False
    if not run.writes.unattended or run.unit.ledger.began_in_this_epoch:
        _before_call(run, request)
    run.unit.found = run.unit.current
    return True


def _work(run: Run, request: Request | None = None) -> Work:
    return Work(kind=run.kind, id=run.id, continuing=run.unit.continuing, request=request)


def _take_over(run: Run, request: Request | None) -> bool:
    if run.unit.standing.paused:
        raise _keep(run, "clean-up is paused, and its last operation was interrupted")
    stopped = run.unit.began > run.retry.deadline or run.unit.ledger.cancelled
    work = replace(_work(run, request), interrupted=True, stopped=stopped)
    try:
        facts = _observe(run, work, trusted=run.unit.ledger.began_in_this_epoch)
        [finding] = plan(facts, [Kind.INTERRUPTED])
        if not finding.kept:
            apply(run, facts, finding)
    except PortError as error:
        if error.retryable:
            raise LeaseLost(run.id) from error  # It is taken over again when the lease has lapsed.
        raise
    if finding.action is Action.ADOPT:
        run.reads.networks_of(run.record.ports)
        return False
    if finding.kept or facts.trusted:
        _set_aside(run, plan(facts, [Kind.DEBT]))
    if finding.kept:
        raise _keep(run, finding.kept)
    return True


def _observe(run: Run, work: Work, *, trusted: bool) -> Facts:
    facts = observe.in_ledger(run, work, trusted=trusted)
    if trusted and (facts.record is None or freshness.ended_by_caller(facts.record)):
        return facts  # That is enough alone, as a deleted row is.
    facts = observe.in_cloud(run, facts)
    run.writes.known_active = {(p.id, p.host) for p in facts.ports if p.status == "ACTIVE"}
    return facts


def _before_call(run: Run, request: Request | None) -> None:
    if run.unit.continuing:  # Its caller has heard no outcome, so nothing has followed it.
        if not run.writes.unattended:
            run.unit.confirm()
        return
    facts = observe.in_ledger(run, _work(run), trusted=run.unit.trusts_record)
    if record_drift.asks_to_rebuild(facts) or record_drift.needs_comparing(facts):
        try:
            _compare(run, observe.in_cloud(run, facts))
        except PortError as error:
            # The end of a move can still be recorded. Its debts are checked when they are paid.
            if not (error.retryable and run.kind in freshness.ENDS_A_MOVE):
                raise
    if request and not (run.unit.current and run.record.live) and _makes_ports(run, request):
        facts = observe.unlisted(run, _work(run, request))
        for finding in plan(facts, [Kind.UNRECORDED]):
            if finding.kept:
                raise PortError(Code.SERVER_CONFLICT, f"Server {run.server} {finding.kept}.")
            apply(run, facts, finding)
            if run.kind == "prepare":  # It now asks to build a server that exists.
                _before_call(run, None)


def _makes_ports(run: Run, request: Request) -> bool:
    if run.kind == "prepare":  # At the first stage it must work without Neutron.
        return stages.highest(run, request.max_stage)[0] is not Stage.COMPUTE
    return run.kind == "allocate"


def _compare(run: Run, facts: Facts) -> None:
    for finding in plan(facts, [Kind.REBUILD, Kind.OUTDATED]):
        if finding.kept and finding.kind is Kind.REBUILD:
            raise PortError(
                Code.SERVER_CONFLICT,
                f"Server {run.server} has an active port, so its guest may be running. Nothing "
                "was changed. Stop the guest first, or move the server.",
                finding.kept,
            )
        if finding.kept:
            _set_aside(run, plan(facts, [Kind.DEBT]))
            raise _undecided(run, finding.kept)
        apply(run, facts, finding)
    is_built_on = run.kind in ("bind", "reschedule") and not facts.trusted
    if is_built_on and not all(entry.seen for entry in run.record.ports):
        run.unit.amend(freshness.record_of(facts))
        raise _undecided(run, "the ledger does not know all of its ports")


def settle(run: Run, *, everything: bool) -> None:
    """End a hold that has lapsed, and pay the debts that are due."""
    record = run.unit.found
    if record is None or run.unit.standing.paused:
        return
    lapsed = record.held and record.hold_until is not None and record.hold_until < run.unit.began
    renewable_until = run.unit.standing.serving_since + run.unit.hold_seconds
    if lapsed and run.unit.began < renewable_until:  # Its caller has not had a whole hold yet.
        run.unit.amend(replace(record, hold_until=renewable_until))
        lapsed = False
    if not (lapsed or record.debts):
        return
    try:
        work = replace(_work(run), hold_lapsed=lapsed)
        facts = _observe(run, work, trusted=run.unit.trusts_record)
    except PortError as error:
        cleanup.postpone(run, error, ASK_AGAIN_SECONDS)
        return
    debts = plan(facts, [Kind.DEBT])
    _set_aside(run, debts)
    for finding in plan(facts, [Kind.LAPSED_HOLD]):
        if finding.kept:
            keep_undecided(run, finding.kept)
        else:
            apply(run, facts, finding)
    if payable := next((each for each in debts if not each.kept), None):
        apply(run, facts, payable, everything=everything and not lapsed)


def adopt(run: Run, sighting: Sighting | None) -> None:
    """Record the server as committed, with the ports that Neutron shows."""
    work = replace(_work(run), has_sighting=sighting is not None)
    facts = observe.in_cloud(run, observe.in_ledger(run, work, trusted=False), sighting)
    [finding] = plan(facts, [Kind.OUTDATED])
    if not finding.kept:
        apply(run, facts, finding, sighting=sighting)
        if run.record.request.mode != "none":
            _forget_if_vanished(run, replace(facts, record=run.record))


def require_no_guest(run: Run) -> None:
    """For a caller that is about to stop a build. Its own record says that it never ran."""
    facts = observe.in_cloud(run, observe.in_ledger(run, _work(run), trusted=True))
    [finding] = plan(replace(facts, word=Word(life=Life.ABANDONED, owned={})), [Kind.LOST_BOOT])
    if finding.kept or freshness.is_newer(facts):
        raise _undecided(run, "a guest may use its ports")


def question(run: Run, reason: str) -> None:
    """Its caller has no row for the server. Keep it, unless nothing is left of it."""
    if not _forget_if_vanished(run, _observe(run, _work(run), trusted=False)):
        keep_undecided(run, reason)


def _forget_if_vanished(run: Run, facts: Facts) -> bool:
    found = plan(facts, [Kind.VANISHED])
    for finding in found:
        apply(run, facts, finding)
    return bool(found)


def _set_aside(run: Run, debts: list[Finding]) -> None:
    """Hold back each debt that could harm a guest."""
    if debts:
        kept = {each.subject: each.kept for each in debts if each.kept}
        cleanup.set_aside(run, kept)
        if kept and not run.record.undecided:
            keep_undecided(run, next(iter(kept.values())))


def keep_undecided(run: Run, reason: str) -> None:
    if run.record.undecided != reason:
        LOG.warning(
            "Keeping the ports and allocation of server %s, because %s.", run.server, reason
        )
        run.unit.note("keep", result=Code.UNDECIDED.value, detail=reason)
        run.unit.store_later(replace(run.record, undecided=reason))


def _keep(run: Run, reason: str) -> PortError:
    if run.unit.found:
        keep_undecided(run, reason)
    return _undecided(run, reason)


def _undecided(run: Run, reason: str) -> PortError:
    moving = run.unit.current and run.record.move
    return PortError(
        Code.UNDECIDED,
        f"Nothing of server {run.server} was changed, because {reason}. "
        + ("If the guest is still on its source, revert the move. " if moving else "")
        + "If the server runs, call follow or run `portctl reconcile --apply`. "
        "If it does not, release it.",
    )
