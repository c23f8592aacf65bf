"""Bugs to plant, each of a kind that the simulation must catch. Each takes a `MonkeyPatch`."""

from dataclasses import replace

from flows import claims, debts, evidence, survey, wiring
from flows.errors import LeaseLost
from flows.job import Job
from flows.model import Sign
from orchestrator.nova import verdicts
from orchestrator.nova.verdicts import Verdict
from orchestrator.store import lease


def ports_created_before_the_ledger_knows(patch):
    save = Job.save

    def lazy(job, record):
        unborn = any(entry.seen is None for entry in record.ports)
        (Job.keep if unborn else save)(job, record)

    patch.setattr(Job, "save", lazy)


def no_watch_for_late_writes(patch):
    rescheduled = debts._rescheduled
    patch.setattr(debts, "watch", lambda job: None)
    patch.setattr(debts, "_rescheduled", lambda *args: replace(rescheduled(*args), watch_until=0))


def no_if_match(patch):
    write = Job.write

    def blind(job, call, *args, **kwargs):
        if hasattr(args[0], "revision"):
            args = (replace(args[0], revision=None), *args[1:])
        return write(job, call, *args, **kwargs)

    patch.setattr(Job, "write", blind)


def no_fence(patch):
    fence = lease.Lease._fence

    def lenient(self, connection, **values):
        try:
            fence(self, connection, **values)
        except LeaseLost:
            self._lost = False

    patch.setattr(lease.Lease, "_fence", lenient)


def a_200_is_success(patch):
    patch.setattr(wiring, "verify", lambda *args: None)


def chosen_addresses_traded(patch):
    needs, give = survey.needs, wiring.give
    patch.setattr(
        survey, "needs", lambda *args: [replace(each, pinned=False) for each in needs(*args)]
    )
    patch.setattr(
        wiring,
        "give",
        lambda job, entry, *args, **kwargs: give(
            job, replace(entry, pinned=False), *args, **kwargs
        ),
    )


def a_moves_claim_forgotten(patch):
    settle = claims.settle
    patch.setattr(
        claims,
        "settle",
        lambda job, debt: settle(job, replace(debt, consumers=(job.record.consumer,))),
    )


def a_lapsed_hold_or_a_passed_deadline_is_proof(patch):
    examine = evidence.examine

    def credulous(job, request=None):
        if not job.unattended:
            return examine(job, request)
        record, job.sign = job.found, Sign.LAPSED
        job.lapsed = bool(
            job.kind == "settle" and record and record.held and record.hold_until < job.began
        )
        return True

    patch.setattr(evidence, "examine", credulous)


def a_missing_row_is_proof(patch):
    decide = verdicts.decide

    def credulous(review, found, timeout):
        verdict = decide(review, found, timeout)
        return Verdict.FREE_DELETED if verdict is Verdict.QUESTION else verdict

    patch.setattr(verdicts, "decide", credulous)


HARMFUL = (a_lapsed_hold_or_a_passed_deadline_is_proof, a_missing_row_is_proof)
BUGS = (
    ports_created_before_the_ledger_knows,
    no_watch_for_late_writes,
    no_if_match,
    no_fence,
    a_200_is_success,
    chosen_addresses_traded,
    a_moves_claim_forgotten,
)
