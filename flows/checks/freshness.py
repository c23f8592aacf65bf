"""Whether a record that may be out of date still fits what Neutron and Placement show.

`ports` are always the ports in Neutron that name the record's server.
"""

from collections.abc import Iterable, Sequence

from flows.model import Stage, State, markers
from flows.model.record import Debt, PortRecord, Record
from flows.model.resources import Port
from flows.runtime.context import Run


def providers(run: Run, consumer: str) -> set[str]:
    return set(run.retry.a_few_times(run.placement.allocation, consumer).providers)


def no_guest_can_exist(run: Run, ports: Sequence[Port]) -> bool:
    record = run.record
    if run.nova_network:
        return not (record.live and record.placed)
    if record.state is State.COMMITTED:
        return False
    if not is_newer(record, ports) and _has_a_port_never_given(run):
        return True
    return not ports and not (record.live and providers(run, record.consumer))


def _has_a_port_never_given(run: Run) -> bool:
    """A guest starts only when all of its ports are bound, and one is still as it was before."""
    entries = [
        each
        for each in run.record.ports
        if each.seen and not markers.is_given(each.seen, run.server)
    ]
    found = run.retry.a_few_times(run.network.ports, [entry.port.id for entry in entries])
    return any(
        entry.is_reserved(port, run.server)
        or (not port.device_id and port.revision == entry.port.revision)
        for entry in entries
        if (port := found.get(entry.port.id))
    )


def is_newer(record: Record, ports: Sequence[Port]) -> bool:
    """Whether Neutron shows something that no write under this record can have caused."""
    hosts = {each.host for each in (record.placed, record.aim) if each}
    if record.state is not State.COMMITTED or record.move:
        hosts |= {"", *(record.move or record).failed_hosts}

    def is_explained(port: Port) -> bool:
        if entry_of(record.owed_ports, port) or is_unchanged(record, port):
            return True
        left_to_compute = not port.host and (record.stage is not Stage.BIND or port.needs_pci)
        return bool(entry_of(record.ports, port)) and (
            left_to_compute or port.host in (hosts or {""})
        )

    return not all(map(is_explained, ports))


def entry_of(entries: Iterable[PortRecord], port: Port) -> PortRecord | None:
    return next((entry for entry in entries if entry.describes(port)), None)


def is_unchanged(record: Record, port: Port) -> bool:
    entry = entry_of([*record.ports, *record.owed_ports], port)
    return bool(
        entry
        and entry.seen
        and (entry.seen.device_id, entry.seen.host) == (port.device_id, port.host)
        and port.revision < entry.seen.revision + 2  # To leave and come back takes two writes.
    )


def move_is_unfinished(run: Run) -> bool:
    """A move's own consumer holds the source's resources, until its clean-up is done."""
    record = run.record
    moves = {consumer for debt in record.debts if not debt.paid for consumer in debt.consumers}
    moves = (moves | {record.move.id} if record.move else moves) - {record.consumer}
    return any(providers(run, consumer) for consumer in sorted(moves))


def holds_target(run: Run) -> bool:
    """False if the server's claim has left the target of its move, as when it has come back."""
    aim = run.record.aim
    wanted = aim.allocations if aim else {}
    return not (wanted and providers(run, run.record.consumer).isdisjoint(wanted))


def is_current(run: Run, ports: Sequence[Port]) -> bool:
    """Whether a live server is still where its record says. Placement is the better witness."""
    record = run.record
    if run.nova_network:
        return True
    if is_newer(record, ports):
        return False
    # A claim on a move's target alone, with nothing left for its source, shows that it has ended.
    recorded = (record.placed and record.placed.allocations) or record.claims[record.consumer]
    held = providers(run, record.consumer)
    if not held.isdisjoint(recorded) or move_is_unfinished(run):
        return True
    if not ports:
        return not (held or recorded)
    kept = [port for port in ports if entry_of(record.ports, port)]
    if held and recorded:  # Its claim is on another host, and may be a later move's.
        return False
    return all(_is_in_step(run, port) for port in kept)


def _is_in_step(run: Run, port: Port) -> bool:
    """Whether the port is unchanged, or is where the record wants it and only there."""
    record = run.record
    if port.host != (record.active.host if record.active else ""):
        return is_unchanged(record, port)
    owes = any(debt.port and debt.port.describes(port) and debt.paid for debt in record.debts)
    bindings = run.retry.a_few_times(run.network.bindings, port.id) if owes else []
    standby = record.standby.host if record.standby else None
    return all(each.active or each.host == standby for each in bindings)


def risky_debts(run: Run, ports: Sequence[Port]) -> list[Debt]:
    """The debts whose payment could harm a guest that is newer than the record."""
    record = run.record
    if not record.debts:
        return []
    if not record.live:
        return _risky_after_release(run, ports)
    if no_guest_can_exist(run, ports):
        return []
    # A debt would be paid towards the target that the move was trying, which may have failed.
    trying = record.move and record.move.target and not record.move.bound
    current = is_current(run, ports) and (not trying or move_is_unfinished(run))

    def risky(debt: Debt) -> bool:
        if debt.port is None:
            return not current
        port = next(filter(debt.port.describes, ports), None)
        if port and record.entry(debt.key):
            return not current
        # No later operation takes back the decision to delete a port.
        return bool(port and not debt.port.owned and not is_unchanged(record, port))

    return list(filter(risky, record.debts))


def _risky_after_release(run: Run, ports: Sequence[Port]) -> list[Debt]:
    """The caller may have given the id to a new server since."""
    record = run.record
    held = bool(providers(run, record.consumer))

    def came_back(entry: PortRecord) -> bool:
        port = next(filter(entry.describes, ports), None)
        if port is None or entry.owned or is_unchanged(record, port):
            return False
        # A new server would have claimed resources, as the old one did.
        return held or not record.request.resources or port.host != entry.port.host

    reused = is_newer(record, ports) or any(map(came_back, record.owed_ports))
    return [
        debt
        for debt in record.debts
        # A watch cannot tell a late write from the claim of a new server that has no port.
        if (came_back(debt.port) if debt.port else held and (reused or debt.paid))
    ]


def has_unfinished_work(run: Run, ports: Sequence[Port]) -> bool:
    """Whether the record is right, and Neutron has yet to follow it. Adoption would undo that."""
    record = run.record
    if record.state is not State.COMMITTED:
        return False
    if record.move:
        return not is_newer(record, ports) and move_is_unfinished(run)
    owes = any(not debt.paid for debt in record.debts)
    return owes and is_current(run, ports) and not risky_debts(run, ports)
