"""LEAKED_ALLOCATION: Placement holds resources that nothing uses."""

from collections.abc import Iterator
from dataclasses import replace

from flows.model.resources import Resources
from orchestrator.clients.servers import Server
from orchestrator.tools.audit import ownership, shares
from orchestrator.tools.audit.case import Case
from orchestrator.tools.audit.finding import Finding, Kind
from orchestrator.tools.audit.writer import Writer


def find(case: Case) -> Iterator[Finding]:
    if leaked := _leaked(case):
        finding = case.finding(
            Kind.LEAKED_ALLOCATION,
            expected="released",
            actual=case.trees.describe(leaked),
            action="release",
        )
        yield replace(finding, manual=_obstacle(case, finding))


def _obstacle(case: Case, finding: Finding) -> str:
    if case.sole_claim or (case.host and not shares.has_host_allocation(case)):
        return "the server has no allocation on its own host; repair its MISSING_ALLOCATION first"
    if case.host and shares.match(case).spare and case.macs_without_port:
        return "Nova still lists a NIC that may use these resources; see its MISSING_PORT"
    if case.sign:
        return ""
    delete = f"openstack resource provider allocation delete {case.id}"
    if case.migration:
        return f"{delete}  # Nova does not show that this migration has ended"
    if case.ports or case.others:
        return f"{delete}  # {ownership.NO_ROW}"
    return f"portctl repair {finding.id} --apply  # {ownership.NO_ROW}"


def _leaked(case: Case) -> dict[str, Resources]:
    server, held = case.server, case.allocation.providers
    nodes = {provider: case.trees.node_of(provider) for provider in held}
    if server is None or _needs_no_host(server):
        return held if ownership.is_novas(case) and any(nodes.values()) else {}
    if not case.host or server.node not in case.trees.roots:
        return {}
    # After an evacuation, Nova keeps the allocation on the source until that host is back.
    rightful = {None, server.node} | {
        each.source_node
        for each in case.migrations
        if (each.kind, each.status) == ("evacuation", "done")
    }
    elsewhere = {provider: held[provider] for provider in held if nodes[provider] not in rightful}
    return elsewhere | shares.match(case).spare


def _needs_no_host(server: Server) -> bool:
    if server.host:
        return False
    return server.state == "shelved_offloaded" or (
        server.state == "error" and not server.launched_at
    )


def repair(finding: Finding, case: Case, writer: Writer) -> None:
    writer.allocate(case, shares.without(case.allocation.providers, _leaked(case)))
