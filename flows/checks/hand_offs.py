"""Compare a hand-off with the ports that Neutron has now."""

from collections.abc import Collection
from dataclasses import replace

from flows.model import HandOff
from flows.runtime.gateways import Network


def refreshed(network: Network, known: HandOff, port_ids: Collection[str]) -> HandOff | None:
    """Return the hand-off with only these ports, as Neutron has them now.

    Return None if `known` lacks one of the ports or subnets, or if a port is no longer the
    server's.
    """
    entries = [each for each in known.ports if each.port.id in port_ids]
    if len(entries) < len(port_ids):
        return None
    found = network.ports(port_ids)
    subnets = {subnet.id for each in known.networks for subnet in each.subnets}
    if len(found) < len(entries) or any(
        port.device_id != known.server or not {ip.subnet_id for ip in port.fixed_ips} <= subnets
        for port in found.values()
    ):
        return None
    floating = network.floating_ips(port_ids)
    return replace(
        known,
        ports=tuple(
            replace(
                each,
                port=found[each.port.id],
                floating_ips=tuple(ip for ip in floating if ip.port_id == each.port.id),
            )
            for each in entries
        ),
    )
