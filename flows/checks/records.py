"""Whether a call may go on with the record that it has found."""

from flows.model import Request, Stage, markers
from flows.model.errors import Code, PortError
from flows.model.record import Move, Record
from flows.runtime.context import Run


def is_repeat(run: Run, request: Request) -> bool:
    """Whether an earlier call has prepared the same NICs. Raises if it prepared different ones."""
    record = run.unit.found
    if record is None or not record.live or run.unit.continuing:
        return False
    stored = record.request
    if (stored.project_id, stored.nics, stored.mode, set(stored.security_groups)) != (
        request.project_id,
        request.nics,
        request.mode,
        set(request.security_groups),
    ):
        raise PortError(
            Code.SERVER_CONFLICT,
            f"Server {run.server} already exists with other "
            "NICs, project or security groups. Release it first.",
        )
    # A caller may start the hold at stage `compute`, which makes nothing, and ask for more later.
    only_announced = stored.max_stage is Stage.COMPUTE and not (record.placed or record.ports)
    return not (only_announced and request.max_stage is not Stage.COMPUTE and record.held)


def refuse_novas(run: Run, name: str) -> None:
    """With the id of a server or a migration of Nova's, a caller could reach its allocation."""
    consumer = markers.as_uuid(name)
    if consumer and not run.in_nova and run.retry.until_deadline(run.site.nova_has, consumer):
        raise PortError(Code.WRONG_CALLER, f"Server {name} belongs to Nova. Use another id.")


def live_record(run: Run) -> Record:
    record = run.record
    if not record.live:
        raise (
            PortError.from_fault(record.failure)
            if record.failure
            else PortError(Code.SERVER_NOT_FOUND, f"Server {run.server} has been released.")
        )
    return record


def open_move(run: Run) -> tuple[Record, Move]:
    record = live_record(run)
    if record.move is None:
        raise PortError(Code.SERVER_CONFLICT, f"Server {run.server} is not being moved.")
    return record, record.move
