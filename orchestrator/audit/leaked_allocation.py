"""LEAKED_ALLOCATION: Placement holds resources that nothing uses."""

from collections.abc import Iterator

from flows.facts import Resources
from orchestrator.audit import ownership, shares
from orchestrator.audit.case import Case
from orchestrator.audit.finding import Finding, Kind
from orchestrator.audit.writer import Writer
from orchestrator.clients.servers import Server


def find(case: Case) -> Iterator[Finding]:
    if leaked := _leaked(case):
        homeless = case.sole_claim or (case.host and not shares.housed(case))
        yield case.finding(
            Kind.LEAKED_ALLOCATION,
            expected="released",
            actual=case.trees.describe(leaked),
            action="release",
            manual="the server holds nothing on its own host; see its MISSING_ALLOCATION"
            if homeless
            else "",
        )


def _leaked(case: Case) -> dict[str, Resources]:
    server, held = case.server, case.allocation.providers
    nodes = {provider: case.trees.node_of(provider) for provider in held}
    if server is None or _nowhere(server):
        return held if ownership.is_novas(case) and any(nodes.values()) else {}
    if not case.host or server.node not in case.trees.roots:
        return {}
    # Nova keeps the source's share of an evacuated server until that host is back.
    rightful = {None, server.node} | {
        each.source_node
        for each in case.migrations
        if (each.kind, each.status) == ("evacuation", "done")
    }
    elsewhere = {provider: held[provider] for provider in held if nodes[provider] not in rightful}
    return elsewhere | shares.match(case).spare


def _nowhere(server: Server) -> bool:
    if server.host:
        return False
    return server.state == "shelved_offloaded" or (
        server.state == "error" and not server.launched_at
    )


def repair(finding: Finding, case: Case, writer: Writer) -> None:
    writer.allocate(case, shares.without(case.allocation.providers, _leaked(case)))
