"""After commit the caller and Neutron are the truth. These bring the record into line."""

from collections.abc import Sequence
from dataclasses import replace

from flows import claims, debts, markers, wiring
from flows.errors import Code, PortError
from flows.facts import Port
from flows.job import Job
from flows.model import NOVA, Candidate, Request, Sighting, State
from flows.record import PortRecord, Record
from flows.tasks.base import PortTask, raise_worst


def adopt(job: Job, sighting: Sighting | None) -> bool:
    """Start a record for a server that we never saw, if Neutron has ports of it."""
    leaving = _leaving(job.found) if job.found else set()
    ports = [
        each for each in job.insist(job.network.ports_of, job.server) if each.id not in leaving
    ]
    if not ports:
        return False
    _check_caller(job, ports)
    hosts = [port.host for port in ports if port.host]
    host = sighting.host if sighting else next(iter(hosts), None)
    job.keep(
        Record(
            request=Request(server=job.server, project_id=ports[0].project_id),
            caller=job.caller,
            state=State.COMMITTED,
            caller_schedules=job.caller != NOVA,
            placed=Candidate(host=host, claimed=True) if host else None,
            debts=job.found.debts if job.found else (),
        )
    )
    take_in(job, ports, sighting)
    return True


def _leaving(record: Record) -> set[str]:
    """Ports that still name the server only because their clean-up is owed."""
    owed = (debt.port.seen for debt in record.debts if debt.port and not debt.paid)
    return {port.id for port in owed if port} - {each.seen.id for each in record.ports if each.seen}


def _check_caller(job: Job, ports: Sequence[Port]) -> None:
    owners = {port.device_owner for port in ports}
    mine = markers.device_owner(job.caller, None)
    foreign = any(
        owner != mine and owner.startswith((markers.OWNER_PREFIX, "network:")) for owner in owners
    )
    if foreign or (
        job.caller != NOVA and owners != {mine} and job.insist(job.site.nova_has, job.server)
    ):
        raise PortError(Code.WRONG_CALLER, f"Server {job.server} belongs to another service.")


def take_in(
    job: Job, ports: Sequence[Port], sighting: Sighting | None, *, forget_others: bool = True
) -> None:
    """List these ports in the record. A new one is the user's unless the caller says otherwise."""
    record = job.record
    owned = sighting.ports if sighting else {}
    known = {entry.port.id: entry for entry in record.ports if entry.seen}
    leaving = _leaving(record)
    entries = {} if forget_others else dict(known)
    order = {port_id: index for index, port_id in enumerate(dict.fromkeys([*known, *owned]))}
    for port in sorted(ports, key=lambda port: order.get(port.id, len(order))):
        if port.id in known:
            entries[port.id] = replace(known[port.id], seen=port)
        elif port.id not in leaving:
            entries[port.id] = PortRecord(
                network_id=port.network_id,
                mac_address=port.mac_address,
                seen=port,
                owned=owned.get(port.id, port.description == markers.description(job.server)),
                pinned=bool(port.fixed_ips),
                touched=True,
            )
    job.keep(replace(record, ports=tuple(entries.values())))


def committed_record(job: Job, sighting: Sighting | None = None) -> Record:
    """The record of a running server, with its ports and what it holds as they now stand."""
    if job.found is None or not job.found.live:
        if not adopt(job, sighting):
            raise PortError(Code.SERVER_NOT_FOUND, f"Server {job.server} has no ports.")
    elif job.record.state is not State.COMMITTED:
        raise PortError(Code.SERVER_CONFLICT, f"Server {job.server} has not been committed yet.")
    else:
        debts.pay(job, everything=not job.record.is_novas)
        take_in(job, job.insist(job.network.ports_of, job.server), sighting)
    record = job.record
    placed = record.placed
    if sighting and (placed.host if placed else None) != sighting.host:
        placed = Candidate(host=sighting.host, claimed=True) if sighting.host else None
    if placed and not (record.move and record.move.target):
        placed = _as_it_stands(job, placed)
    job.keep(_freeing_lost_ports(job, replace(record, placed=placed, failure=None)))
    return job.record


def _freeing_lost_ports(job: Job, record: Record) -> Record:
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
        if move is None:
            return
        job.keep(replace(record, move=None, placed=_with_claimed_providers(job, record)))
        # Ironic binds to its node, which is not the host that Nova names.
        ours = [entry for entry in record.ports if entry.port.vnic_type != "baremetal"]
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
