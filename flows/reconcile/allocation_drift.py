"""Find what is wrong with the allocation of a server of Nova's. Each function is a row."""

from collections.abc import Iterator

from flows.model.resources import Resources
from flows.reconcile import shares
from flows.reconcile.facts import Facts, Life, amounts
from flows.reconcile.findings import Approval, Drift

GUARANTEES = "guarantees"
UNCLAIMED = "The server has no allocation on its own host. Repair its MISSING_ALLOCATION first"


def leaked(facts: Facts, subject: str) -> dict[str, Resources]:
    """The resources that a finding with this subject would release."""
    word, held = facts.word, facts.allocation.providers
    if word.foreign_allocation:
        return {}
    on_host = word.host and word.node in facts.trees.roots
    if subject == GUARANTEES:
        return shares.match(facts).spare if on_host else {}
    if word.life is not Life.EXISTS or word.offloaded:
        return held
    rightful = {None, word.node, *word.evacuated_from}
    return {
        key: held[key] for key in held if on_host and facts.trees.nodes.get(key) not in rightful
    }


def _leak(facts: Facts, subject: str, obstacle: str = "") -> Iterator[Drift]:
    if spare := leaked(facts, subject):
        if facts.word.host and not shares.has_host_allocation(facts):
            obstacle = UNCLAIMED
        actual = facts.trees.describe(spare)
        yield Drift(subject=subject, expected="released", actual=actual, obstacle=obstacle)


def of_ended_servers(facts: Facts) -> Iterator[Drift]:
    """Resources are allocated for a server that is gone or never ran, or a migration that ended."""
    word = facts.word
    if word.life is not Life.EXISTS and not _is_nobodys(facts):
        unended = word.is_migration and word.life is Life.UNKNOWN
        obstacle = "Nova does not show that this migration has ended" if unended else ""
        yield from _leak(facts, "", UNCLAIMED if word.holds_only_claim else obstacle)


def of_nobody(facts: Facts) -> Iterator[Drift]:
    """Resources are allocated for a consumer that neither Nova nor any port names."""
    if _is_nobodys(facts) and (held := leaked(facts, "")):
        yield Drift(
            expected="released",
            actual=facts.trees.describe(held),
            obstacle="Nova has no row for the server, not even a deleted one. Check that no guest "
            "has this id",
            overcome_by=Approval.NAMED,
        )


def _is_nobodys(facts: Facts) -> bool:
    word = facts.word
    return word.life is Life.UNKNOWN and not (word.is_migration or facts.ports or facts.others)


def on_other_hosts(facts: Facts) -> Iterator[Drift]:
    """A server has resources on another host than its own, or has some while it is offloaded."""
    if facts.word.life is Life.EXISTS:
        yield from _leak(facts, "")


def of_deleted_ports(facts: Facts) -> Iterator[Drift]:
    """A server has bandwidth or a packet rate that none of its ports asks for."""
    yield from _leak(facts, GUARANTEES)


def missing(facts: Facts) -> Iterator[Drift]:
    """A server, or the guarantee of one of its ports, has no allocation."""
    word = facts.word
    if not (word.host and word.node in facts.trees.roots):
        return
    if not shares.has_host_allocation(facts):
        # An allocation on another host may mean that the guest runs there, and that Nova is wrong.
        only_here = facts.allocation.providers == shares.on_own_host(facts)
        plain = word.claim and (only_here or facts.bound_only_at_home)
        yield Drift(
            expected=f"an allocation on {word.node}",
            actual=facts.trees.describe(facts.allocation.providers),
            obstacle="" if plain else heal_advice(facts),
        )
        return
    matched = shares.match(facts)
    for port in facts.nics:
        if lacking := [share for share in matched.of(port) if not share.met]:
            known = all(shares.known_provider(facts, share) for share in lacking)
            yield Drift(
                port=port,
                expected="; ".join(amounts(share.group.resources) for share in lacking),
                actual=facts.trees.describe(
                    {each.provider: each.held for each in lacking if each.provider and each.held}
                ),
                obstacle="Only the compute knows which device the port uses. "
                f"Run `openstack server migrate {facts.server}`"
                if port.needs_pci and not known
                else "",
            )


def heal_advice(facts: Facts) -> str:
    force = " --force" if facts.allocation.providers else ""
    return (
        "The flavor does not say which devices or CPUs the server uses. "
        f"Run `nova-manage placement heal_allocations{force} --instance {facts.server}`"
    )
