"""The tasks that begin and end a move. Its attempts on hosts are those of a boot."""

import uuid
from dataclasses import replace

from flows.actions import binding, cleanup, following, port_writes
from flows.checks import moves, records
from flows.checks import ports as port_checks
from flows.model import MoveKind, MoveRequest, Sighting
from flows.model.errors import Code, PortError, raise_worst
from flows.model.record import Move, PortKeys
from flows.model.states import Event, after
from flows.runtime.context import Run
from flows.tasks.base import PortTask


class OpenMove(PortTask):
    """Read the ports and their resource requests again, and delete stale inactive bindings.

    Its revert aborts the move: one active binding, on the source, and no claim on the target.
    """

    default_provides = "ports"

    def apply(self, run: Run, move: MoveRequest, sighting: Sighting | None) -> PortKeys:
        if run.unit.continuing and run.record.move:
            return run.record.port_keys
        if run.unit.found:
            run.unit.found.at_rest()
        record = following.committed_record(run, sighting)
        moves.check(run, record, move)
        source = record.host
        raise_worst(
            run.in_parallel(
                lambda entry: run.retry.until_deadline(
                    port_writes.drop_inactive_bindings, run, entry.port, but=source
                ),
                record.ports,
            )
        )
        run.reads.networks_of(record.ports)
        opened = Move(
            id=move.move_id or str(uuid.uuid5(uuid.NAMESPACE_OID, run.id)),
            kind=move.kind,
            hosts=move.hosts,
            resources=move.resources or ({} if record.size_lost else record.guests_resources),
        )
        entries = tuple(
            replace(entry, bare=source is None and not entry.port.fixed_ips)
            for entry in record.ports
        )
        run.unit.store_later(
            after(Event.OPEN_MOVE, record, move=opened, ports=entries, alternates=())
        )
        return record.port_keys

    def undo(self, run: Run, error: PortError) -> None:
        found = run.unit.found
        if run.unit.wrote and run.record.move:
            cleanup.abort_move(run, error.fault)
        elif run.unit.current:
            run.unit.store_later(
                after(Event.CLOSE_MOVE, run.record, move=found.move if found else None)
            )


class ResumeMove(PortTask):
    """Begin to look for a prepared move's target.

    Its revert leaves the server on its source and the move prepared, for other candidates.
    """

    default_provides = "ports"

    def apply(self, run: Run) -> PortKeys:
        record, move = records.open_move(run)
        if run.unit.continuing:
            return record.port_keys
        if move.bound or move.kind is MoveKind.SHELVE:
            raise PortError(
                Code.SERVER_CONFLICT,
                f"The move of server {run.server} already has a target, or needs none.",
            )
        run.unit.store_later(replace(record, failure=None, move=replace(move, failed_hosts=())))
        port_checks.read_again(run, record.port_keys)
        return record.port_keys

    def undo(self, run: Run, error: PortError) -> None:
        binding.end_without_host(run, error.fault)


class CutOver(PortTask):
    """Make the target the server's host, then activate its bindings and free the source.

    Never reverted: once the ledger says so, recovery goes forward.
    """

    cancellable = False

    def apply(self, run: Run) -> None:
        record, move = records.open_move(run)
        if not move.bound and move.kind is not MoveKind.SHELVE:
            raise PortError(
                Code.SERVER_CONFLICT,
                f"The move of server {run.server} has no target. Call `bind_move` first.",
            )
        if record.placed and move.kind is MoveKind.SHELVE:  # Drop the claim, whoever made it.
            record = replace(record, placed=replace(record.placed, claimed=False))
        moved = after(
            Event.CUT_OVER,
            record,
            placed=move.target,
            ports=tuple(replace(entry, bare=False) for entry in record.ports),
            move=None,
            failed_hosts=(),
            alternates=(),
            failure=None,
            size_lost=False,
            request=replace(record.request, resources=move.resources),
        )
        cleanup.undo(run, moved, record.ports, cleanup.our_consumers(record))


class AbortMove(PortTask):
    """Put the ports and the claim back on the source.

    This is never reverted: unfinished work becomes a debt.
    """

    cancellable = False

    def apply(self, run: Run) -> None:
        records.open_move(run)
        cleanup.abort_move(run)
