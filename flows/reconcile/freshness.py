"""How a record of the service's compares with what Neutron and Placement show. No I/O."""

from flows.model import Stage, State
from flows.model.errors import Code
from flows.model.record import Debt, Record, entry_of
from flows.model.resources import Port
from flows.reconcile.facts import Facts

# What the kind of a call says about the server's guest.
ENDS = frozenset({"release", "abandon", "detach"})
ENDS_A_MOVE = frozenset({"finish_move", "abort_move"})
NO_GUEST = frozenset({"prepare", "bind", "reschedule"})


def record_of(facts: Facts) -> Record:
    assert facts.record
    return facts.record


def has_lapsed(record: Record) -> bool:
    return bool(record.failure and record.failure.code == Code.HOLD_EXPIRED)


def ended_by_caller(record: Record) -> bool:
    return not (record.live or has_lapsed(record))


def no_guest_can_exist(facts: Facts) -> bool:
    """A guest starts only when all of its ports are bound."""
    record = record_of(facts)
    if not facts.has_neutron:
        return not (record.live and record.placed)
    if record.state is State.COMMITTED:
        return False
    never_given = any(
        entry.is_reserved(port, facts.server)
        or (not port.device_id and port.revision == entry.port.revision)
        for port in facts.waiting
        if (entry := entry_of(record.ports, port))
    )
    if never_given and not is_newer(facts):
        return True
    return not facts.ports and not (record.live and facts.allocation.providers)


def is_newer(facts: Facts) -> bool:
    """Whether Neutron shows something that no write under this record can have caused."""
    record = record_of(facts)
    hosts = {each.host for each in (record.placed, record.aim) if each}
    if record.state is not State.COMMITTED or record.move:
        hosts |= {"", *(record.move or record).failed_hosts}

    def is_explained(port: Port) -> bool:
        if entry_of(record.owed_ports, port) or record.has_unchanged(port):
            return True
        left_to_compute = not port.host and (record.stage is not Stage.BIND or port.needs_pci)
        return bool(entry_of(record.ports, port)) and (
            left_to_compute or port.host in (hosts or {""})
        )

    return not all(map(is_explained, facts.ports))


def all_unchanged(facts: Facts) -> bool:
    return bool(facts.ports) and all(map(record_of(facts).has_unchanged, facts.ports))


def only_owes(facts: Facts) -> bool:
    """Whether the interrupted operation had only its debts left to pay."""
    record, work = record_of(facts), facts.work
    closed = work.kind in {"move", *ENDS, *ENDS_A_MOVE} and record.move is None
    return work.continuing and bool(record.failure or closed)


def out_of_place(facts: Facts) -> list[Port]:
    """The ports that the work could take from a guest, if one used them where they are now."""
    record, work = record_of(facts), facts.work
    if record.state is not State.COMMITTED or (work.interrupted and work.kind in NO_GUEST):
        return list(facts.ports)
    stays = record.move and record.move.bound and work.kind != "abort_move"
    hosts = {each.host for each in (record.placed, record.aim if stays else None) if each}
    if work.kind == "finish_move" and record.move and record.active:
        hosts = {record.active.host}
    new = record.added_by(work.id) if work.interrupted and work.kind == "attach" else []

    def is_in_place(port: Port) -> bool:
        # In a live migration the port stays ACTIVE on its source, until we activate the target.
        ready = (each for each in facts.inactive.get(port.id, ()) if each.vif_type != "unbound")
        return port.host in hosts or any(each.host in hosts for each in ready)

    listed = [port for port in facts.ports if not _is_leaving(record, port)]
    return [port for port in listed if entry_of(new, port) or not is_in_place(port)]


def _is_leaving(record: Record, port: Port) -> bool:
    return bool(entry_of(record.owed_ports, port) and not entry_of(record.ports, port))


def holds_target(facts: Facts) -> bool:
    """False if the server's claim is not on the target of its move, as when it has come back."""
    aim = record_of(facts).aim
    wanted = aim.allocations if aim else {}
    return not (wanted and facts.allocation.providers.keys().isdisjoint(wanted))


def may_have_arrived(facts: Facts) -> bool:
    """Whether a move had all that it needs on its target, so that it may have been finished."""
    move = record_of(facts).move
    if not (move and move.target and holds_target(facts)):
        return False
    return all(
        move.target.host in (port.host, *(each.host for each in facts.inactive.get(port.id, ())))
        for port in facts.ports
    )


def move_went_on(facts: Facts) -> bool:
    """Whether a move may have given up the target that its record has, or has claimed a new one."""
    record = record_of(facts)
    if not record.move or record.move.bound:
        return False
    if record.move.target:
        return not facts.move_holds
    return facts.move_holds and not any(record.move.id in debt.consumers for debt in record.debts)


def is_current(facts: Facts) -> bool:
    """Whether a live server is still where its record says."""
    record, ports, held = record_of(facts), facts.ports, facts.allocation.providers
    if not facts.has_neutron:
        return True
    if is_newer(facts):
        return False
    # A claim on a move's target alone, with nothing left for its source, shows that it has ended.
    recorded = (record.placed and record.placed.allocations) or record.claims[record.consumer]
    if not held.keys().isdisjoint(recorded) or facts.move_holds:
        return True
    if not ports:
        return not (held or recorded or record.ports)
    if held and recorded:  # Its claim is on another host, and may be a later move's.
        return False
    return all(_is_in_step(facts, port) for port in ports if entry_of(record.ports, port))


def _is_in_step(facts: Facts, port: Port) -> bool:
    """Whether the port is unchanged, or is where the record wants it and only there."""
    record = record_of(facts)
    if port.host != (record.active.host if record.active else ""):
        return record.has_unchanged(port)
    watched = any(debt.port and debt.port.describes(port) and debt.paid for debt in record.debts)
    standby = record.standby.host if record.standby else None
    return not watched or all(each.host == standby for each in facts.inactive.get(port.id, ()))


def may_need_another_claim(facts: Facts) -> bool:
    """Whether the server has lost a port or has another size, though it is on the same host."""
    record, held = record_of(facts), facts.allocation.providers
    if {port.id for port in record.seen_ports} - {port.id for port in facts.ports}:
        return True
    recorded = record.claims[record.consumer]
    same_host = not held.keys().isdisjoint(recorded)
    return same_host and record.size_in(held) != record.size_in(recorded)


def may_be_reused(facts: Facts, debt: Debt, port: Port | None) -> bool:
    """Whether what the server gave up may be in use again. A new server may have its id."""
    record, held = record_of(facts), facts.allocation.providers
    if debt.port and port:
        # No later operation takes back the decision to delete a port.
        if debt.port.owned or record.has_unchanged(port):
            return False
        # A new server would have claimed resources, as the old one did.
        same = record.request.resources and port.host == debt.port.port.host
        return bool(record.live or held or not same)
    # A new server's claim looks like the old one's. But its boot would have freed the old ports.
    unpaid = [each.port for each in record.debts if each.port and not (each.paid or each.blocked)]
    left = [
        port
        for port in facts.ports
        if (entry := entry_of(unpaid, port)) and (entry.owned or record.has_unchanged(port))
    ]
    return bool(held) and (debt.paid or not left or is_newer(facts))
