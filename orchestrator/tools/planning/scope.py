"""Find the hosts, subnets and servers that an operator wants to empty."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from flows.checks import validation
from flows.model import NOVA, markers
from flows.model.errors import Code, PortError
from flows.model.resources import Port
from orchestrator.clients.inventory import Inventory, read_each
from orchestrator.clients.servers import Server
from orchestrator.tools.planning import lookup, names, subnets
from orchestrator.tools.planning.lookup import Host

Members = Callable[[str], Collection[str] | None]
"""Gives the root providers in the aggregate of a segment."""


@dataclass(frozen=True, kw_only=True)
class Wish:
    """What the operator has typed."""

    hosts: Collection[str] = ()
    segments: Collection[str] = ()
    subnets: Collection[str] = ()
    without: Collection[str] = ()
    readdress: bool = False
    readdress_servers: Collection[str] = ()


@dataclass(frozen=True, kw_only=True)
class Scope:
    hosts: Mapping[str, Host]  # All of them.
    leaving: list[str]
    retired: set[str]  # The subnets that every server must leave.
    racks: set[str]  # The subnets of the emptied racks, which a shelved server leaves if it may.
    named: set[str]  # The servers whose addresses may change, even if their user chose them.
    elsewhere: list[Server]  # The servers that only their addresses bring into the plan.
    of_other_callers: list[Port]  # Those with an address in a retired subnet.


def find(cloud: Inventory, wish: Wish, members: Members) -> Scope:
    hosts = lookup.hosts(cloud)
    for name in (*wish.hosts, *wish.without):
        if name not in hosts:
            raise _invalid(f"There is no compute host {names.shown(name)}. Check the name.")
    on_segments = (_hosts_of(cloud, each, hosts, members) for each in wish.segments)
    leaving = sorted({*wish.hosts}.union(*on_segments))
    named = {_server(cloud, each) for each in wish.readdress_servers}
    retired = dict(_subnet(cloud, each) for each in wish.subnets)
    racks = _subnets_of(cloud, wish, hosts, leaving) if wish.readdress or named else {}
    ports = cloud.ports.ports({"network_id": sorted({*retired.values(), *racks.values()})})

    def within(ids: Collection[str]) -> list[Port]:
        return [p for p in ports if p.device_id and any(ip.subnet_id in ids for ip in p.fixed_ips)]

    def holders(ids: Collection[str]) -> set[tuple[str, str]]:
        """Anyone can give a port a server's id, so the project must be the server's too."""
        novas = (p for p in within(ids) if p.device_owner and markers.belongs_to(p, NOVA))
        return {(port.device_id, port.project_id) for port in novas}

    must = holders(retired)
    may = {(key, project) for key, project in holders(racks) if wish.readdress or key in named}
    shelved = cloud.servers.matching(status="SHELVED_OFFLOADED") if may else []
    ids = {key for key, _ in must}
    listed = read_each(lambda key: cloud.servers.matching(uuid=key), sorted(ids))
    found = [each for some in listed for each in some]
    unlisted = ids - {each.id for each in found}  # The list lacks the soft-deleted ones.
    found += filter(None, read_each(cloud.servers.get, unlisted))
    elsewhere = [each for each in found if (each.id, each.project_id) in must]
    elsewhere += [each for each in shelved if (each.id, each.project_id) in may and not each.host]
    return Scope(
        hosts=hosts,
        leaving=leaving,
        retired=set(retired),
        racks=set(racks),
        named=named,
        elsewhere=elsewhere,
        of_other_callers=[
            p for p in within(retired) if p.device_owner.startswith(markers.OWNER_PREFIX)
        ],
    )


def _invalid(message: str) -> PortError:
    return PortError(Code.INVALID_REQUEST, message)


def _server(cloud: Inventory, name: str) -> str:
    by_id = cloud.servers.get(name) if validation.is_uuid(name) else None
    if key := by_id.id if by_id else lookup.only_server(name, cloud.servers.named(name)):
        return key
    raise PortError(Code.SERVER_NOT_FOUND, f"There is no server {names.shown(name)}.")


def _subnet(cloud: Inventory, name: str) -> tuple[str, str]:
    """Return the ids of the subnet and of its network."""
    found = subnets.find(cloud, name)
    if any(each.automatic for each in cloud.network.subnets([found.id]).values()):
        raise _invalid(
            f"Subnet {names.shown(name)} gives every port an address by SLAAC, so no server can "
            "leave it. Neutron deletes such a subnet even if it is in use."
        )
    return found.id, found.network_id


def _subnets_of(
    cloud: Inventory, wish: Wish, hosts: Mapping[str, Host], leaving: Collection[str]
) -> dict[str, str]:
    """The network of each subnet in the racks that were named, or in which no host stays."""
    named = (each for name in wish.segments for each in lookup.segments(cloud, name))
    racks = {rack for name in leaving for rack in hosts[name].physical_networks}
    racks -= {rack for name in hosts.keys() - leaving for rack in hosts[name].physical_networks}
    racks |= {each.physical_network for each in named if each.physical_network}
    found = (cloud.ports.segments(physical_network=rack) for rack in racks)
    pools = cloud.ports.pools({"segment_id": [each.id for some in found for each in some]})
    return {each.id: each.network_id for each in pools}


def _hosts_of(cloud: Inventory, name: str, hosts: Mapping[str, Host], members: Members) -> set[str]:
    """Several networks can have a segment of one name. That is clear if they are in one rack."""
    found = lookup.segments(cloud, name)
    if len({each.physical_network for each in found}) != 1:
        lookup.only_segment(name, found)
    on_segment = {
        host.name
        for host in hosts.values()
        if found[0].physical_network in host.physical_networks
        or not host.physical_networks
        and any(host.is_among(members(each.id)) for each in found)
    }
    if not on_segment:
        raise PortError(Code.INVALID_REQUEST, f"Segment {names.shown(name)} has no compute host.")
    return on_segment
