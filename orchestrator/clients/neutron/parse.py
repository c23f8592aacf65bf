"""Convert between Neutron's JSON and `flows.model`. Each `*_FIELDS` lists what a parser reads."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

from flows.model import keepers
from flows.model.resources import (
    Binding,
    FixedIp,
    FloatingIp,
    Net,
    NewPort,
    Port,
    PortChange,
    RequestGroup,
    ResourceRequest,
    Route,
    Segment,
    Subnet,
)
from flows.model.traits import TUNNEL_TRAIT, physnet_trait
from orchestrator.clients.http import Json

T = TypeVar("T")

# Every other field of a port, a subnet or a segment has the name that Neutron gives it.
_NEUTRONS_NAME = {
    "revision": "revision_number",
    "host": "binding:host_id",
    "vif_type": "binding:vif_type",
    "vif_details": "binding:vif_details",
    "vnic_type": "binding:vnic_type",
    "profile": "binding:profile",
    "has_subports": "trunk_details",
}


@functools.cache
def _names(kind: Any) -> dict[str, str]:
    return {_NEUTRONS_NAME.get(each.name, each.name): each.name for each in fields(kind)}


def _read(kind: Callable[..., T], body: Json, **converted: Any) -> T:
    """A field that is null, or that Neutron lacks the extension for, keeps its default."""
    given = {ours: body[name] for name, ours in _names(kind).items() if body.get(name) is not None}
    return kind(**given | converted)


def _written(value: NewPort | PortChange) -> Json:
    return {_NEUTRONS_NAME.get(name, name): each for name, each in vars(value).items()}


PORT_FIELDS = tuple(_names(Port))
NETWORK_FIELDS = (
    "id",
    "name",
    "project_id",
    "router:external",
    "port_security_enabled",
    "dns_domain",
    "qos_policy_id",
    "mtu",
    "provider:physical_network",
    "provider:network_type",
    "segments",
    "subnets",
    "revision_number",
)
SUBNET_FIELDS = ("network_id", *(name for name in _names(Subnet) if name != "dhcp_server"))
SEGMENT_FIELDS = ("network_id", *_names(Segment))
FLOATING_IP_FIELDS = ("id", "port_id", "fixed_ip_address", "floating_ip_address")

_BANDWIDTH = {"egress": "NET_BW_EGR_KILOBIT_PER_SEC", "ingress": "NET_BW_IGR_KILOBIT_PER_SEC"}
_PACKET_RATE = {
    "egress": "NET_PACKET_RATE_EGR_KILOPACKET_PER_SEC",
    "ingress": "NET_PACKET_RATE_IGR_KILOPACKET_PER_SEC",
    "any": "NET_PACKET_RATE_KILOPACKET_PER_SEC",
}


def port(body: Json) -> Port:
    return _read(
        Port,
        body,
        has_subports=bool(subport_ids(body)),
        fixed_ips=tuple(_read(FixedIp, each) for each in body["fixed_ips"]),
        resource_request=resource_request(body["id"], body.get("resource_request") or {}),
    )


def resource_request(port_id: str, body: Json) -> ResourceRequest:
    # Without the port-resource-request-groups extension the request is a single, unnamed group.
    groups = [{"id": port_id, **body}] if "resources" in body else body.get("request_groups", ())
    return _without_zero_amounts(
        (
            RequestGroup(
                id=group["id"],
                resources=group["resources"],
                required=tuple(group.get("required", ())),
            )
            for group in groups
        ),
        body.get("same_subtree", ()),
    )


def _without_zero_amounts(
    groups: Iterable[RequestGroup], same_subtree: Iterable[str]
) -> ResourceRequest:
    """Leave out amounts of 0. Neutron allows such a guarantee, but Placement refuses it."""
    kept = {
        group.id: replace(group, resources=amounts)
        for group in groups
        if (amounts := {name: amount for name, amount in group.resources.items() if amount})
    }
    return ResourceRequest(
        groups=tuple(kept.values()), same_subtree=tuple(key for key in same_subtree if key in kept)
    )


def policy_request(rules: list[Json], physical_network: str | None) -> ResourceRequest:
    """The resource request that Neutron would give a normal port with these QoS rules."""
    normal = "CUSTOM_VNIC_TYPE_NORMAL"
    reach = physnet_trait(physical_network) if physical_network else TUNNEL_TRAIT
    bandwidth = {
        _BANDWIDTH[rule["direction"]]: rule["min_kbps"]
        for rule in rules
        if rule["type"] == "minimum_bandwidth"
    }
    packets = {
        _PACKET_RATE[rule["direction"]]: rule["min_kpps"]
        for rule in rules
        if rule["type"] == "minimum_packet_rate"
    }
    groups = (
        RequestGroup(id="bandwidth", resources=bandwidth, required=(reach, normal)),
        RequestGroup(id="packet-rate", resources=packets, required=(normal,)),
    )
    return _without_zero_amounts(groups, (group.id for group in groups))


def subnet(body: Json, dhcp_servers: Mapping[str, str]) -> Subnet:
    return _read(
        Subnet,
        body,
        dhcp_server=dhcp_servers.get(body["id"]),
        dns_nameservers=tuple(body.get("dns_nameservers") or ()),
        host_routes=tuple(_read(Route, each) for each in body.get("host_routes") or ()),
        service_types=tuple(body.get("service_types") or ()),
    )


def segment(body: Json) -> Segment:
    return _read(Segment, body)


def network(body: Json, subnets: Iterable[Subnet], segments: Iterable[Segment]) -> Net:
    physical = (each.get("provider:physical_network") for each in body.get("segments") or [body])
    return Net(
        id=body["id"],
        name=body.get("name") or "",
        project_id=body["project_id"],
        external=bool(body.get("router:external")),
        port_security_enabled=body.get("port_security_enabled") is not False,
        dns_domain=body.get("dns_domain") or "",
        qos_policy_id=body.get("qos_policy_id"),
        mtu=body.get("mtu"),
        physical_network=next(filter(None, physical), None),
        network_type=body.get("provider:network_type"),
        subnets=tuple(subnets),
        segments=tuple(segments),
        revision=body.get("revision_number"),
    )


def floating_ip(body: Json) -> FloatingIp:
    return FloatingIp(
        port_id=body["port_id"],
        fixed_ip_address=body["fixed_ip_address"],
        floating_ip_address=body["floating_ip_address"],
    )


def binding(body: Json) -> Binding:
    return Binding(
        host=body["host"],
        active=body["status"] == "ACTIVE",
        vif_type=body["vif_type"],
        profile=body.get("profile") or {},
    )


def subport_ids(parent: Json) -> list[str]:
    return [each["port_id"] for each in (parent.get("trunk_details") or {}).get("sub_ports", ())]


def new_port_body(new: NewPort) -> Json:
    body = _written(new) | {"fixed_ips": _addresses(new.fixed_ips)}
    # With no project, Neutron would give the port to the account that asks. So send even "".
    always = () if new.description == keepers.DESCRIPTION else ("project_id",)
    return {"port": {name: value for name, value in body.items() if value or name in always}}


def change_body(change: PortChange, old: Port) -> Json:
    body = _written(change)
    del body["drop_subnets"]
    if change.fixed_ips is not None or change.drop_subnets:
        kept = (
            change.fixed_ips
            if change.fixed_ips is not None
            else [each for each in old.fixed_ips if each.subnet_id not in change.drop_subnets]
        )
        body["fixed_ips"] = _addresses(kept) + [
            {"subnet_id": each, "delete_subnet": True} for each in change.drop_subnets
        ]
    return {"port": {key: value for key, value in body.items() if value is not None}}


def _addresses(addresses: Iterable[FixedIp]) -> list[Json]:
    return [{key: value for key, value in vars(each).items() if value} for each in addresses]
