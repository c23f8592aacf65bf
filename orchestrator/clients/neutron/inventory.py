"""Read whole collections from Neutron for the operator's commands. Nothing is cached."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from ipaddress import ip_address

from flows.model.resources import Port, Segment
from orchestrator.clients.http import Json, Query
from orchestrator.clients.neutron import addresses, agents, parse
from orchestrator.clients.neutron.agents import Agents
from orchestrator.clients.neutron.transport import NeutronTransport

PAGE = "1000"


@dataclass(frozen=True, kw_only=True)
class DatedPort(Port):
    created_at: str  # To the second, in UTC.


@dataclass(frozen=True, slots=True)
class Named:
    id: str
    project: str
    shared: bool


@dataclass(frozen=True, slots=True)
class Pools:
    """A subnet's allocation pools, each with its first and last address."""

    id: str
    name: str
    network_id: str
    ranges: tuple[tuple[str, str], ...]

    def __contains__(self, address: str) -> bool:
        number = int(ip_address(address))
        return any(int(ip_address(a)) <= number <= int(ip_address(z)) for a, z in self.ranges)


class NeutronInventory:
    def __init__(self, transport: NeutronTransport) -> None:
        self._transport = transport

    def ports(self, filters: Query | None = None) -> list[DatedPort]:
        return [
            DatedPort(**vars(parse.port(each)), created_at=each.get("created_at", "").rstrip("Z"))
            for each in self._list("/ports", (*parse.PORT_FIELDS, "created_at"), filters)
        ]

    def closed_ports(self, device_id: str) -> set[str]:
        """Return the device's ports that drop all traffic, because they have no security group."""
        fields = ("id", "port_security_enabled", "security_groups")
        return {
            each["id"]
            for each in self._list("/ports", fields, {"device_id": device_id})
            if each.get("port_security_enabled") and each.get("security_groups") == []
        }

    def subports(self) -> dict[str, str]:
        """Return the parent of each subport. Neutron must have the trunk extension."""
        trunks = self._list("/trunks", ("id", "port_id", "sub_ports"))
        return {sub["port_id"]: each["port_id"] for each in trunks for sub in each["sub_ports"]}

    def agents(self, host: str | None = None) -> dict[str, Agents]:
        """Return the agents by host. A host with no layer 2 agent is left out."""
        return agents.by_host(self._transport, [host] if host else None)

    def named(self, kind: str, name: str, filters: Query | None = None) -> list[Named]:
        """Return the networks, subnets or ports that have this name."""
        query = {**(filters or {}), "name": name}
        return [
            Named(each["id"], each["project_id"], each.get("shared", False))
            for each in self._list(f"/{kind}s", ("id", "project_id", "shared"), query)
        ]

    def pools(self, filters: Query) -> list[Pools]:
        fields = ("id", "name", "network_id", "allocation_pools")
        return [
            Pools(
                each["id"],
                each["name"],
                each["network_id"],
                tuple((pool["start"], pool["end"]) for pool in each["allocation_pools"]),
            )
            for each in self._list("/subnets", fields, filters)
        ]

    def routed_network_ids(self) -> set[str]:
        subnets = self._list("/subnets", ("id", "network_id", "segment_id"))
        return {each["network_id"] for each in subnets if each.get("segment_id")}

    def segments(self, **filters: str) -> list[Segment]:
        """Return the segments that match, even those that have no subnet yet."""
        found = self._list("/segments", parse.SEGMENT_FIELDS, filters)
        return [parse.segment(each) for each in found]

    def usage(self, network_ids: Collection[str]) -> dict[str, addresses.Usage]:
        """Return the address counts by subnet id."""
        return addresses.count(self._transport, network_ids)

    def _list(self, path: str, fields: Sequence[str], filters: Query | None = None) -> list[Json]:
        return self._transport.list(path, fields, {**(filters or {}), "limit": PAGE})
