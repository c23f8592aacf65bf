"""Update a committed server's record from its caller and from Neutron, which are the truth.

Nothing here writes to Neutron or Placement.
"""

from collections.abc import Sequence
from dataclasses import replace

from flows.checks import records
from flows.model import Candidate, Request, Sighting, markers
from flows.model.errors import Code, PortError
from flows.model.record import Debt, PortRecord, Record, best_fit, entry_of
from flows.model.resources import Port, host_of
from flows.model.states import Event, after
from flows.runtime.context import Run


def ports_of_server(
    run: Run,
    project: str | None = None,
    sighting: Sighting | None = None,
    *,
    briefly: bool = False,
    reserved: bool = False,
) -> list[Port]:
    """Return the server's ports. Those that are only reserved for it are left out by default.

    Any project can put the server's id on a port, so only ports of the server's own project count.
    """
    ports = (run.retry.a_few_times if briefly else run.retry.until_deadline)(
        run.network.ports_of, run.server
    )
    record = run.unit.current
    project = (
        project
        or (sighting.project_id if sighting else None)
        or (record.request.project_id if record else _find_project(run, ports, sighting))
    )
    said = sighting.ports if sighting else {}
    entries = [*record.ports, *record.owed_ports] if record else []

    def is_servers(port: Port) -> bool:
        entry = entry_of(entries, port)
        is_users = not (entry.owned if entry else said.get(port.id, True))
        if not (reserved or is_users or markers.is_given(port, run.server)):
            return False
        if entry or markers.belongs_to(port, run.caller):
            return True
        # `start_record` refuses another service's ports, unless Nova says that they are its own.
        return port.id in said if run.in_nova else record is None

    return [port for port in ports if port.project_id == project and is_servers(port)]


def _find_project(run: Run, ports: Sequence[Port], sighting: Sighting | None) -> str | None:
    """The project of a server that the ledger has never seen."""
    listed = [port for port in ports if sighting and port.id in sighting.ports]
    if not ports or listed:
        return next((port.project_id for port in listed), None)
    held = run.retry.until_deadline(run.placement.allocation, markers.consumer(run.server))
    projects = {held.project_id} if held.providers else {port.project_id for port in ports}
    if len(projects) > 1:
        raise PortError(
            Code.SERVER_CONFLICT,
            f"Ports of several projects have the device_id {run.server}. "
            "Call `follow` with the server's project.",
        )
    return projects.pop()


def unlisted_ports(
    run: Run, sighting: Sighting | None, request: Request | None = None, **how: bool
) -> list[Port]:
    """The ports of a server that has no live record, except those that wait for clean-up."""
    if run.nova_network:
        return []
    leaving = _ports_awaiting_cleanup(run.record) if run.unit.current else set()
    ports = ports_of_server(run, request.project_id if request else None, sighting, **how)
    return [port for port in ports if port.id not in leaving]


def adopt_unknown(run: Run, sighting: Sighting | None, **how: bool) -> bool:
    """Start a record for a server that has no live one, if Neutron has ports of it."""
    if ports := unlisted_ports(run, sighting, None, **how):
        start_record(run, ports, sighting)
    return bool(ports)


def start_record(
    run: Run, ports: Sequence[Port], sighting: Sighting | None, request: Request | None = None
) -> None:
    found = run.unit.current
    _check_caller(run, ports)
    run.unit.store_later(
        after(
            Event.ADOPT,
            Record(
                request=request or Request(server=run.server, project_id=ports[0].project_id),
                caller=run.caller,
            ),
            caller_schedules=not run.in_nova,
            placed=_current_host(run, None, ports, sighting),
            debts=found.debts if found else (),
        )
    )
    take_in(run, ports, sighting)
    run.unit.store_later(replace(run.record, size_lost=not (run.in_nova or run.record.placed)))
    run.unit.confirm()
    run.unit.note("adopt", host=run.record.host)


def adopt(run: Run, sighting: Sighting | None, ports: Sequence[Port]) -> None:
    """Record the server as committed, with these ports. Each port keeps its owner."""
    before = run.record
    try:
        _adopt(run, sighting, ports)
    except PortError:
        run.unit.amend(before)  # A read has failed, so its debts still stand.
        raise


def _adopt(run: Run, sighting: Sighting | None, ports: Sequence[Port]) -> None:
    record = _with_created(run, ports)
    # Keep only the debts that delete ports. Any other debt would undo later changes.
    deletions = [each for debt in record.debts if (each := _only_deleting(record, debt))]
    run.unit.store_later(replace(record, debts=tuple(deletions)))
    if not record.live:
        adopt_unknown(run, sighting)
        run.unit.confirm()
        return
    placed = _current_host(run, record.aim or record.placed, ports, sighting)
    known = any(entry.describes(port) for entry in record.ports for port in ports)
    if placed and ports and not known:
        # This may be a new server with the same id, so take its size from its allocation.
        unsized = replace(record, request=replace(record.request, resources={}), placed=placed)
        request = replace(record.request, resources=replace(unsized, ports=()).guests_resources)
        by_caller = record.caller_schedules or (placed.claimed and bool(placed.allocations))
        run.unit.store_later(replace(run.record, request=request, caller_schedules=by_caller))
    elif not run.unit.trusts_record:
        run.unit.store_later(_with_size(run.record, placed, ports))
    adopted = after(Event.ADOPT, run.record, placed=placed, move=None, failure=None)
    run.unit.store_later(adopted.owing(run.system.now(), _never_given(run, record, ports)))
    take_in(run, ports, sighting)
    run.unit.confirm()
    run.unit.note("adopt", host=placed.host if placed else None)


