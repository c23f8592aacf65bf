"""Calls that read Neutron and Placement through the graphs' own tasks, and store nothing."""

from dataclasses import replace

from taskflow.flow import Flow

from flows import allocate
from flows.checks import validation
from flows.checks.records import is_repeat
from flows.model import Constraints, HandOff, Request, Sign
from flows.model.errors import Code, PortError
from flows.model.record import Record
from flows.nova_network import addresses, graphs
from flows.operation import perform
from flows.reconcile import operations
from flows.runtime.context import Run
from flows.runtime.scratch_ledger import ScratchLedger
from orchestrator.conductor.calls import Context, DryRun, other_caller
from orchestrator.conductor.runner import Runner

READ_SECONDS = 4.0  # Less than a client waits before it repeats a call.
LONG_READ_SECONDS = 64.0  # For a read that may list all agents, or all of Placement's candidates.


def new_run(
    runner: Runner,
    context: Context,
    ledger: ScratchLedger,
    server: str,
    caller: str,
    seconds: float = READ_SECONDS,
) -> Run:
    deadline = runner.system.now() + seconds
    return runner.new_run(
        ledger,
        replace(context, user_token=None),  # It is only for writes, and this run makes none.
        operation_id=runner.new_id(),
        server=server,
        caller=caller,
        deadline=deadline,
    )


def _record(runner: Runner, server: str) -> Record:
    record = runner.ledger.get(validation.server(server))
    if record is None or not (record.live or record.undecided or record.owes):
        raise PortError(
            Code.SERVER_NOT_FOUND,
            f"The port service has no record of server {server}. If it is a server of Nova's, "
            "use `portctl explain` or `portctl history`.",
        )
    return record


def show(runner: Runner, context: Context, server: str) -> HandOff:
    record = _record(runner, server)
    run = new_run(runner, context, ScratchLedger(record), record.server, record.caller)
    return perform(run, graphs.show if run.nova_network else allocate.show)


def check_constraints(
    runner: Runner, context: Context, server: str, move_id: str | None = None
) -> Constraints:
    record = _record(runner, server)
    if move_id and not (record.move and record.move.id == move_id):
        # Without its move, the constraints would let a running guest leave its segment.
        raise PortError(Code.SERVER_CONFLICT, f"That move of server {server} has ended.")
    ledger = ScratchLedger(record)
    run = new_run(runner, context, ledger, record.server, record.caller, LONG_READ_SECONDS)
    return perform(run, graphs.show if run.nova_network else allocate.check_constraints).constraints


def dry_run(runner: Runner, context: Context, caller: str, request: Request) -> DryRun:
    request, caller = validation.request(request), other_caller(caller)
    record = runner.ledger.get(request.server)
    ledger = ScratchLedger(record if record and record.live else None)
    run = new_run(runner, context, ledger, request.server, caller, LONG_READ_SECONDS)
    try:
        planned = perform(run, lambda: _dry_run_graph(run, request), request=request)
        users_ports = [nic.port_id for nic in request.nics if nic.port_id]
        if taken := runner.ledger.reserved(users_ports, but_for=request.server):
            raise PortError(Code.PORT_IN_USE, f"Port {taken[0]} is in use.")
    except PortError as error:
        if error.retryable:
            raise
        return DryRun(
            hand_off=None, refusal=error.message, steps=tuple(ledger.steps), code=error.code.value
        )
    return DryRun(
        hand_off=replace(planned, constraints=Constraints()),
        refusal=None,
        steps=tuple(ledger.steps),
    )


def _dry_run_graph(run: Run, request: Request) -> Flow:
    if run.nova_network:
        addresses.check_supported(request)
        return graphs.show() if is_repeat(run, request) else graphs.dry_run()
    return allocate.show() if is_repeat(run, request) else allocate.dry_run()


def permit_cleanup(runner: Runner, context: Context, server: str, sign: Sign) -> None:
    """Raise while clean-up is paused, or if a build that is to be stopped has an ACTIVE port."""
    server = validation.server(server)
    if (status := runner.pause.status()).paused:
        raise PortError(Code.CLEANUP_PAUSED, status.refusal)
    if sign is Sign.STOPPED and (record := runner.ledger.get(server)):
        run = new_run(runner, context, ScratchLedger(record), server, record.caller)
        operations.require_no_guest(run)
