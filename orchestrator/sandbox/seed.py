"""Make networks, QoS policies, images and projects in a cloud.

A network is shared unless it is given a ``project_id`` or ``shared=False``. A subnet is a CIDR, or
Neutron's fields for it; DHCP is off unless an IPv6 mode needs it.
"""

import functools
import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.sandbox.deployment import Deployment
from orchestrator.sandbox.topology import FABRIC, hosts_on

Json = dict[str, Any]
SubnetSpec = str | Mapping[str, Any]


@dataclass(frozen=True)
class Network:
    id: str
    subnet_id: str


@dataclass(frozen=True)
class RoutedNetwork:
    id: str
    segments: dict[str, str]
    """Each rack's segment id."""
    subnets: dict[str, list[str]]
    """Each rack's subnet ids, in the order given."""


def usual_networks(
    cloud: Deployment, overlays: Sequence[str] = ("overlay",), dhcp: bool = False
) -> dict[str, str]:
    """Make the shared networks that the manual lists, and a QoS policy. Return their ids."""

    def plain(name: str, cidr: str, physnet: str | None = None) -> str:
        return network(cloud, name, {"cidr": cidr, "enable_dhcp": dhcp}, physnet).id

    def routed(name: str, rack_a: str, rack_b: str, dhcp: bool) -> str:
        racks = {
            rack: [{"cidr": cidr, "name": f"{name}-{rack}", "enable_dhcp": dhcp}]
            for rack, cidr in (("rack-a", rack_a), ("rack-b", rack_b))
        }
        return routed_network(cloud, name, racks).id

    min_bandwidth_policy(cloud, 1_000_000, name="min-bw")
    return {
        **{name: plain(name, f"198.18.{index * 4}.0/22") for index, name in enumerate(overlays)},
        "routed": routed("routed", "198.19.0.0/24", "198.19.1.0/24", dhcp),
        # With DHCP, OVN's metadata port would take the one address.
        "tight": routed("tight", "198.19.2.0/30", "198.19.3.0/24", False),
        "fabric": plain("fabric", "198.18.32.0/22", FABRIC),
    }


def flavors(cloud: Deployment, small_mib: int = 64) -> None:
    for name, ram in {"small": small_mib, "large": small_mib + 64}.items():
        flavor = {"id": name, "name": name, "ram": ram, "vcpus": 1, "disk": 1}
        cloud.nova.post("/flavors", json={"flavor": flavor})


def image(cloud: Deployment, name: str = "tiny", data: bytes = bytes(1024), **fields: str) -> str:
    """The id of a new public image."""
    usual = {"name": name, "disk_format": "raw", "container_format": "bare", "visibility": "public"}
    made = str(cloud.glance.post("/images", json=usual | fields).json()["id"])
    headers = {"Content-Type": "application/octet-stream"}
    cloud.glance.put(f"/images/{made}/file", data=data, headers=headers)
    return made


def network(
    cloud: Deployment, name: str, cidr: SubnetSpec, physnet: str | None = None, **fields: Any
) -> Network:
    """A network with one subnet: a VLAN on physnet, or else an overlay that every host reaches."""
    created = _network(cloud, name, physnet, fields)
    return Network(created["id"], _subnet(cloud, created, cidr)["id"])


def routed_network(
    cloud: Deployment, name: str, racks: Mapping[str, Sequence[SubnetSpec]], **network_fields: Any
) -> RoutedNetwork:
    """A network with one VLAN segment per rack, returned once Placement knows the segments."""
    first, *others = racks
    created = _network(cloud, name, first, network_fields)
    where = {"network_id": created["id"]}
    for rack in others:
        _create(cloud, "/segments", "segment", **where, network_type="vlan", physical_network=rack)
    found = cloud.neutron.get("/segments", params=where).json()["segments"]
    segments = {segment["physical_network"]: segment["id"] for segment in found}
    subnets = {
        rack: [_subnet(cloud, created, spec, segment_id=segments[rack]) for spec in specs]
        for rack, specs in racks.items()
    }
    for rack, made in subnets.items():
        # Neutron reports a segment to Placement only if it has an IPv4 allocation pool.
        if any(each["ip_version"] == 4 and each["allocation_pools"] for each in made):
            check = functools.partial(_is_in_placement, cloud, segments[rack], rack)
            cloud.until(f"{name}'s segment in {rack}", check)
    return RoutedNetwork(
        created["id"],
        {rack: segments[rack] for rack in racks},
        {rack: [each["id"] for each in made] for rack, made in subnets.items()},
    )


def min_bandwidth_policy(
    cloud: Deployment, kbps: int, kpps: int | None = None, name: str | None = None
) -> str:
    """The id of a new shared policy that guarantees egress bandwidth, and a packet rate."""
    name = name or f"min-{kbps}"
    policy: str = _create(cloud, "/qos/policies", "policy", name=name, shared=True)["id"]

    def add(kind: str, **fields: Any) -> None:
        _create(cloud, f"/qos/policies/{policy}/{kind}s", kind, **fields)

    add("minimum_bandwidth_rule", min_kbps=kbps, direction="egress")
    if kpps is not None:
        add("minimum_packet_rate_rule", min_kpps=kpps, direction="any")
    return policy


def project(cloud: Deployment, name: str) -> str:
    """The id of a new project."""
    reply = cloud.keystone.post("/projects", json={"project": {"name": name}})
    return str(reply.json()["project"]["id"])


def _create(cloud: Deployment, path: str, kind: str, /, **fields: Any) -> Json:
    return dict(cloud.neutron.post(path, json={kind: fields}).json()[kind])


def _network(cloud: Deployment, name: str, physnet: str | None, fields: Json) -> Json:
    defaults: Json = {"name": name, "shared": "project_id" not in fields}
    if physnet:
        defaults |= {"provider:network_type": "vlan", "provider:physical_network": physnet}
    return _create(cloud, "/networks", "network", **defaults | fields)


def _subnet(cloud: Deployment, parent: Json, spec: SubnetSpec, **more: str) -> Json:
    fields = {"cidr": spec} if isinstance(spec, str) else dict(spec)
    defaults = {
        "network_id": parent["id"],
        "project_id": parent["project_id"],
        "ip_version": ipaddress.ip_network(fields["cidr"]).version,
        "enable_dhcp": "ipv6_address_mode" in fields or "ipv6_ra_mode" in fields,
    }
    return _create(cloud, "/subnets", "subnet", **defaults | more | fields)


def _is_in_placement(cloud: Deployment, segment: str, rack: str) -> bool:
    path = f"/resource_providers/{segment}"
    inventories = cloud.placement.get(f"{path}/inventories", raise_exc=False)
    if not (inventories.ok and inventories.json()["inventories"]):
        return False
    return any(
        hosts_on(rack) <= {provider["name"] for provider in cloud.providers(member_of=aggregate)}
        for aggregate in cloud.placement.get(f"{path}/aggregates").json()["aggregates"]
    )
