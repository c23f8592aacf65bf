"""Run one operation: check the evidence, run the graph, then watch for late writes."""

import logging
from collections.abc import Callable
from typing import Any

from taskflow.flow import Flow

from flows.actions import cleanup, evidence
from flows.model import Constraints, HandOff, Request, Stage, State, hand_off
from flows.model.errors import CallerLeft, Code, LeaseLost, PortError
from flows.model.record import Record
from flows.runtime import engine
from flows.runtime.context import Run

LOG = logging.getLogger(__name__)


def perform(run: Run, choose_graph: Callable[[], Flow], **inputs: Any) -> HandOff:
    """Run the graph to its end, forward or back. Raises its error, or `LeaseLost`.

    `inputs` are the values that its tasks require and do not provide.
    """
    error, constraints, left_a_bind = None, None, False
    try:
        try:
            constraints = _run_graph(run, choose_graph, inputs)
        except LeaseLost:
            raise
        except Exception as raised:
            run.unit.ledger.check()
            error = as_port_error(run, raised)
            if run.kind == "settle" and error.code is Code.INTERNAL and run.unit.current:
                cleanup.postpone(run, error, cleanup.LONGEST_RETRY_INTERVAL)
    except CallerLeft:
        left_a_bind = run.kind == "bind"  # A worker that stalled in it may still write.
        error = PortError(
            Code.DEADLINE_EXCEEDED,
            f"The work on server {run.server} was stopped, because its caller no longer waits.",
        )
    if run.writes.sign or left_a_bind or not run.writes.unattended:
        cleanup.watch(run)
    if error:
        raise error
    if run.unit.current is None:
        request = Request(server=run.server, project_id="")
        return HandOff(request=request, caller=run.caller, state=State.RELEASED, stage=Stage.BIND)
    return hand_off.describe(run.record, run.reads.networks, constraints)


def _run_graph(
    run: Run, choose_graph: Callable[[], Flow], inputs: dict[str, Any]
) -> Constraints | None:
    run.unit.ledger.check()
    found = run.unit.found
    if found and found.caller != run.caller and _refuses_other_callers(found, run.kind):
        raise PortError(Code.WRONG_CALLER, f"Server {run.server} belongs to {found.caller}.")
    verdict = evidence.examine(run, inputs.get("request"), finishes=inputs.get("finish", True))
    if verdict is evidence.Verdict.SKIP_GRAPH:
        return None
    if found and run.unit.continuing and found.failure and run.unit.renews_hold:
        cleanup.pay(run)  # An earlier run has failed, and left only its debts.
        raise PortError.from_fault(found.failure)
    values = {**inputs, "run": run, "lapsed": verdict is evidence.Verdict.HOLD_LAPSED}
    constraints: Constraints | None = engine.execute(choose_graph(), values, "constraints")
    return constraints


def _refuses_other_callers(record: Record, kind: str) -> bool:
    """Whether another caller is refused this server.

    It may have a released server's debts paid, but it must not replace a record whose failure the
    sweep has not seen yet.
    """
    return record.live or (record.policy.has_a_sweep and record.unreported and kind != "release")


def as_port_error(run: Run, raised: BaseException) -> PortError:
    if isinstance(raised, PortError):
        return raised
    LOG.error("Operation %s hit a defect. Please report this traceback.", run.id, exc_info=raised)
    return PortError.from_defect(raised)
