"""Make the writes of one finding. Work that no caller waits for can write in no other way.

A write to a port carries the revision that `observe` saw, and a write to Placement the generation.
So if anything has changed since, it fails with CONCURRENT_UPDATE, and the caller must observe and
plan again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from flows.actions import adoption, cleanup, port_writes, readdressing
from flows.model import Sighting, State
from flows.model.errors import Code, Fault
from flows.model.record import entry_of
from flows.model.states import Event, after
from flows.reconcile import _repairs, freshness
from flows.reconcile.facts import Facts
from flows.reconcile.findings import Action, Finding, Kind
from flows.runtime.context import Run


@dataclass(frozen=True)
class Nova:
    """The writes that only Nova can make."""

    attach: Callable[[str], None] | None = None  # It takes the id of a port.
    stop_build: Callable[[], None] | None = None
    refresh_cache: Callable[[], None] = lambda: None


def apply(
    run: Run,
    facts: Facts,
    finding: Finding,
    *,
    nova: Nova = Nova(),  # noqa: B008
    sighting: Sighting | None = None,
    everything: bool = False,
) -> None:
    """Take one step. Some findings need several, so observe and plan again to see what is left."""
    if finding.kept:
        raise RuntimeError(f"A finding that is kept cannot be applied. {finding.kept}")
    run.writes.planned = True
    match finding.action:
        case Action.STOP_BUILD:
            assert nova.stop_build
            nova.stop_build()
        case Action.RESTORE_PORT:
            assert nova.attach
            _repairs.restore_port(run, facts, finding, nova.attach)
        case Action.SWAP_ADDRESS | Action.DELETE_KEEPER:
            _settle_keeper(run, facts, finding, nova)
        case Action.PROCEED | Action.REVERT:
            _let_graph_run(run, facts, finding)
        case Action.END_HOLD:
            _end_hold(run)
        case Action.PAY:  # The debts that must wait have been set aside.
            cleanup.pay(run, everything=everything)
        case Action.CONFIRM:
            _confirm(run, facts)
        case Action.ADOPT if finding.kind is Kind.UNRECORDED:
            adoption.start_record(run, facts.ports, None, facts.work.request)
        case Action.ADOPT:
            adoption.adopt(run, sighting, facts.ports)
        case Action.FORGET:
            _forget(run)
        case _:
            _repairs.BY_ACTION[finding.action](run, facts, finding)


def _settle_keeper(run: Run, facts: Facts, finding: Finding, nova: Nova) -> None:
    keeper = next(each for each in facts.keepers if each.own.id == finding.subject)
    if finding.action is Action.SWAP_ADDRESS:
        readdressing.swap(run, keeper, back=not keeper.port_is_on(keeper.note.leave))
        return
    keeper = readdressing.give_names_back(run, keeper)
    if keeper.note.old:  # Neutron's event reaches no compute if the server's host is gone.
        nova.refresh_cache()
    port_writes.delete_port(run, keeper.own)


def _let_graph_run(run: Run, facts: Facts, finding: Finding) -> None:
    if finding.kind is Kind.INTERRUPTED and facts.record:
        compared = facts.record.live and not freshness.only_owes(facts)
        if facts.work.continuing if facts.trusted else compared:
            run.unit.confirm()
    if finding.action is Action.REVERT:
        run.unit.ledger.cancel()  # Its caller may have heard that it failed.


def _end_hold(run: Run) -> None:
    run.unit.note("lapse", result=Code.HOLD_EXPIRED.value)
    if run.record.state is State.COMMITTED:
        run.unit.store_later(after(Event.CLOSE_MOVE, run.record, move=None))
        return
    message = (
        f"The ports of server {run.server} were released, because the service that was building "
        "it stopped answering."
    )
    cleanup.release(run, Fault(Code.HOLD_EXPIRED.value, message))


def _confirm(run: Run, facts: Facts) -> None:
    if run.record.live and facts.work.kind in ("bind", "reschedule"):
        known = [port for port in facts.ports if entry_of(run.record.ports, port)]
        adoption.take_in(run, known, None, forget_others=False)
    run.unit.confirm()


def _forget(run: Run) -> None:
    run.unit.note("forget")
    deletions = tuple(debt for debt in run.record.debts if debt.port)
    empty = replace(run.record, ports=(), debts=deletions, undecided="")
    run.unit.store_later(after(Event.RELEASE, empty, placed=None, move=None))
