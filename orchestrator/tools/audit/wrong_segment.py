"""WRONG_SEGMENT: a port's address is not routed to its server's host."""

from collections.abc import Iterator

from flows.model.resources import FixedIp, Port, PortChange
from flows.scheduling.segments import Need, SegmentMatcher, Unfit
from orchestrator.tools.audit import rebinding
from orchestrator.tools.audit.case import Case
from orchestrator.tools.audit.finding import Finding, Kind
from orchestrator.tools.audit.writer import Writer


def find(case: Case) -> Iterator[Finding]:
    for port in case.nics:
        if case.agents and (segment := case.unrouted(port)):
            addresses = ", ".join(each.ip_address for each in port.fixed_ips)
            yield case.finding(
                Kind.WRONG_SEGMENT,
                port,
                expected=f"an address that is routed to {case.host}",
                actual=f"{addresses} on {segment.physical_network}",
                action="readdress",
                manual=_obstacle(case, port, f"move the server to {segment.physical_network}"),
            )


def _obstacle(case: Case, port: Port, move: str) -> str:
    if port.id in case.floating:
        return f"a floating IP points to the address; {move}"
    if port.ip_allocation != "deferred":
        return f"the user may have chosen the address; {move}"
    if case.server and case.server.state != "stopped":
        return f"the guest is using the address; {move}, or stop it and repair again"
    return rebinding.obstacle(case, port)


def repair(finding: Finding, case: Case, writer: Writer) -> None:
    port, neutron = case.port(finding.port), writer.cloud.network
    network = neutron.networks([port.network_id], fresh=True)[port.network_id]
    matcher = SegmentMatcher(
        [Need(network=network, port_id=port.id)], neutron.free_addresses([network.id])
    )
    verdict = matcher.fit(case.agents.mapped if case.agents else frozenset())
    if isinstance(verdict, Unfit):
        raise verdict
    old = (network.subnet(each.subnet_id) for each in port.fixed_ips)
    change = PortChange(
        fixed_ips=tuple(
            FixedIp(subnet_id=each) for choice in verdict if choice for each in choice.subnet_ids
        ),
        drop_subnets=tuple(each.id for each in old if each and each.automatic),
    )
    rebinding.bind(case, port, writer, change)
