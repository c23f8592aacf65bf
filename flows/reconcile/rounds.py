"""Observe, plan and apply for one server of Nova's, until nothing is left that may be done."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from flows.model.errors import Code, PortError
from flows.model.resources import Port
from flows.reconcile.apply import Nova, apply
from flows.reconcile.facts import Facts, Word
from flows.reconcile.findings import Action, Finding, Kind
from flows.reconcile.observe import observe
from flows.reconcile.plan import plan
from flows.runtime.context import Run

MAX_ROUNDS = 4
_FINAL = (Action.DELETE_PORT, Action.HAND_BACK, Action.RELEASE, Action.STOP_BUILD)


@dataclass(frozen=True)
class Left:
    facts: Facts  # As they were before the last writes.
    kept: list[Finding]
    failed: dict[Finding, PortError]

    @property
    def ports(self) -> set[str]:
        return {each.port for each in (*self.kept, *self.failed) if each.port}


def reconcile(
    run: Run,
    word: Word,
    kinds: Collection[Kind],
    named: Sequence[Port] | None = None,
    nova: Nova = Nova(),  # noqa: B008
    rounds: int = MAX_ROUNDS,
) -> Left:
    """The run's ledger must raise `LeaseLost` from `check` as soon as `word` is no longer true."""
    had: set[str] = set()  # No earlier bind of these ports can still arrive.
    for _ in range(rounds):
        facts, named = observe(run, word, kinds, named), None
        had |= {port.id for port in facts.ports}
        facts = replace(facts, waiting=tuple(each for each in facts.waiting if each.id not in had))
        findings = plan(facts, kinds)
        # Each write gives a port a new revision, so a port gets one write in a round.
        due = list({each.port: each for each in reversed(findings) if not each.kept}.values())
        outcomes = run.in_parallel(partial(apply, run, facts, nova=nova), due)
        failed = {each: error for each, error in zip(due, outcomes, strict=True) if error}
        left = Left(facts, [each for each in findings if each.kept], failed)
        if any(error.code is not Code.CONCURRENT_UPDATE for error in failed.values()):
            break
        if not failed and all(each.action in _FINAL for each in due):
            break
    return left
