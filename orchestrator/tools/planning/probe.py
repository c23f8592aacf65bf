"""Check that a host can bind a port on a segment, by binding a temporary port."""

import secrets
from dataclasses import replace

from flows.actions import port_writes
from flows.model import markers
from flows.model.errors import Code, PortError
from flows.model.resources import FixedIp, Net, NewPort, PortChange, Segment
from flows.runtime.gateways import Network
from flows.scheduling.segments import Need, SegmentMatcher, Unfit

DESCRIPTION = "portctl check-segment --probe"


def bind(neutron: Network, network: Net, segment: Segment, host: str) -> str:
    """Return the port's VIF type and addresses. Raise if it cannot be bound or deleted."""
    alone = replace(network, segments=(segment,))
    matcher = SegmentMatcher([Need(network=alone)], neutron.free_addresses([network.id]))
    verdict = matcher.fit(frozenset({segment.physical_network or ""}))
    if isinstance(verdict, Unfit):
        raise verdict
    subnets = [key for choice in verdict if choice for key in choice.subnet_ids]
    # A subnet that has service types gives addresses only to ports with one of those owners.
    owners = (each for net in network.subnets if net.id in subnets for each in net.service_types)
    owner = next((each for each in owners if each.startswith("compute:")), None)
    change = PortChange(
        host=host,
        device_owner=owner or markers.OWNER_PREFIX + "probe",
        fixed_ips=tuple(FixedIp(subnet_id=each) for each in subnets) or None,
    )
    new = NewPort(
        network_id=network.id,
        project_id=network.project_id,
        description=f"{DESCRIPTION} {secrets.token_hex(4)}",
    )
    try:
        port = neutron.update_port(neutron.create_port(new), change)
        port_writes.verify(port, host)
        return f"{port.vif_type}, {', '.join(each.ip_address for each in port.fixed_ips)}"
    finally:
        _remove(neutron, new)


def _remove(neutron: Network, new: NewPort) -> None:
    """Delete the port by its description. The reply to the create may have been lost."""
    for _ in range(3):
        try:
            for port in neutron.ports_marked(new.description):
                neutron.delete_port(port)
            return
        except PortError as error:
            cause = error
    raise PortError(
        Code.UNAVAILABLE,
        f"The probe could not delete its port. Look for a port with the description "
        f"{new.description!r} on network {new.network_id}, and delete it.",
        cause.detail or cause.message,
    )