def _with_size(record: Record, placed: Candidate | None, ports: Sequence[Port]) -> Record:
    """The ledger may have missed a resize. Only an allocation shows the server's present size."""
    if placed is None:
        same = ports and not record.placed and all(map(record.has_unchanged, ports))
        return replace(record, size_lost=record.size_lost or not same)
    size = record.size_in(placed.allocations)
    if not size or (record.placed and size == record.size_in(record.placed.allocations)):
        return record
    return replace(record, request=replace(record.request, resources=size), size_lost=False)


def _only_deleting(record: Record, debt: Debt) -> Debt | None:
    if not (debt.port and debt.port.owned):
        return None
    if not record.entry(debt.key):
        return debt
    # The port stays, but the watch must still find a late twin of it.
    twin = PortRecord(network_id=debt.port.network_id, owned=True, slot=f"twin/{debt.key}")
    return replace(debt, port=twin) if debt.watch_until else None


def _with_created(run: Run, ports: Sequence[Port]) -> Record:
    """The record, with the ports that its entries have become if it has lost their ids."""
    record = run.record
    for port in ports:
        known = entry_of([*record.ports, *record.owed_ports], port)
        unseen = (entry for entry in record.ports if entry.slot and not entry.seen)
        if markers.made_for(port, run.server) and not known and (entry := best_fit(unseen, port)):
            pinned = bool(port.fixed_ips)
            record = record.with_ports(replace(entry, seen=port, guessed=True, pinned=pinned))
    return record


def _never_given(run: Run, record: Record, ports: Sequence[Port]) -> tuple[PortRecord, ...]:
    """The ports that we created but that the server was built without."""
    spare = [each for each in record.ports if each.owned and not any(map(each.describes, ports))]
    found = run.retry.until_deadline(
        run.network.ports, [each.port.id for each in spare if each.seen]
    )
    return tuple(
        each
        for each in spare
        if not each.seen
        or (each.port.id in found and each.is_reserved(found[each.port.id], run.server))
    )


def _current_host(
    run: Run, known: Candidate | None, ports: Sequence[Port], sighting: Sighting | None
) -> Candidate | None:
    if sighting:
        host = sighting.host
    elif ports:
        host = host_of(ports)
    else:
        return known
    if host is None:
        return None
    place = known if known and known.host == host else Candidate(host=host, claimed=True)
    if run.in_nova:
        return place
    held = run.retry.until_deadline(run.placement.allocation, markers.consumer(run.server))
    ours = held.consumer_type == markers.CONSUMER_TYPE
    claimed = (place.claimed or bool(held.providers)) and not ours
    return replace(place, allocations=held.providers, claimed=claimed)


def _ports_awaiting_cleanup(record: Record) -> set[str]:
    """Ports that still name the server only because their clean-up is owed."""
    owed = (debt.port.seen for debt in record.debts if debt.port and not debt.paid)
    return {port.id for port in owed if port} - {port.id for port in record.seen_ports}


def _check_caller(run: Run, ports: Sequence[Port]) -> None:
    if not (run.in_nova or all(markers.belongs_to(port, run.caller) for port in ports)):
        raise PortError(Code.WRONG_CALLER, f"Server {run.server} belongs to another service.")
    records.refuse_novas(run, run.server)


def take_in(
    run: Run, ports: Sequence[Port], sighting: Sighting | None, *, forget_others: bool = True
) -> None:
    """List these ports in the record. A new one is the user's unless the caller says otherwise."""
    record, said = _with_created(run, ports), sighting.ports if sighting else {}
    leaving = _ports_awaiting_cleanup(record)

    def updated(entry: PortRecord, port: Port) -> PortRecord:
        if entry.guessed and port.id in said:
            entry = replace(entry, owned=said[port.id], guessed=False)
        # No write of this run's has given the port its new addresses.
        new = set(port.fixed_ips) - set(entry.seen.fixed_ips if entry.seen else ())
        return replace(entry, seen=port, touched=True, pinned=entry.pinned or bool(new))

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
                owned=markers.made_for(port, run.server),
                guessed=True,
                pinned=bool(port.fixed_ips),
            )
            entries.append(updated(entry, port))
    run.unit.store_later(replace(record, ports=tuple(entries)))
