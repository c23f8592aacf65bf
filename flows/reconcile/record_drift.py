"""Find what is to be done about a record of the service's. Each function is a row of the table."""

from collections.abc import Iterator, Sequence

from flows.model import State, markers
from flows.model.record import Record, entry_of
from flows.model.resources import Port, host_of
from flows.reconcile import freshness, witnesses
from flows.reconcile.facts import Facts
from flows.reconcile.findings import Drift
from flows.reconcile.freshness import ENDS_A_MOVE, NO_GUEST

SURVEY = "reconcile"
"""The kind of work of `portctl reconcile`, which compares every record, trusted or not."""
SPLIT = "its ports are bound on different hosts"


def rebuild(facts: Facts) -> Iterator[Drift]:
    """A caller prepares, binds or reschedules a server that may have a guest."""
    if asks_to_rebuild(facts):
        yield Drift()


def asks_to_rebuild(facts: Facts) -> bool:
    record, work = facts.record, facts.work
    if not (record and record.live and work.kind in NO_GUEST) or work.continuing:
        return False
    had_host = record.state is State.COMMITTED or record.was_committed or record.placed
    return bool(had_host) or not facts.trusted


def bound_boot(facts: Facts) -> Iterator[Drift]:
    """A boot was interrupted when all of its ports were bound, and its deadline has not passed."""
    if _is_bound_boot(facts):
        yield Drift()


def _is_bound_boot(facts: Facts) -> bool:
    """Only the commit was left, which is safe to do whatever has happened since."""
    record, work, ports = facts.record, facts.work, facts.ports
    return bool(
        record
        and work.interrupted
        and work.continuing
        and not work.stopped
        and (not facts.trusted or any(port.status == "ACTIVE" for port in ports))
        and (work.kind, record.held) in (("allocate", True), ("reschedule", False))
        and record.aim
        and 0 < len(ports) == len(record.ports)
        and all(port.bound and port.host == record.aim.host for port in ports)
        and not freshness.is_newer(facts)
    )


def unfinished(facts: Facts) -> Iterator[Drift]:
    """The ledger is not trusted, and an interrupted move or attach visibly never succeeded."""
    if _is_unfinished(facts):
        risky = witnesses.risky_debts(facts)
        yield Drift(obstacle=witnesses.MAY_RUN if risky else "")


def _is_unfinished(facts: Facts) -> bool:
    record, work = facts.record, facts.work
    if facts.trusted or not (record and record.state is State.COMMITTED and work.interrupted):
        return False
    if work.kind in ENDS_A_MOVE or (work.kind == "reschedule" and work.continuing):
        return False
    if freshness.only_owes(facts) or freshness.may_have_arrived(facts):
        return False
    return freshness.all_unchanged(facts) or bool(record.move and work.continuing)


def interrupted(facts: Facts) -> Iterator[Drift]:
    """The worker of any other operation has died, and its caller does not repeat the call."""
    if facts.work.interrupted and not (_is_bound_boot(facts) or _is_unfinished(facts)):
        yield Drift()


def lapsed_hold(facts: Facts) -> Iterator[Drift]:
    """A caller has not renewed its hold, although a worker was serving for all of that time."""
    if facts.work.hold_lapsed:
        yield Drift()


def debts(facts: Facts) -> Iterator[Drift]:
    """A call has left clean-up to be done, or one of its writes may still arrive late."""
    for debt in facts.record.debts if facts.record else ():
        yield Drift(subject=debt.key)


def current(facts: Facts) -> Iterator[Drift]:
    """A call needs a record that is not trusted, and Neutron and Placement show that it is true."""
    if needs_comparing(facts) and _is_true(facts):
        record, kind = freshness.record_of(facts), facts.work.kind
        stuck = record.move and record.undecided and kind not in ENDS_A_MOVE | NO_GUEST | {"follow"}
        if kind == "allocate" and record.request.nics and list(vanished(facts)):
            yield Drift(obstacle="it has no port and no allocation, so it may have been released")
        else:
            yield Drift(obstacle="its move was interrupted" if stuck else "")


def outdated(facts: Facts) -> Iterator[Drift]:
    """A call needs a record that is not trusted, and the server has changed since."""
    if needs_comparing(facts) and not _is_true(facts):
        yield Drift(obstacle=_adoption_obstacle(facts))


def needs_comparing(facts: Facts) -> bool:
    record, work = facts.record, facts.work
    if record is None or facts.trusted or work.continuing:
        return False
    return work.kind not in ("release", "abandon", "adopt", SURVEY) and not (
        record.live and work.kind == "prepare"
    )


def _is_true(facts: Facts) -> bool:
    record, kind = freshness.record_of(facts), facts.work.kind
    if kind in NO_GUEST:  # The caller says that no guest runs, so only the list of ports counts.
        return not (record.live and (freshness.is_newer(facts) or _resized(facts)))
    if freshness.no_guest_can_exist(facts):
        return True
    if _follows_caller(facts) or witnesses.risky_debts(facts):
        return False
    if not record.live:
        return True
    was_interrupted = record.undecided and not record.move  # In an attach or a reschedule.
    return (
        record.state is State.COMMITTED
        and freshness.is_current(facts)
        and not (was_interrupted or _resized(facts))
    )


