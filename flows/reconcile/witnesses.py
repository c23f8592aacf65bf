"""Whether an action may be taken: two witnesses must agree, and none may object.

The witnesses are the caller's own record, Neutron and Placement. Any of them can be empty or
behind. A port that is ACTIVE objects. A timer and a missing row say nothing. The ledger can repeat
what a caller of the service has said, while it is known to have lost no commit. That it has no
commit of a bound server says nothing.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum, auto

from flows.model import State
from flows.model.guarantees import only_for_ports
from flows.model.record import Debt, Record
from flows.model.resources import Port
from flows.reconcile import freshness
from flows.reconcile.facts import Facts, Life
from flows.reconcile.findings import Drift

MAY_RUN = "the service was down or the ledger was restored, and a guest may use its ports"
UNCOMMITTED = (
    "it has a host and was not committed, and only its caller knows whether it has a guest"
)
NEWER = "Neutron has ports or bindings of it that the ledger does not know"
LOOK = "Look for the guest on the hosts, for example with `virsh list --all`"
NOVA, NEUTRON, PLACEMENT = "Nova's record", "Neutron", "Placement"


class Stance(Enum):
    AGREES = auto()
    SILENT = auto()
    DIFFERS = auto()  # It is the one that the action would correct.
    OBJECTS = auto()


AGREES, SILENT, DIFFERS, OBJECTS = Stance


@dataclass(frozen=True, kw_only=True)
class Proof:
    caller: Stance = SILENT
    neutron: Stance = SILENT
    placement: Stance = SILENT
    needed: int = 2
    doubt: str = ""  # What to say if the proof does not hold.

    @property
    def objected(self) -> bool:
        return OBJECTS in (self.caller, self.neutron, self.placement)

    @property
    def holds(self) -> bool:
        agreeing = (self.caller, self.neutron, self.placement).count(AGREES)
        return agreeing >= self.needed and not self.objected


SURE = Proof(needed=0)
AGREED = Proof(caller=AGREES, neutron=AGREES)


def _agrees_if(condition: object) -> Stance:
    return AGREES if condition else SILENT


def _active(ports: Iterable[Port]) -> Proof | None:
    """Neutron's objection, if one of these ports is ACTIVE."""
    for port in ports:
        if port.status == "ACTIVE":
            doubt = f"port {port.id} is ACTIVE, so a guest may use it"
            return Proof(neutron=OBJECTS, doubt=doubt)
    return None


def none(facts: Facts, drift: Drift) -> Proof:
    """None. Nothing is taken from a guest."""
    return SURE


def operator(facts: Facts, drift: Drift) -> Proof:
    """Neutron has no port of it, and an operator has checked."""
    return Proof(neutron=AGREES, needed=1)


# Nova's servers


def no_guest(facts: Facts, drift: Drift) -> Proof:
    """A deleted row alone. Or Nova's row shows that the server never ran, and no port is ACTIVE or
    much newer than that row. If the row of a boot is old, a port must also be unbound.
    If there is no row, a port must still be bound, and Placement must hold nothing.
    """
    life, held = facts.word.life, facts.allocation.providers
    if life is Life.DELETED:
        return SURE
    said = "it has no row for the server" if life is Life.UNKNOWN else "it says that no guest ran"
    if objection := _active(facts.ports):
        doubt = f"{NOVA} looks wrong: {said}, but {objection.doubt}. {LOOK}"
        return Proof(neutron=OBJECTS, doubt=doubt)
    if port := facts.word.outdated_by:
        doubt = f"{NOVA} looks wrong: {said}, but port {port} has changed long after that. {LOOK}"
        return Proof(neutron=OBJECTS, doubt=doubt)
    if facts.word.old and facts.ports and all(port.bound for port in facts.ports):
        doubt = f"{NOVA} may be from a backup, and a stopped guest has bound ports too. {LOOK}"
        return Proof(caller=AGREES, doubt=doubt)
    if life is Life.ABANDONED and not (facts.ports or facts.word.overruled):
        doubt = f"It has an allocation, and no port that could show a guest. {LOOK}"
        return Proof(caller=AGREES, placement=_agrees_if(not held), doubt=doubt)
    if life is not Life.UNKNOWN:
        return AGREED
    # A server that is shelved has unbound ports and no allocation, too.
    return Proof(
        neutron=_agrees_if(any(port.host for port in facts.ports)),
        placement=_agrees_if(not held),
        doubt=f"Nova has no row for the server, not even a deleted one. {LOOK}",
    )


