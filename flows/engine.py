"""Run one graph for one job."""

from collections.abc import Callable
from typing import Any, Self

from taskflow.engines.action_engine.engine import SerialActionEngine
from taskflow.exceptions import WrappedFailure
from taskflow.flow import Flow
from taskflow.persistence.models import FlowDetail

from flows import debts, evidence
from flows.errors import Code, LeaseLost, PortError
from flows.job import Job
from flows.model import Request
from flows.record import Record
from flows.tasks.base import failed

GRAPH_VERSION = 1
"""Raise this when the record of an operation in flight would mean something else to its graph."""


class _NoBackend:
    """The ledger is our memory, so TaskFlow need not copy each change of state to its own."""

    def get_connection(self) -> Self:
        return self

    def update_flow_details(self, details: Any, ignore_missing: bool = False) -> Any:
        return details

    update_atom_details = update_flow_details

    def close(self) -> None:
        """Nothing is open."""


def execute(flow: Flow) -> None:
    details = FlowDetail(flow.name, uuid=flow.name)
    SerialActionEngine(flow, details, _NoBackend(), {"gather_statistics": False}).run()


def run(job: Job, build: Callable[[Job], Flow], request: Request | None = None) -> PortError | None:
    """Run the graph to its end, forward or back. Returns its error; raises `LeaseLost`."""
    found = job.found
    try:
        if found and found.caller != job.caller and _is_taken(found, job.kind):
            raise PortError(Code.WRONG_CALLER, f"Server {job.server} belongs to {found.caller}.")
        if not evidence.examine(job, request):
            return None
        if found and job.continuing and found.failure and job.renews_hold:
            debts.pay(job)
            raise PortError.from_fault(found.failure)
        execute(build(job))
    except LeaseLost:
        raise
    except Exception as raised:
        job.ledger.check()  # TaskFlow wraps a lease that is lost in a revert.
        in_revert = isinstance(raised, WrappedFailure) and not all(
            each.check(PortError) for each in raised
        )
        if job.error is None or in_revert:
            failed(job, raised)
    if job.sign or not job.unattended:
        debts.watch(job)
    return job.error


def _is_taken(record: Record, kind: str) -> bool:
    """Another caller may have a released server's debts paid, but must leave Nova's notice."""
    return record.live or (record.is_novas and record.unreported and kind != "release")
