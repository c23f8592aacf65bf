"""After commit the caller and Neutron are the truth. These bring the record into line.

Nothing here writes to Neutron or Placement.
"""

from collections.abc import Sequence
from dataclasses import replace

from flows import markers
from flows.errors import Code, PortError
from flows.facts import Port
from flows.job import Job
from flows.model import NOVA, Candidate, Request, Sighting, State
from flows.record import PortRecord, Record


def ports_of_server(
    job: Job, project: str | None = None, sighting: Sighting | None = None, *, briefly: bool = False
) -> list[Port]:
    """Any project can put a server's id on a port, so only the server's own project counts."""
    ports = (job.briefly if briefly else job.insist)(job.network.ports_of, job.server)
    record = job.ledger.record
    project = (
        project
        or (sighting.project_id if sighting else None)
        or (record.request.project_id if record else _project(job, ports, sighting))
    )
    return [port for port in ports if port.project_id == project]


def _project(job: Job, ports: Sequence[Port], sighting: Sighting | None) -> str | None:
    """The project of a server that the ledger has never seen."""
    listed = [port for port in ports if sighting and port.id in sighting.ports]
    if not ports or listed:
        return next((port.project_id for port in listed), None)
    held = job.insist(job.placement.allocation, markers.consumer(job.server))
    projects = {held.project_id} if held.providers else {port.project_id for port in ports}
    if len(projects) > 1:
        raise PortError(
            Code.SERVER_CONFLICT,
            f"Ports of several projects name server {job.server}. Call follow with its project.",
        )
    return projects.pop()


def adopt_unknown(
    job: Job, sighting: Sighting | None, request: Request | None = None, *, briefly: bool = False
) -> bool:
    """Start a record for a server that has no live one, if Neutron has ports of it."""
    if job.nova_network:
        return False
    found = job.ledger.record
    leaving = _leaving(found) if found else set()
    ports = ports_of_server(job, request.project_id if request else None, sighting, briefly=briefly)
    if not (ports := [port for port in ports if port.id not in leaving]):
        return False
    _check_caller(job, ports)
    job.keep(
        Record(
            request=request or Request(server=job.server, project_id=ports[0].project_id),
            caller=job.caller,
            state=State.COMMITTED,
            caller_schedules=job.caller != NOVA,
            placed=_place(job, None, ports, sighting),
            debts=found.debts if found else (),
        )
    )
    take_in(job, ports, sighting)
    job.confirm()
    job.note("adopt", host=job.record.placed.host if job.record.placed else None)
    return True


def adopt(job: Job, sighting: Sighting | None, ports: Sequence[Port]) -> None:
    """Make the record that of a committed server with these ports. Each port keeps its owner."""
    record = job.record
    # Any other debt would undo what has happened since.
    deletions = [
        debt
        for debt in record.debts
        if debt.port and debt.port.owned and not record.entry(debt.key)
    ]
    job.keep(replace(record, debts=tuple(deletions)))
    if not record.live:
        adopt_unknown(job, sighting)
        job.confirm()
        return
    placed = _place(job, record.aim or record.placed, ports, sighting)
    job.keep(
        replace(
            job.record,
            state=State.COMMITTED,
            placed=placed,
            move=record.move if record.is_novas else None,
            failure=None,
        ).owing(job.pace.now(), _never_given(job, record, ports))
    )
    take_in(job, ports, sighting)
    job.confirm()
    job.note("adopt", host=placed.host if placed else None)


def _never_given(job: Job, record: Record, ports: Sequence[Port]) -> tuple[PortRecord, ...]:
    """The ports that we made and that the server has gone on without."""
    spare = [each for each in record.ports if each.owned and not any(map(each.describes, ports))]
    found = job.insist(job.network.ports, [each.port.id for each in spare if each.seen])
    marker = markers.description(job.server)
    return tuple(
        each
        for each in spare
        if not each.seen or (each.port.id in found and found[each.port.id].description == marker)
    )


def _place(
    job: Job, known: Candidate | None, ports: Sequence[Port], sighting: Sighting | None
) -> Candidate | None:
    if sighting:
        host = sighting.host
    elif ports:
        host = next((port.host for port in ports if port.host), None)
    else:
        return known
    if host is None:
        return None
    place = known if known and known.host == host else Candidate(host=host, claimed=True)
    if job.caller == NOVA:
        return place
    held = job.insist(job.placement.allocation, markers.consumer(job.server))
    ours = held.consumer_type == markers.CONSUMER_TYPE
    return replace(place, allocations=held.providers, claimed=place.claimed and not ours)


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
    record, said = job.record, sighting.ports if sighting else {}
    leaving = _leaving(record)

    def updated(entry: PortRecord, port: Port) -> PortRecord:
        if entry.guessed and port.id in said:
            entry = replace(entry, owned=said[port.id], guessed=False)
        return replace(entry, seen=port, touched=True)

    entries, new = [], list(ports)
    for entry in record.ports:
        if port := next(filter(entry.describes, new), None):
            entries.append(updated(entry, port))
            new.remove(port)
        elif not forget_others:
            entries.append(entry)
    order = {port_id: index for index, port_id in enumerate(said)}
    for port in sorted(new, key=lambda port: order.get(port.id, len(order))):
        if port.id not in leaving:
            entry = PortRecord(
                network_id=port.network_id,
                mac_address=port.mac_address,
                owned=port.description == markers.description(job.server),
                guessed=True,
                pinned=bool(port.fixed_ips),
            )
            entries.append(updated(entry, port))
    job.keep(replace(record, ports=tuple(entries)))
