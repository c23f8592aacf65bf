"""The tasks that begin and end a move. Its attempts on hosts are those of a boot."""

import uuid
from dataclasses import replace

from flows import debts, survey, wiring
from flows.errors import Code, Fault, PortError
from flows.facts import Resources
from flows.job import Job
from flows.model import MoveKind, MoveRequest, Sighting
from flows.record import Move, Record
from flows.tasks import following, hosts, records
from flows.tasks.base import PortTask, raise_worst


class OpenMove(PortTask):
    """Read the ports and their resource requests afresh, and clear stale inactive bindings.

    Its revert aborts the move: one active binding, on the source, and no claim on the target.
    """

    def __init__(self, job: Job, request: MoveRequest, sighting: Sighting | None = None) -> None:
        super().__init__(job)
        self.request, self.sighting = request, sighting

    def run(self) -> None:
        job, request = self.job, self.request
        if job.continuing and job.record.move:
            return
        if job.found and not job.found.is_novas:  # Nova does not say when a move has ended.
            job.found.at_rest()
        record = following.committed_record(job, self.sighting)
        self._check(record)
        source = record.placed.host if record.placed else None
        raise_worst(
            job.each(
                lambda entry: job.insist(
                    wiring.drop_inactive_bindings, job, entry.port, but=source
                ),
                record.ports,
            )
        )
        survey.networks_of(job, record.ports)
        job.keep(
            replace(
                record,
                ports=tuple(
                    replace(entry, bare=source is None and not entry.port.fixed_ips)
                    for entry in record.ports
                ),
                alternates=(),
                move=Move(
                    id=request.move_id or str(uuid.uuid5(uuid.NAMESPACE_OID, job.id)),
                    kind=request.kind,
                    opened_at=job.pace.now(),
                    hosts=request.hosts,
                    resources=request.resources or self._resources(record),
                ),
            )
        )

    def _check(self, record: Record) -> None:
        kind = self.request.kind
        if (record.placed is None) != (kind is MoveKind.UNSHELVE):
            raise PortError(
                Code.SERVER_CONFLICT,
                f"Server {record.server} "
                + ("is not shelved." if record.placed else "has no host; unshelve it instead."),
            )
        if record.placed and self.request.hosts == (record.placed.host,):
            raise PortError(
                Code.INVALID_REQUEST, f"Server {record.server} is on {record.placed.host} already."
            )
        self._check_id(record)
        guaranteed = [entry for entry in record.ports if entry.port.resource_request.groups]
        if (
            kind is MoveKind.LIVE
            and guaranteed
            and not self.job.insist(self.job.network.supports, "binding-extended")
        ):
            raise PortError(
                Code.UNSUPPORTED,
                f"Port {guaranteed[0].port.id} has a resource "
                "request, and cannot be live-migrated without Neutron's "
                "binding-extended API.",
            )

    def _check_id(self, record: Record) -> None:
        """The move's consumer is emptied at the end, so it must be nobody else's."""
        job, move_id = self.job, self.request.move_id
        if move_id == record.consumer:
            raise PortError(Code.INVALID_REQUEST, f"Move {move_id} needs an id of its own.")
        if move_id and not record.is_novas:
            held = job.insist(job.placement.allocation, move_id).providers
            # A caller that makes its own claims may have given the source's to the move already.
            if held and not (record.placed and record.placed.claimed):
                raise PortError(
                    Code.SERVER_CONFLICT,
                    f"Consumer {move_id} already holds resources in Placement.",
                )

    def _resources(self, record: Record) -> Resources:
        """What the server was allocated with; failing that, what it holds on its host."""
        placed = record.placed
        if record.request.resources or not placed or not placed.allocations:
            return record.request.resources
        of_ports = {
            provider
            for entry in record.ports
            for group, provider in placed.mappings.items()
            if any(each.id == group for each in entry.port.resource_request.groups)
        }
        total: Resources = {}
        for provider, held in placed.allocations.items():
            for name, amount in held.items():
                if provider not in of_ports and not name.startswith("NET_"):
                    total[name] = total.get(name, 0) + amount
        return total

    def undo(self, failure: Fault) -> None:
        job = self.job
        if job.wrote and job.record.move:
            abort(job, failure)
        elif job.found is not None or job.ledger.record is not None:
            job.keep(replace(job.record, move=job.found.move if job.found else None))


def _moving(job: Job) -> tuple[Record, Move]:
    record = records.live_record(job)
    if record.move is None or record.is_novas:
        raise PortError(Code.SERVER_CONFLICT, f"Server {job.server} is not being moved.")
    return record, record.move


def abort(job: Job, failure: Fault | None = None) -> None:
    record = job.record
    debts.undo(
        job,
        replace(record, move=None, alternates=(), failure=failure),
        record.ports if record.aim else (),
        debts.our_consumers(record),
    )


class ResumeMove(PortTask):
    """Begin to look for a prepared move's target.

    Its revert leaves the server on its source and the move prepared, for other candidates.
    """

    def run(self) -> None:
        job = self.job
        record, move = _moving(job)
        if job.continuing:
            return
        if move.bound or move.kind is MoveKind.SHELVE:
            raise PortError(
                Code.SERVER_CONFLICT, f"The move of server {job.server} needs no other target."
            )
        job.keep(replace(record, failure=None, move=replace(move, failed_hosts=())))
        survey.reread_ports(job)

    def undo(self, failure: Fault) -> None:
        hosts.leave_hostless(self.job, failure)


class CutOver(PortTask):
    """Make the target the server's host, then activate its bindings and free the source.

    Never reverted: once the ledger says so, recovery goes forward.
    """

    cancellable = False

    def run(self) -> None:
        job = self.job
        record, move = _moving(job)
        if not move.bound and move.kind is not MoveKind.SHELVE:
            raise PortError(Code.SERVER_CONFLICT, f"The move of server {job.server} has no target.")
        placed = record.placed
        if placed and move.kind is MoveKind.SHELVE:  # Whoever made the claim, it goes.
            record = replace(record, placed=replace(placed, claimed=False))
        debts.undo(
            job,
            replace(
                record,
                placed=move.target,
                ports=tuple(replace(entry, bare=False) for entry in record.ports),
                move=None,
                failed_hosts=(),
                alternates=(),
                failure=None,
                request=replace(record.request, resources=move.resources),
            ),
            record.ports,
            debts.our_consumers(record),
        )


class AbortMove(PortTask):
    """Put the ports and the claim back on the source. Never reverted: the rest is a debt."""

    cancellable = False

    def run(self) -> None:
        _moving(self.job)
        abort(self.job)
