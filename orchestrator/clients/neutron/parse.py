"""Convert between Neutron's JSON and `flows.model`. Each `*_FIELDS` lists what a parser reads."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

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

PORT_FIELDS = (
    "id",
    "network_id",
    "project_id",
    "mac_address",
    "revision_number",
    "name",
    "description",
    "fixed_ips",
    "ip_allocation",
    "device_id",
    "device_owner",
    "binding:host_id",
    "binding:vif_type",
    "binding:vif_details",
    "binding:vnic_type",
    "binding:profile",
    "status",
    "admin_state_up",
    "dns_name",
    "resource_request",
)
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
SUBNET_FIELDS = (
    "id",
    "network_id",
    "cidr",
    "segment_id",
    "gateway_ip",
    "enable_dhcp",
    "dns_nameservers",
    "host_routes",
    "ipv6_address_mode",
    "ipv6_ra_mode",
    "service_types",
)
SEGMENT_FIELDS = ("id", "network_id", "name", "physical_network")
FLOATING_IP_FIELDS = ("id", "port_id", "fixed_ip_address", "floating_ip_address")
AGENT_FIELDS = ("id", "host", "configurations")
LIVENESS_FIELDS = (*AGENT_FIELDS, "alive", "agent_type")

_BANDWIDTH = {"egress": "NET_BW_EGR_KILOBIT_PER_SEC", "ingress": "NET_BW_IGR_KILOBIT_PER_SEC"}
_PACKET_RATE = {
    "egress": "NET_PACKET_RATE_EGR_KILOPACKET_PER_SEC",
    "ingress": "NET_PACKET_RATE_IGR_KILOPACKET_PER_SEC",
    "any": "NET_PACKET_RATE_KILOPACKET_PER_SEC",
}


def port(body: Json) -> Port:
    return Port(
        id=body["id"],
        network_id=body["network_id"],
        project_id=body["project_id"],
        mac_address=body["mac_address"],
        revision=body.get("revision_number", 0),
        name=body.get("name") or "",
        description=body.get("description") or "",
        fixed_ips=tuple(
            FixedIp(subnet_id=each["subnet_id"], ip_address=each["ip_address"])
            for each in body["fixed_ips"]
        ),
        ip_allocation=body.get("ip_allocation") or "immediate",
        device_id=body.get("device_id") or "",
        device_owner=body.get("device_owner") or "",
        host=body.get("binding:host_id") or "",
        vif_type=body.get("binding:vif_type") or "unbound",
        vif_details=body.get("binding:vif_details") or {},
        vnic_type=body.get("binding:vnic_type") or "normal",
        profile=body.get("binding:profile") or {},
        status=body.get("status") or "DOWN",
        admin_state_up=body.get("admin_state_up", True),
        dns_name=body.get("dns_name"),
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
    return Subnet(
        id=body["id"],
        cidr=body["cidr"],
        segment_id=body.get("segment_id"),
        gateway_ip=body.get("gateway_ip"),
        enable_dhcp=bool(body.get("enable_dhcp")),
        dhcp_server=dhcp_servers.get(body["id"]),
        dns_nameservers=tuple(body.get("dns_nameservers") or ()),
        host_routes=tuple(
            Route(destination=route["destination"], nexthop=route["nexthop"])
            for route in body.get("host_routes") or ()
        ),
        ipv6_address_mode=body.get("ipv6_address_mode"),
        ipv6_ra_mode=body.get("ipv6_ra_mode"),
        service_types=tuple(body.get("service_types") or ()),
    )


def segment(body: Json) -> Segment:
    return Segment(
        id=body["id"], name=body.get("name") or "", physical_network=body.get("physical_network")
    )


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


def mapped_networks(agent: Json) -> frozenset[str] | None:
    """The physical networks of a layer 2 agent; None for any other agent."""
    settings = agent.get("configurations") or {}
    mappings = [
        settings[key]
        for key in ("bridge_mappings", "interface_mappings", "device_mappings")
        if key in settings
    ]
    if "bridge-mappings" in settings:  # OVN's, as "physnet:bridge,...".
        mappings.append(
            [
                pair.partition(":")[0].strip()
                for pair in (settings["bridge-mappings"] or "").split(",")
                if pair
            ]
        )
    return frozenset(name for each in mappings for name in each or ()) if mappings else None


def binds_ports(agent: Json) -> bool:
    """OVN's helpers report the mappings of their chassis, but no binding depends on them."""
    helper = agent.get("agent_type") in ("OVN Metadata agent", "OVN Neutron agent")
    return not helper and mapped_networks(agent) is not None


def is_sriov(agent: Json) -> bool:
    return "device_mappings" in agent["configurations"]


def cannot_bind(agents: list[Json], *, pci: bool) -> bool:
    """Whether a host has agents for this kind of port, and all of them are dead.

    A host can keep the dead agent of a backend that it no longer uses. A port with a PCI device
    needs the SR-IOV agent, or else a switch that offloads it.
    """
    binding = [each for each in agents if binds_ports(each)]
    sriov = [each for each in binding if is_sriov(each)]
    needed = sriov if pci and sriov else [each for each in binding if each not in sriov]
    return bool(needed) and not any(each["alive"] for each in needed)


def live_networks(agents: list[Json], *, pci: bool) -> frozenset[str] | None:
    """The physical networks on which a host can bind such a port; None if its agents are dead."""
    if cannot_bind(agents, pci=pci):
        return None
    usable = (each for each in agents if each["alive"] and (pci or not is_sriov(each)))
    return frozenset(name for each in usable for name in mapped_networks(each) or ())


def new_port_body(new: NewPort) -> Json:
    body: Json = {"network_id": new.network_id, "project_id": new.project_id}
    optional = {
        "description": new.description,
        "device_id": new.device_id,
        "device_owner": new.device_owner,
        "fixed_ips": _addresses(new.fixed_ips),
        "security_groups": new.security_groups,
        "mac_address": new.mac_address,
        "name": new.name,
        "binding:vnic_type": new.vnic_type,
    }
    return {"port": body | {key: value for key, value in optional.items() if value}}


def change_body(change: PortChange, old: Port) -> Json:
    body: Json = {
        "device_id": change.device_id,
        "device_owner": change.device_owner,
        "binding:host_id": change.host,
        "binding:profile": change.profile,
        "description": change.description,
        "dns_name": change.dns_name,
    }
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