def _resized(facts: Facts) -> bool:
    """Whether the server may have another size than its record says."""
    record, held = freshness.record_of(facts), facts.allocation.providers
    if record.state is not State.COMMITTED or record.move or record.size_lost:
        return False
    if record.owes or not facts.has_neutron:
        return False
    if record.placed:
        return bool(held) and record.size_in(held) != record.size_in(record.placed.allocations)
    return not freshness.all_unchanged(facts)


def _follows_caller(facts: Facts) -> bool:
    moving = freshness.record_of(facts).move
    return facts.work.kind == "follow" and bool(moving or not _has_unfinished_work(facts))


def _adoption_obstacle(facts: Facts) -> str:
    if facts.work.kind in NO_GUEST or _follows_caller(facts):
        return ""
    if witnesses.risky_debts(facts):
        return witnesses.MAY_RUN
    if freshness.record_of(facts).state is State.COMMITTED and freshness.is_current(facts):
        return ""
    if not facts.ports:
        return "it has no port, and its allocation is not where it was"
    return SPLIT if len({port.host for port in facts.ports}) > 1 else ""


def _has_unfinished_work(facts: Facts) -> bool:
    """Whether the record is right, and Neutron has yet to follow it. Adoption would undo that."""
    record = freshness.record_of(facts)
    if record.state is not State.COMMITTED:
        return False
    if record.move:
        return facts.move_holds and not freshness.is_newer(facts)
    return record.owes and freshness.is_current(facts) and not witnesses.risky_debts(facts)


def differing(facts: Facts) -> Iterator[Drift]:
    """A caller calls `adopt`. Or `portctl reconcile` finds a record that has another host or other
    ports than Neutron shows, or that is undecided.
    """
    record, work = facts.record, facts.work
    if record and work.kind == "adopt":
        waits = not work.has_sighting and _has_unfinished_work(facts)
        yield Drift(obstacle="it has unfinished work" if waits else "")
    elif record and record.live and work.kind == SURVEY and not _matches(record, _given(facts)):
        unknown = record.state is not State.COMMITTED and not _given(facts)
        advice = "Ask the server's caller whether it runs, and release it if it does not"
        yield Drift(actual=_shown(facts), obstacle=advice if unknown else "")


def _matches(record: Record, ports: Sequence[Port]) -> bool:
    return (
        record.state is State.COMMITTED
        and not record.undecided
        and {port.id for port in record.seen_ports} == {port.id for port in ports}
        and (not ports or record.host == host_of(ports))
    )


def unrecorded(facts: Facts) -> Iterator[Drift]:
    """A caller's server has ports, but no record. The caller may repeat a call that was lost."""
    request = facts.work.request
    if facts.work.kind == SURVEY and facts.record is None and _given(facts):
        yield Drift(actual=_shown(facts))
    elif request and any(port.host for port in facts.ports):
        has = {key for port in facts.ports for key in (port.id, port.network_id)}
        same = all((nic.port_id or nic.network_id) in has for nic in request.nics)
        yield Drift(obstacle="" if same else "already exists with other NICs; release it first")
    elif request and facts.allocation.consumer_type == markers.CONSUMER_TYPE and not facts.waiting:
        yield Drift(obstacle="has an allocation and no port, so it may run; release it first")


def vanished(facts: Facts) -> Iterator[Drift]:
    """A caller cannot say whether its server exists, and it has no port and no allocation."""
    record = facts.record
    has_nothing = not (facts.ports or facts.allocation.providers)
    if record and record.state is State.COMMITTED and has_nothing:
        yield Drift()


def unlisted_ports(facts: Facts) -> Iterator[Drift]:
    """A port is reserved for a caller's server, and no record lists it."""
    record = facts.record
    # A record does not list the ports that are still being created or deleted for it.
    if record and (record.debts or (record.live and record.state is not State.COMMITTED)):
        return
    for port in facts.ports:
        if port not in _given(facts) and not entry_of(record.ports if record else (), port):
            advice = f"If nobody needs it, run `openstack port delete {port.id}`"
            yield Drift(
                port=port,
                actual=f"port {port.id} was created for the server, but is not attached",
                obstacle="" if markers.is_reserved(port, facts.server) else advice,
            )


def unlisted_allocation(facts: Facts) -> Iterator[Drift]:
    """An allocation has our consumer type, and neither a record nor a port explains it."""
    held = facts.allocation
    if held.consumer_type == markers.CONSUMER_TYPE and not (facts.record or facts.ports):
        yield Drift(
            actual=facts.trees.describe(held.providers),
            obstacle="It belongs to a move, or to a server that has no port. If no guest uses it, "
            f"run `openstack resource provider allocation delete {held.consumer}`",
        )


def _given(facts: Facts) -> list[Port]:
    return [port for port in facts.ports if markers.is_given(port, facts.server)]


def _shown(facts: Facts) -> str:
    return describe("in Neutron", host_of(facts.ports), _given(facts))


def describe(state: str, host: str | None, ports: Sequence[Port]) -> str:
    ids = ", ".join(sorted(port.id for port in ports))
    return f"{state} on {host or 'no host'}, with {f'ports {ids}' if ids else 'no port'}"
