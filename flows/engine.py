"""Run one graph for one job."""

from collections.abc import Callable

from taskflow import engines
from taskflow.exceptions import WrappedFailure
from taskflow.flow import Flow

from flows import debts
from flows.errors import Code, LeaseLost, PortError
from flows.job import Job
from flows.tasks.base import failed

GRAPH_VERSION = 1
"""Raise this when the record of an operation in flight would mean something else to its graph."""


def run(job: Job, build: Callable[[Job], Flow]) -> PortError | None:
    """Run the graph to its end, forward or back. Returns its error; raises `LeaseLost`."""
    found = job.found
    try:
        if found and found.live and found.caller != job.caller:
            raise PortError(Code.WRONG_CALLER, f"Server {job.server} belongs to {found.caller}.")
        if found and job.continuing and found.failure and job.renews_hold:
            debts.pay(job)
            raise PortError.from_fault(found.failure)
        engines.load(build(job), engine="serial", gather_statistics=False).run()
    except LeaseLost:
        raise
    except Exception as raised:
        job.ledger.check()  # TaskFlow wraps a lease that is lost in a revert.
        in_revert = isinstance(raised, WrappedFailure) and not all(
            each.check(PortError) for each in raised
        )
        if job.error is None or in_revert:
            failed(job, raised)
    debts.watch(job)
    return job.error
