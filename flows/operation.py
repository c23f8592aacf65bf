"""Run one operation: ask the reconciler, run the graph, then watch for late writes."""

import logging
from collections.abc import Callable
from typing import Any

from taskflow.flow import Flow

from flows.actions import cleanup
from flows.model import Constraints, HandOff, Request, Stage, State, hand_off
from flows.model.errors import Code, LeaseLost, PortError
from flows.reconcile import operations
from flows.runtime import engine
from flows.runtime.context import Run

LOG = logging.getLogger(__name__)


def perform(run: Run, choose_graph: Callable[[], Flow], **inputs: Any) -> HandOff:
    """Run the graph to its end, forward or back. Raises its error, or `LeaseLost`.

    `inputs` are the values that its tasks require and do not provide.
    """
    error, constraints = None, None
    try:
        constraints = _run_graph(run, choose_graph, inputs)
    except LeaseLost:
        raise
    except Exception as raised:
        run.unit.ledger.check()
        error = as_port_error(run, raised)
        if run.kind == "settle" and error.code is Code.INTERNAL and run.unit.current:
            cleanup.postpone(run, error, cleanup.LONGEST_RETRY_INTERVAL)
    if run.writes.allowed:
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
    if found and found.caller != run.caller and found.live:
        raise PortError(Code.WRONG_CALLER, f"Server {run.server} belongs to {found.caller}.")
    if not operations.before_graph(run, inputs.get("request")):
        return None
    if found and run.unit.continuing and found.failure and run.unit.renews_hold:
        cleanup.pay(run)  # An earlier run has failed, and left only its debts.
        raise PortError.from_fault(found.failure)
    values = {**inputs, "run": run}
    constraints: Constraints | None = engine.execute(choose_graph(), values, "constraints")
    return constraints


def as_port_error(run: Run, raised: BaseException) -> PortError:
    if isinstance(raised, PortError):
        return raised
    LOG.error("Operation %s hit a defect. Please report this traceback.", run.id, exc_info=raised)
    return PortError.from_defect(raised)
