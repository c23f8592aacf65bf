"""Count the addresses of subnets. Nothing is cached, because a count can rule a host out.

Before 2026.1, Neutron's counts do not tell the allocation pools from the rest of a subnet. They
take an address outside the pools from those in them, and give a subnet with no pool all of its
addresses. We correct both.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from orchestrator.clients.http import Json
from orchestrator.clients.neutron.transport import NeutronTransport

FEW_ADDRESSES = 256  # Asking for this many by name is cheaper than listing a subnet's ports.


@dataclass(frozen=True, slots=True)
class Usage:
    total: int  # In the allocation pools.
    free: int  # Also in the pools.
    used: int = 0  # In the whole subnet, so it can be more than `total`.

    @property
    def outside(self) -> int:
        """How many addresses are in use outside the pools."""
        return max(self.used - (self.total - self.free), 0)


def count(
    neutron: NeutronTransport, network_ids: Collection[str], enough: float = math.inf
) -> dict[str, Usage]:
    """Return the counts by subnet id. One that has `enough` free addresses may have some more."""
    found, doubtful = {}, []
    listed = neutron.list("/network-ip-availabilities", filters={"network_id": list(network_ids)})
    for each in (subnet for network in listed for subnet in network["subnet_ip_availability"]):
        if details := each.get("ip_availability_details"):
            total = int(details["total_ips_in_allocation_pool"])
            taken = int(details["used_ips_in_allocation_pool"])
        else:
            total, taken = int(each["total_ips"]), int(each["used_ips"])
            if (taken and total - taken < enough) or total == _size(each):
                doubtful.append(each["subnet_id"])
        found[each["subnet_id"]] = Usage(total, max(total - taken, 0), int(each["used_ips"]))
    fields = ("id", "network_id", "cidr", "allocation_pools")
    for subnet in neutron.list("/subnets", fields, {"id": doubtful}):
        found[subnet["id"]] = _recount(neutron, subnet, found[subnet["id"]].used)
    return found


def _size(subnet: Json) -> int:
    return ip_network(subnet["cidr"], strict=False).num_addresses


def _recount(neutron: NeutronTransport, subnet: Json, used: int) -> Usage:
    pools = sorted(
        (int(ip_address(each["start"])), int(ip_address(each["end"])) + 1)
        for each in subnet["allocation_pools"]
    )
    if not (total := sum(end - start for start, end in pools)):
        return Usage(0, 0, used)
    whole = ip_network(subnet["cidr"], strict=False)
    edges = [int(whole[0]), *(edge for pool in pools for edge in pool), int(whole[-1]) + 1]
    gaps = list(map(range, edges[::2], edges[1::2]))
    wanted = [f"subnet_id={subnet['id']}"]
    if _size(subnet) - total <= FEW_ADDRESSES:
        wanted = [f"ip_address={whole[each - edges[0]]}" for gap in gaps for each in gap]
    filters = {"network_id": subnet["network_id"], "fixed_ips": wanted}
    outside = {
        each["ip_address"]
        for port in neutron.list("/ports", ("id", "fixed_ips"), filters)
        for each in port["fixed_ips"]
        if each["subnet_id"] == subnet["id"]
        and any(int(ip_address(each["ip_address"])) in gap for gap in gaps)
    }
    return Usage(total, min(max(total - used + len(outside), 0), total), used)
