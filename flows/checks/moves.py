"""Whether a server can make the move that is asked for."""

from flows.checks import records
from flows.model import MoveKind, MoveRequest
from flows.model.errors import Code, PortError
from flows.model.record import Record
from flows.runtime.context import Run


def check(run: Run, record: Record, move: MoveRequest) -> None:
    if (record.placed is None) != (move.kind is MoveKind.UNSHELVE):
        problem = "is not shelved." if record.placed else "has no host, so unshelve it instead."
        raise PortError(Code.SERVER_CONFLICT, f"Server {record.server} {problem}")
    if record.placed and move.hosts == (record.placed.host,):
        raise PortError(
            Code.INVALID_REQUEST,
            f"Server {record.server} is on {record.placed.host} already. Choose another host.",
        )
    if record.size_lost and move.resources is None:
        raise PortError(
            Code.INVALID_REQUEST,
            f"Server {record.server} may have been resized while the ledger was away, and it has "
            "no allocation that shows its size. Give its resources with the move.",
        )
    _check_move_id(run, record, move.move_id)
    guaranteed = [entry for entry in record.ports if entry.port.resource_request.groups]
    if (
        move.kind is MoveKind.LIVE
        and guaranteed
        and not run.retry.until_deadline(run.network.supports, "binding-extended")
    ):
        raise PortError(
            Code.UNSUPPORTED,
            f"Port {guaranteed[0].port.id} has a resource request, and cannot be live-migrated "
            "without Neutron's binding-extended API.",
        )


def _check_move_id(run: Run, record: Record, move_id: str | None) -> None:
    """The move's allocation is removed at the end, so its consumer id must not be in use."""
    if move_id == record.consumer:
        raise PortError(
            Code.INVALID_REQUEST,
            f"The move id {move_id} is the server's own id in Placement. Use another move id.",
        )
    if move_id and not run.in_nova:
        records.refuse_novas(run, move_id)
        held = run.retry.until_deadline(run.placement.allocation, move_id).providers
        # A caller that makes its own claims may have moved the source's claim there already.
        if held and not (record.placed and record.placed.claimed):
            raise PortError(
                Code.SERVER_CONFLICT,
                f"Consumer {move_id} already holds resources in Placement. Use another move id.",
            )
