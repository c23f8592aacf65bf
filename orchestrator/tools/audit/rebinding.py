"""Bind a port on its server's host. Several repairs use this write."""

from dataclasses import replace

from flows.actions import port_writes
from flows.model import Candidate
from flows.model.resources import Port, PortChange
from orchestrator.tools.audit import shares
from orchestrator.tools.audit.case import Case
from orchestrator.tools.audit.writer import Writer


def obstacle(case: Case, port: Port) -> str:
    """Return what the operator must do instead, if a bind would fail or disconnect a guest."""
    last = case.migrations[0] if case.migrations else None
    if (
        last
        and case.server
        and case.server.state == "error"
        and (last.kind, last.target_host) == ("live-migration", port.host)
        and port.host != case.host
    ):
        return f"a live migration to {port.host} failed partway; find out where the guest runs"
    if port.needs_pci and (port.host != case.host or "pci_slot" not in port.profile):
        return f"only the compute knows the PCI address; run openstack server migrate {case.id}"
    if case.agents and case.agents.dead_for(port):
        return f"start the network agent of {case.host}, and then repair again"
    return ""


def bind(case: Case, port: Port, writer: Writer, addresses: PortChange | None = None) -> None:
    """Make one write. If it only removes an inactive binding, the repair runs again to bind."""
    if any(each.host == case.host for each in case.inactive.get(port.id, ())):
        # While that inactive binding exists, an update of the port hangs for minutes.
        writer.delete_binding(port, case.host)
        return
    mappings = shares.match(case).mappings(port)
    profile = port_writes.profile_for(port, Candidate(host=case.host, mappings=mappings))
    if not mappings:  # Neutron cannot bind while the key names a provider of another host.
        profile.pop(port_writes.ALLOCATION_KEY, None)
    if port.id in mappings:  # Without request groups, Neutron expects only the provider's id.
        profile[port_writes.ALLOCATION_KEY] = mappings[port.id]
    change = replace(
        addresses or PortChange(),
        host=case.host,
        profile=None if profile == port.profile else profile,
    )
    port_writes.verify(writer.update_port(port, change), case.host)
