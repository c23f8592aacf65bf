"""Calls that read Neutron and Placement through the graphs' own tasks, and store nothing."""

from flows import allocate, engine, evidence, hand_off, legacy, validation
from flows.errors import Code, PortError
from flows.job import Job
from flows.model import HandOff, Request, Sign
from flows.record import Record
from flows.scratch import ScratchLedger
from orchestrator.conductor.calls import Context, DryRun
from orchestrator.conductor.runner import Runner

READ_SECONDS = 4.0  # Less than a client waits before it repeats a call.


def _job(
    runner: Runner, context: Context, server: str, caller: str, record: Record | None
) -> tuple[Job, ScratchLedger]:
    ledger = ScratchLedger(record)
    return runner.job(
        ledger,
        context,
        job_id=runner.new_id(),
        server=server,
        caller=caller,
        deadline=runner.pace.now() + READ_SECONDS,
    ), ledger


def show(runner: Runner, context: Context, server: str) -> HandOff:
    record = runner.ledger.get(validation.server(server))
    if record is None or not (
        record.live or record.undecided or any(not debt.paid for debt in record.debts)
    ):
        raise PortError(Code.SERVER_NOT_FOUND, f"Server {server} has no ports here.")
    job, _ = _job(runner, context, record.server, record.caller, record)
    if error := engine.run(job, legacy.show if job.nova_network else allocate.show):
        raise error
    return hand_off.describe(job.record, job.networks)


def dry_run(runner: Runner, context: Context, caller: str, request: Request) -> DryRun:
    request = validation.request(request)
    record = runner.ledger.get(request.server)
    job, ledger = _job(
        runner,
        context,
        request.server,
        validation.identifier("caller", caller),
        record if record and record.live else None,
    )
    job.deadline += 60  # Placement's longest answers are part of the question.
    graph = legacy.dry_run if job.nova_network else allocate.dry_run
    error = engine.run(job, lambda job: graph(job, request))
    if error and error.retryable:
        raise error
    if not error and (
        taken := runner.ledger.reserved(
            [nic.port_id for nic in request.nics if nic.port_id], but_for=request.server
        )
    ):
        error = PortError(Code.PORT_IN_USE, f"Port {taken[0]} is in use.")
    return DryRun(
        hand_off=None if error else hand_off.describe(job.record, job.networks),
        refusal=error.message if error else None,
        steps=tuple(ledger.steps),
        code=error.code.value if error else None,
    )


def permit_cleanup(runner: Runner, context: Context, server: str, sign: Sign) -> None:
    """It stores nothing but its count against the brake."""
    server = validation.server(server)
    if sign is Sign.STOPPED and (record := runner.ledger.get(server)):
        evidence.check(_job(runner, context, server, record.caller, record)[0], sign)
    runner.brake.permit(server, sign)
