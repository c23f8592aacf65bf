"""Bind a port on its server's host: the write that several repairs share."""

from dataclasses import replace

from flows import wiring
from flows.facts import Port, PortChange
from flows.model import Candidate
from orchestrator.audit import shares
from orchestrator.audit.case import Case
from orchestrator.audit.writer import Writer


def obstacle(case: Case, port: Port) -> str:
    """What the operator must do instead, if a bind would fail or could cut a guest off."""
    last = case.migrations[0] if case.migrations else None
    if (
        last
        and case.server
        and case.server.state == "error"
        and (last.kind, last.target_host) == ("live-migration", port.host)
        and port.host != case.host
    ):
        return f"a live migration to {port.host} failed late; find out where the guest runs"
    if port.needs_pci and (port.host != case.host or "pci_slot" not in port.profile):
        return f"only the compute knows the PCI address; openstack server migrate {case.id}"
    if case.agents and case.agents.dead_for(port):
        return f"bring back the network agent of {case.host}, then repair again"
    return ""


def bind(case: Case, port: Port, writer: Writer, addresses: PortChange | None = None) -> None:
    """One write. If that is to clear the way, the finding stays and is repaired again."""
    if any(each.host == case.host for each in case.inactive.get(port.id, ())):
        writer.delete_binding(port, case.host)  # A PUT would stall on it for minutes.
        return
    mappings = shares.match(case).mappings(port)
    profile = wiring.profile_for(port, Candidate(host=case.host, mappings=mappings))
    if not mappings:  # Neutron cannot bind while the key names a provider of another host.
        profile.pop(wiring.ALLOCATION_KEY, None)
    if port.id in mappings:  # A Neutron without request groups takes the bare provider.
        profile[wiring.ALLOCATION_KEY] = mappings[port.id]
    change = replace(
        addresses or PortChange(),
        host=case.host,
        profile=None if profile == port.profile else profile,
    )
    wiring.verify(writer.update_port(port, change), case.host)
