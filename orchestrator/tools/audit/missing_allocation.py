"""MISSING_ALLOCATION: a port's guarantee, or a whole server, has no allocation."""

from collections.abc import Iterator
from dataclasses import replace

from flows.actions import allocations
from flows.model import Constraints
from flows.model.errors import Code, PortError
from flows.model.resources import Port
from orchestrator.tools.audit import shares
from orchestrator.tools.audit.case import Case, amounts
from orchestrator.tools.audit.finding import Finding, Kind
from orchestrator.tools.audit.shares import Share
from orchestrator.tools.audit.writer import Writer


def find(case: Case) -> Iterator[Finding]:
    if not (case.server and case.host and case.server.node in case.trees.roots):
        return
    if not shares.has_host_allocation(case):
        # An allocation on another host may mean that the guest runs there, and that Nova is wrong.
        plain = case.claim and case.allocation.providers == shares.on_own_host(case)
        yield case.finding(
            Kind.MISSING_ALLOCATION,
            expected=f"an allocation on {case.server.node}",
            actual=case.trees.describe(case.allocation.providers),
            action="claim",
            manual="" if plain else _heal_command(case),
        )
        return
    matched = shares.match(case)
    for port in case.nics:
        if lacking := [share for share in matched.of(port) if not share.met]:
            unknown = port.needs_pci and not all(_known_provider(case, share) for share in lacking)
            yield case.finding(
                Kind.MISSING_ALLOCATION,
                port,
                expected="; ".join(amounts(share.group.resources) for share in lacking),
                actual=case.trees.describe(
                    {each.provider: each.held for each in lacking if each.provider and each.held}
                ),
                action="claim",
                manual="only the compute knows which device the port uses; "
                f"run openstack server migrate {case.id}"
                if unknown
                else "",
            )


def _heal_command(case: Case) -> str:
    force = " --force" if case.allocation.providers else ""
    return f"nova-manage placement heal_allocations{force} --instance {case.id}"


def _known_provider(case: Case, share: Share) -> str | None:
    """The provider that the port is known to use."""
    for provider in (share.named, share.provider):
        if (
            provider
            and case.server
            and case.trees.node_of(provider) == case.server.node
            and case.trees.traits(provider).issuperset(share.group.required)
        ):
            return provider
    return None


def repair(finding: Finding, case: Case, writer: Writer) -> None:
    if finding.port:
        _claim_guarantee(case, case.port(finding.port), writer)
    else:
        _claim_flavor(case, writer)


def _claim_flavor(case: Case, writer: Writer) -> None:
    assert case.server and case.claim
    cloud, claim, root = writer.cloud, case.claim, case.trees.roots[case.server.node]
    if "PCPU" in cloud.providers.totals(root):  # The image may have asked for dedicated CPUs.
        raise PortError(
            Code.CLAIM_REFUSED,
            f"Host {case.host} has dedicated CPUs, which the server may use. "
            f"Run `{_heal_command(case)}`.",
        )
    found = cloud.placement.candidates(claim.resources, Constraints(), in_tree=root)
    if not found:
        raise PortError(
            Code.CLAIM_REFUSED,
            f"Host {case.host} has no room for {amounts(claim.resources)}. "
            "Free some resources there, or migrate the server.",
        )
    owned = replace(case.allocation, project_id=claim.project_id, user_id=claim.user_id)
    writer.allocate(
        replace(case, allocation=owned), allocations.added(owned.providers, found[0].allocations)
    )


def _claim_guarantee(case: Case, port: Port, writer: Writer) -> None:
    lacking = [share for share in shares.match(case).of(port) if not share.met]
    chosen = _choose_providers(
        case, port, [share for share in lacking if not _known_provider(case, share)], writer
    )
    held = case.allocation.providers
    for share in lacking:
        if share.provider and share.held:
            held = shares.without(held, {share.provider: share.held})
        whole = {_known_provider(case, share) or chosen[share.group.id]: share.group.resources}
        held = allocations.added(held, whole)
    writer.allocate(case, held)


def _choose_providers(
    case: Case, port: Port, open_shares: list[Share], writer: Writer
) -> dict[str, str]:
    if not (open_shares and case.server):
        return {}
    wanted = Constraints(
        groups=tuple(share.group for share in open_shares),
        same_subtree=(port.resource_request.same_subtree,),
    )
    root = case.trees.roots[case.server.node]
    if found := writer.cloud.placement.candidates({}, wanted, in_tree=root):
        return found[0].mappings
    raise PortError(
        Code.CLAIM_REFUSED,
        f"Host {case.host} cannot give port {port.id} its guaranteed bandwidth or packet rate. "
        "Free some there, or migrate the server.",
    )
