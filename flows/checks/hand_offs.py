"""Compare a hand-off with the ports that Neutron has now."""

from collections.abc import Sequence
from dataclasses import replace

from flows.model import HandedPort
from flows.runtime.gateways import Network


def unchanged(network: Network, known: Sequence[HandedPort]) -> set[str]:
    """Return the ids of the ports that are still as handed over, with the same floating IPs.

    The status and the revision do not count, because they change whenever a port is plugged.
    """
    if not known:
        return set()
    found = network.ports([each.port.id for each in known])
    same = [
        each
        for each in known
        if (now := found.get(each.port.id))
        and replace(now, status=each.port.status, revision=each.port.revision) == each.port
    ]
    floating = network.floating_ips([each.port.id for each in same if each.port.fixed_ips])
    return {
        each.port.id
        for each in same
        if {ip for ip in floating if ip.port_id == each.port.id} == set(each.floating_ips)
    }
