"""Decide what to do about one server. This module does no I/O.

The manual's table is made from `TABLE`, and from the docstrings of the functions that it names.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from flows.model.resources import Port
from flows.reconcile import address_drift as keepers
from flows.reconcile import allocation_drift as claims
from flows.reconcile import port_drift as ports
from flows.reconcile import record_drift as records
from flows.reconcile import trunk_drift as trunks
from flows.reconcile import witnesses as ask
from flows.reconcile.facts import Facts
from flows.reconcile.findings import Action, Approval, Drift, Finding, Kind
from flows.reconcile.witnesses import Proof


@dataclass(frozen=True)
class Rule:
    kind: Kind
    facts: Callable[[Facts], Iterable[Drift]]
    action: Action
    witnesses: Callable[[Facts, Drift], Proof]


# fmt: off
FOR_NOVA = (
    Rule(Kind.LOST_BOOT,            ports.lost_boot,             Action.STOP_BUILD,         ask.no_guest),
    Rule(Kind.MISSING_PORT,         ports.lost_nics,             Action.RESTORE_PORT,       ask.undisputed),
    Rule(Kind.KEPT_ADDRESS,         keepers.misplaced,           Action.SWAP_ADDRESS,       keepers.unused_address),
    Rule(Kind.KEPT_ADDRESS,         keepers.spent,               Action.DELETE_KEEPER,      ask.none),
    Rule(Kind.STALE_BINDING,        ports.stale_bindings,        Action.DELETE_BINDING,     ask.host_of_ports),
    Rule(Kind.WRONG_SEGMENT,        ports.wrong_segments,        Action.READDRESS,          ask.new_address),
    Rule(Kind.WRONG_SEGMENT,        trunks.unrouted_subports,    Action.READDRESS,          ask.none),
    Rule(Kind.WRONG_HOST,           ports.wrong_hosts,           Action.REBIND,             ask.host_of_ports),
    Rule(Kind.BINDING_FAILED,       ports.failed_bindings,       Action.REBIND,             ask.undisputed),
    Rule(Kind.DUPLICATE_PORT,       ports.late_twins,            Action.DELETE_PORT,        ask.none),
    Rule(Kind.DUPLICATE_PORT,       ports.duplicates,            Action.DELETE_PORT,        ask.unused_port),
    Rule(Kind.ORPHAN_PORT,          ports.reserved_orphans,      Action.DELETE_PORT,        ask.none),
    Rule(Kind.ORPHAN_PORT,          ports.detached_ports,        Action.DELETE_PORT,        ask.none),
    Rule(Kind.ORPHAN_PORT,          ports.orphans,               Action.DELETE_PORT,        ask.no_guest),
    Rule(Kind.ORPHAN_PORT,          ports.users_orphans,         Action.HAND_BACK,          ask.no_guest),
    Rule(Kind.ORPHAN_PORT,          ports.unanswered_binds,      Action.HAND_BACK,          ask.none),
    Rule(Kind.ORPHAN_PORT,          ports.passing_owners,        Action.HAND_BACK,          ask.none),
    Rule(Kind.LEAKED_ALLOCATION,    claims.of_ended_servers,     Action.RELEASE,            ask.no_guest),
    Rule(Kind.LEAKED_ALLOCATION,    claims.of_nobody,            Action.RELEASE,            ask.operator),
    Rule(Kind.LEAKED_ALLOCATION,    claims.on_other_hosts,       Action.RELEASE,            ask.host_of_allocation),
    Rule(Kind.LEAKED_ALLOCATION,    claims.of_deleted_ports,     Action.RELEASE,            ask.unused_guarantee),
    Rule(Kind.MISSING_ALLOCATION,   claims.missing,              Action.CLAIM,              ask.host_to_claim),
    Rule(Kind.WRONG_ALLOCATION_KEY, ports.wrong_allocation_keys, Action.SET_ALLOCATION_KEY, ask.undisputed),
)
FOR_OTHER_CALLERS = (
    Rule(Kind.REBUILD,              records.rebuild,             Action.PROCEED,            ask.idle),
    Rule(Kind.INTERRUPTED,          records.bound_boot,          Action.ADOPT,              ask.none),
    Rule(Kind.INTERRUPTED,          records.unfinished,          Action.REVERT,             ask.unchanged),
    Rule(Kind.INTERRUPTED,          records.interrupted,         Action.PROCEED,            ask.unanswered),
    Rule(Kind.LAPSED_HOLD,          records.lapsed_hold,         Action.END_HOLD,           ask.never_committed),
    Rule(Kind.DEBT,                 records.debts,               Action.PAY,                ask.owed),
    Rule(Kind.OUTDATED,             records.current,             Action.CONFIRM,            ask.none),
    Rule(Kind.OUTDATED,             records.outdated,            Action.ADOPT,              ask.none),
    Rule(Kind.OUTDATED,             records.differing,           Action.ADOPT,              ask.none),
    Rule(Kind.UNRECORDED,           records.unrecorded,          Action.ADOPT,              ask.none),
    Rule(Kind.VANISHED,             records.vanished,            Action.FORGET,             ask.none),
    Rule(Kind.UNLISTED_PORT,        records.unlisted_ports,      Action.DELETE_PORT,        ask.none),
    Rule(Kind.UNLISTED_ALLOCATION,  records.unlisted_allocation, Action.RELEASE,            ask.operator),
)
# fmt: on
TABLE = (*FOR_NOVA, *FOR_OTHER_CALLERS)
"""The findings of one server are applied in this order."""


def plan(
    facts: Facts, kinds: Collection[Kind], approved: Mapping[str, Approval] | None = None
) -> list[Finding]:
    """Return the findings of these kinds. `approved` has the operator's word, by finding."""
    return [
        _decide(rule, facts, drift, approved or {})
        for rule in TABLE
        if rule.kind in kinds
        for drift in rule.facts(facts)
    ]


def _decide(rule: Rule, facts: Facts, drift: Drift, approved: Mapping[str, Approval]) -> Finding:
    port, proof = drift.port, rule.witnesses(facts, drift)
    finding = Finding(
        kind=rule.kind,
        server=facts.server,
        server_name=facts.word.name,
        port=port.id if isinstance(port, Port) else port,
        port_name=port.name if isinstance(port, Port) else "",
        subject=drift.subject,
        expected=drift.expected,
        actual=drift.actual,
        action=rule.action,
    )
    if activity := facts.word.activity:
        doubts = [(Approval.IMPOSSIBLE, f"The server is busy: {activity}")]
    elif proof.objected:
        doubts = [(Approval.IMPOSSIBLE, proof.doubt)]
    else:  # An operator who has checked can take the place of a silent witness.
        doubts = [(drift.overcome_by, drift.obstacle)] if drift.obstacle else []
        doubts += [] if proof.holds else [(Approval.REVIEWED, proof.doubt)]
    needs = max((approval for approval, _ in doubts), default=Approval.NONE)
    if not doubts or approved.get(finding.id, Approval.NONE) >= needs:
        return finding
    reasons = dict.fromkeys(reason for approval, reason in doubts if approval is needs)
    return replace(finding, kept=". ".join(reasons), needs=needs)
