"""Count each subnet's addresses, and list who holds them. This module changes nothing."""

from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import ip_address

from flows.checks import validation
from flows.model.enums import StrEnum
from flows.model.errors import Code, PortError
from flows.model.resources import Net, Port, Subnet
from flows.reconcile.facts import Life
from orchestrator.clients.inventory import Inventory, read_each
from orchestrator.clients.neutron.addresses import Usage
from orchestrator.clients.neutron.inventory import DatedPort, Pools
from orchestrator.clients.servers import Server
from orchestrator.tools.audit import ownership, words
from orchestrator.tools.planning import addresses, lookup, names

MANY_SERVERS = 300  # For more than this, listing all servers is cheaper than asking for each.


class Kind(StrEnum):
    SERVER = "server"
    FORGOTTEN = "forgotten"  # The port's server is gone, or never ran.
    UNATTACHED = "unattached"
    SUBPORT = "subport"
    NEUTRON = "neutron"  # A router, a floating IP, DHCP or metadata.
    OTHER = "other"


@dataclass(frozen=True)
class Count:
    network: Net
    subnet: Subnet
    name: str
    usage: Usage


@dataclass(frozen=True)
class Holder:
    address: str
    in_pool: bool
    kind: Kind
    port: DatedPort
    server: str | None
    server_name: str


def counts(cloud: Inventory, network: str | None) -> list[Count]:
    """Return a row for each subnet of one network, or of every routed network."""
    networks = lookup.networks(cloud, network)
    ids = [each.id for each in networks]
    usage = cloud.ports.usage(ids)
    named = {each.id: each.name for each in cloud.ports.pools({"network_id": ids})}
    return [
        Count(net, subnet, named.get(subnet.id, ""), usage.get(subnet.id, addresses.EMPTY))
        for net in networks
        for subnet in sorted(net.subnets, key=lambda each: _order(each.cidr.partition("/")[0]))
    ]


def find(cloud: Inventory, wanted: str) -> Pools:
    """Return the subnet with this id; or else this name; or else this CIDR."""
    queries = [{"name": wanted}] * bool(wanted) + [{"cidr": wanted}] * ("/" in wanted)
    if validation.is_uuid(wanted):
        queries.insert(0, {"id": validation.resource_id("subnet", wanted)})
    found: list[Pools] = next(filter(None, map(cloud.ports.pools, queries)), [])
    if not names.only("subnet", wanted, {each.id: f"network {each.network_id}" for each in found}):
        raise PortError(
            Code.INVALID_REQUEST,
            f"There is no subnet {names.shown(wanted)}. See `openstack subnet list`.",
        )
    return found[0]


def holders(cloud: Inventory, subnet: Pools) -> list[Holder]:
    """Return a row for each address in use, in the order of the addresses."""
    ports = cloud.ports.ports({"fixed_ips": f"subnet_id={subnet.id}"})
    subports = cloud.ports.subports() if cloud.network.supports("trunk") else ()
    owners = {port.id: ownership.server_of(port) for port in ports if port.id not in subports}
    servers = _servers(cloud, set(filter(None, owners.values())))
    found = []
    for port in ports:
        key = owners.get(port.id) if servers is not None else None
        server = servers.get(key) if servers and key else None
        kind = Kind.SUBPORT if port.id in subports else _kind(port, key, server)
        found += [
            Holder(address, address in subnet, kind, port, key, server.name if server else "")
            for address in (ip.ip_address for ip in port.fixed_ips if ip.subnet_id == subnet.id)
        ]
    return sorted(found, key=lambda each: _order(each.address))


def _servers(cloud: Inventory, ids: Collection[str]) -> dict[str, Server | None] | None:
    """Return None if the cloud has no Nova. Raise if a cell is down."""
    if cloud.servers.computes() is None:
        return None
    listed = cloud.servers.every() if len(ids) > MANY_SERVERS else ()
    found: dict[str, Server | None] = {each.id: each for each in listed}
    rest = [key for key in ids if key not in found]  # The list lacks the soft-deleted ones.
    return found | dict(zip(rest, read_each(cloud.servers.get, rest), strict=True))


def _kind(port: Port, key: str | None, server: Server | None) -> Kind:
    if key:
        exists = server and words.of_server(server).life is Life.EXISTS
        return Kind.SERVER if exists else Kind.FORGOTTEN
    if port.device_owner.startswith("network:"):
        return Kind.NEUTRON
    return Kind.OTHER if port.device_id or port.device_owner else Kind.UNATTACHED


def _order(address: str) -> tuple[int, int]:
    parsed = ip_address(address)
    return parsed.version, int(parsed)
