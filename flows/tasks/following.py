"""Read a running server afresh, and follow what its caller has changed by itself."""

from dataclasses import replace

from flows import adoption, claims, debts, evidence, wiring
from flows.errors import Code, PortError
from flows.job import Job
from flows.model import Candidate, Sighting, State
from flows.record import PortRecord, Record
from flows.tasks.base import PortTask, raise_worst


def committed_record(job: Job, sighting: Sighting | None = None) -> Record:
    """The record of a running server, with its ports and what it holds as they now stand."""
    if job.found is None or not job.found.live:
        if not adoption.adopt_unknown(job, sighting):
            raise PortError(Code.SERVER_NOT_FOUND, f"Server {job.server} has no ports.")
    elif job.record.state is not State.COMMITTED:
        raise PortError(Code.SERVER_CONFLICT, f"Server {job.server} has not been committed yet.")
    else:
        debts.pay(job, everything=not job.record.is_novas)
        adoption.take_in(job, adoption.ports_of_server(job, sighting=sighting), sighting)
    record = job.record
    placed = record.placed
    if sighting and (placed.host if placed else None) != sighting.host:
        placed = Candidate(host=sighting.host, claimed=True) if sighting.host else None
    if placed and not (record.move and record.move.target):
        placed = _as_it_stands(job, placed)
    job.keep(freeing_lost_ports(job, replace(record, placed=placed, failure=None)))
    return job.record


def freeing_lost_ports(job: Job, record: Record) -> Record:
    """The record is about to forget ports that Neutron no longer lists, and what they hold."""
    placed = record.placed
    if not (job.found and placed) or placed.claimed or record.is_novas or record.move:
        return record
    lost = [entry.port for entry in job.found.ports if entry.seen and not record.entry(entry.key)]
    less = claims.without(placed, lost, [entry.port for entry in record.ports])
    if less == placed:
        return record
    return replace(record, placed=less).owing(job.pace.now(), consumers=(record.consumer,))


def _as_it_stands(job: Job, placed: Candidate) -> Candidate:
    record = job.record
    there = [entry.port for entry in record.ports if entry.port.host == placed.host]
    mappings, profiles = dict(placed.mappings), dict(placed.profiles)
    for port in there:
        if isinstance(providers := port.profile.get(wiring.ALLOCATION_KEY), dict):
            mappings.update((str(group), str(provider)) for group, provider in providers.items())
        if port.needs_pci:
            profiles[port.id] = {
                key: value for key, value in port.profile.items() if key in wiring.PCI_KEYS
            }
    placed = replace(placed, mappings=mappings, profiles=profiles)
    if record.is_novas:
        return placed
    if any(debt.port is None and not debt.paid for debt in record.debts):
        raise PortError(
            Code.UNAVAILABLE,
            f"The allocation of server {job.server} is still being "
            "put right; try again when Placement answers.",
        )
    if placed.allocations and any(debt.consumers and debt.watch_until for debt in record.debts):
        return placed  # What Placement holds may be the work of a late write.
    return replace(
        placed, allocations=job.insist(job.placement.allocation, record.consumer).providers
    )


def _without_unsighted(job: Job, record: Record, sighting: Sighting) -> Record:
    """A port that Nova is still attaching waits for the sighting that says whose it is."""
    known = {entry.key for entry in job.found.ports} if job.found else set()
    return replace(
        record,
        ports=tuple(
            entry for entry in record.ports if entry.key in known or entry.port.id in sighting.ports
        ),
    )


def _with_claimed_providers(job: Job, record: Record) -> Candidate | None:
    """After a move that broke off before its ports were rebound, only Placement knows them."""
    placed = record.placed
    groups = [group for entry in record.ports for group in entry.port.resource_request.groups]
    if not placed or all(group.id in placed.mappings for group in groups):
        return placed
    held = job.insist(job.placement.allocation, record.consumer).providers
    mappings = dict(placed.mappings)
    for group in groups:
        fitting = [key for key, each in held.items() if group.resources.keys() <= each.keys()]
        if len(fitting) == 1:  # Otherwise audit finds the missing key, and can tell them apart.
            mappings.setdefault(group.id, fitting[0])
    return replace(placed, mappings=mappings)


class Follow(PortTask):
    """Take the caller's word on the server's host and ports, and end the move that it names.

    Not reverted: if it fails the move stays open, and the caller says it again on new evidence.
    """

    def __init__(self, job: Job, sighting: Sighting) -> None:
        super().__init__(job)
        self.sighting = sighting

    def run(self) -> None:
        job, sighting = self.job, self.sighting
        move = job.found.move if job.found else None
        if move and move.id != sighting.move_id:
            return  # Another move has begun since the caller looked.
        record = committed_record(job, sighting)
        if record.is_novas:
            record = _without_unsighted(job, record, sighting)
            job.keep(record)
        if move is None and (record.is_novas or job.trusts_record):
            return
        job.keep(replace(record, move=None, placed=_with_claimed_providers(job, record)))
        ours = [entry for entry in record.ports if not entry.port.bound_by_ironic]
        outcomes = job.each(lambda entry: job.briefly(wiring.restore, job, entry), ours)
        # A dead source cannot bind, but the port is back there all the same.
        errors = [
            each
            for each in outcomes
            if isinstance(each, PortError) and each.code is not Code.BINDING_FAILED
        ]
        restored = (each for each in outcomes if isinstance(each, PortRecord))
        job.keep(record if errors else job.record.with_ports(*restored))
        raise_worst(errors)


class Adopt(PortTask):
    """Record the server as committed, with the ports that Neutron shows. Writes only the ledger."""

    cancellable = False

    def __init__(self, job: Job, sighting: Sighting | None) -> None:
        super().__init__(job)
        self.sighting = sighting

    def run(self) -> None:
        job = self.job
        if job.found is None:
            adoption.adopt_unknown(job, self.sighting)
            return
        ports = adoption.ports_of_server(job, sighting=self.sighting)
        adoption.adopt(job, self.sighting, ports)
        record = job.record
        if not (
            ports
            or record.is_novas
            or record.request.mode == "none"
            or job.insist(job.placement.allocation, record.consumer).providers
        ):
            evidence.question(job, "Neutron and Placement have nothing of it")


class Question(PortTask):
    """The caller cannot say whether the server exists. Writes only the ledger."""

    cancellable = False

    def __init__(self, job: Job, reason: str) -> None:
        super().__init__(job)
        self.reason = reason

    def run(self) -> None:
        if self.job.found and self.job.found.live:
            evidence.question(self.job, self.reason)