def unused_port(facts: Facts, drift: Drift) -> Proof:
    """Nova, and Neutron: the port is not ACTIVE."""
    assert isinstance(drift.port, Port)
    if objection := _active([drift.port]):
        doubt = f"{NOVA} looks wrong: it lacks this NIC, but {objection.doubt}. Check in the guest"
        return Proof(neutron=OBJECTS, doubt=doubt)
    return AGREED


def unused_guarantee(facts: Facts, drift: Drift) -> Proof:
    """Neutron has no such port, and Nova no longer lists it."""
    if facts.macs_without_port:
        doubt = "Nova still lists a NIC that may use these resources. See its MISSING_PORT"
        return Proof(caller=OBJECTS, doubt=doubt)
    return _whereabouts(facts, PLACEMENT, needed=1)


def host_of_ports(facts: Facts, drift: Drift) -> Proof:
    """Nova and one more name the same host. No port is ACTIVE on another host."""
    assert isinstance(drift.port, Port)
    takes_nothing = drift.port.host in ("", facts.word.host) and not drift.subject
    return _whereabouts(facts, NEUTRON, needed=1 if takes_nothing else 2)


def new_address(facts: Facts, drift: Drift) -> Proof:
    """Nova and one more name the same host, and the port is not ACTIVE."""
    assert isinstance(drift.port, Port)
    proof = _whereabouts(facts, NEUTRON, needed=2)
    return proof if proof.objected else _active([drift.port]) or proof


def host_of_allocation(facts: Facts, drift: Drift) -> Proof:
    """Nova and Neutron name the same host, or both name none."""
    return _whereabouts(facts, PLACEMENT, needed=2)


def host_to_claim(facts: Facts, drift: Drift) -> Proof:
    """Nova, if neither of the others names another host. Or every port is only on Nova's host."""
    return (host_of_allocation if facts.bound_only_at_home else undisputed)(facts, drift)


def undisputed(facts: Facts, drift: Drift) -> Proof:
    """Nova, if neither of the others names another host."""
    return _whereabouts(facts, "", needed=1)


def _whereabouts(facts: Facts, accused: str, *, needed: int) -> Proof:
    """Whether the guest is where Nova says. `accused` is the witness that would be corrected."""
    word = facts.word
    bound = {port.host for port in facts.nics if port.host}
    nodes = {
        facts.trees.nodes.get(provider, "")
        for provider, held in facts.allocation.providers.items()
        if not only_for_ports(held)
    } - {"", *(word.evacuated_from - {word.node})}
    neutron = _stance(bound, word.host, accused == NEUTRON) if facts.nics else SILENT
    placement = _stance(nodes, word.node if word.host else "", accused == PLACEMENT)
    shown = f"its ports are bound on {_listed(bound)}" if facts.nics else "it has no port"
    for port in facts.nics:
        if port.status == "ACTIVE" and port.host not in ("", word.host):
            neutron, shown = OBJECTS, f"port {port.id} is ACTIVE on {port.host}"
    story = (
        f"Nova has the server on {word.host or 'no host'}, Placement has it on {_listed(nodes)}, "
        f"and {shown}. {LOOK}"
    )
    if {neutron, placement} <= {DIFFERS, OBJECTS}:
        verdict = f"{NOVA} looks wrong"
    elif {neutron, placement} == {AGREES, OBJECTS}:
        verdict = f"{NEUTRON if neutron is OBJECTS else PLACEMENT} looks wrong"
    elif OBJECTS in (neutron, placement):
        verdict = f"Either {NOVA} or {NEUTRON if neutron is OBJECTS else PLACEMENT} is wrong"
    else:
        verdict = f"Nothing confirms {NOVA}"
    doubt = f"{verdict}. {story}"
    return Proof(caller=AGREES, neutron=neutron, placement=placement, needed=needed, doubt=doubt)


def _stance(named: set[str], own: str, accused: bool) -> Stance:
    if named == {own} - {""}:
        return AGREES
    if not named or own in named:
        return SILENT
    return DIFFERS if accused else OBJECTS


def _listed(hosts: Collection[str]) -> str:
    return " and ".join(sorted(hosts)) or "no host"


# The service's servers


def _newer(facts: Facts) -> Proof | None:
    """Neutron's objection, if it shows that the record is behind."""
    return Proof(neutron=OBJECTS, doubt=NEWER) if freshness.is_newer(facts) else None


def _unproven(facts: Facts) -> Proof:
    return Proof(doubt=NEWER if freshness.is_newer(facts) else MAY_RUN)


def idle(facts: Facts, drift: Drift) -> Proof:
    """The call itself, and Neutron: no port is ACTIVE."""
    return _active(facts.ports) or AGREED


def never_committed(facts: Facts, drift: Drift) -> Proof:
    """No port is ACTIVE. Also, a port was never given to the server, or it has no port and no
    allocation. Or the ledger is trusted, and neither it nor Neutron has a host for the server.
    """
    record = freshness.record_of(facts)
    if record.state is State.COMMITTED:  # A move that has no target holds nothing.
        return SURE
    if objection := _active(facts.ports):
        return objection
    if freshness.no_guest_can_exist(facts):
        return SURE
    caller = _agrees_if(facts.trusted and not record.placed)
    doubt = UNCOMMITTED if facts.trusted else MAY_RUN
    return _newer(facts) or Proof(caller=caller, neutron=AGREES, doubt=doubt)


def unchanged(facts: Facts, drift: Drift) -> Proof:
    """Neutron and Placement both have the server where its record says."""
    if objection := _active(freshness.out_of_place(facts)) or _newer(facts):
        return objection
    return Proof(neutron=AGREES, placement=_agrees_if(freshness.is_current(facts)), doubt=MAY_RUN)


def unanswered(facts: Facts, drift: Drift) -> Proof:
    """The ledger is trusted, so the caller has heard no outcome, and no port is ACTIVE out of
    place. Or Neutron and Placement show that nothing has followed the operation. To revert a
    boot needs the same as to end its hold.
    """
    record, work = facts.record, facts.work
    if record is None:
        return SURE if facts.trusted or not facts.ports else Proof(doubt=NEWER)
    if facts.trusted:
        if not record.live or work.kind in freshness.ENDS or freshness.only_owes(facts):
            return SURE
        if work.stopped and record.state is not State.COMMITTED:
            return never_committed(facts, drift)
        return _active(freshness.out_of_place(facts)) or AGREED
    if record.live and record.state is not State.COMMITTED:
        return never_committed(facts, drift)
    if risky_debts(facts):
        return _unproven(facts)
    if freshness.only_owes(facts) or not (record.live or facts.ports):
        return SURE
    if work.kind == "reschedule" and work.continuing and freshness.all_unchanged(facts):
        return idle(facts, drift)  # However it had ended, it would have written to the ports.
    ends_move = work.kind == "finish_move" and freshness.holds_target(facts)
    if record.live and (ends_move or work.kind == "abort_move"):
        return unchanged(facts, drift)
    return _unproven(facts)


def owed(facts: Facts, drift: Drift) -> Proof:
    """The caller's own release or detach alone, if the ledger is trusted. For any other debt, no
    port is ACTIVE out of place. If the ledger is not trusted, Neutron and Placement must also
    show that the server has not changed since.
    """
    record = freshness.record_of(facts)
    return _owed(facts, record, next(each for each in record.debts if each.key == drift.subject))


def risky_debts(facts: Facts) -> list[Debt]:
    record = freshness.record_of(facts)
    return [debt for debt in record.debts if not _owed(facts, record, debt).holds]


def _owed(facts: Facts, record: Record, debt: Debt) -> Proof:
    port = next(filter(debt.port.describes, facts.ports), None) if debt.port else None
    leaves = not record.live or bool(debt.port and not record.entry(debt.key))
    if (facts.trusted and leaves and not freshness.has_lapsed(record)) or (debt.port and not port):
        return SURE
    if objection := _active([port] if port and leaves else freshness.out_of_place(facts)):
        return objection
    if facts.trusted:
        return AGREED
    if debt.host:  # nova-network shows nothing by which an old debt could be told from a new one.
        return _unproven(facts)
    if leaves:
        return _unproven(facts) if freshness.may_be_reused(facts, debt, port) else AGREED
    if freshness.no_guest_can_exist(facts):
        return SURE
    if freshness.move_went_on(facts) or (
        debt.consumers and freshness.may_need_another_claim(facts)
    ):
        return _unproven(facts)
    return unchanged(facts, Drift())
