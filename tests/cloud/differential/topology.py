"""Build a case's networks and zones. The next case can use them too, unless they were changed."""

import ipaddress
from dataclasses import dataclass, field

import layouts

from .quick_lab import QuickLab

IPV6_MODES = {"slaac": "slaac", "stateful": "dhcpv6-stateful", "stateless": "dhcpv6-stateless"}
SERVICE_TYPES = {"servers": layouts.SERVER_OWNERS, "routers": ["network:router_gateway"]}
POOL_SIZES, ROOMY = {"full": 1, "last": 1}, 7


@dataclass
class Place:
    """A segment of a routed network, or the whole of any other network."""

    name: str
    segment_id: str | None
    subnets: list = field(default_factory=list)

    def untyped_ipv4(self):
        return [each for each in self.subnets if each["kind"] not in (*IPV6_MODES, *SERVICE_TYPES)]


class Topology:
    def __init__(self):
        self.lab, self.wanted, self.changed = None, None, False

    def provide(self, case):
        wanted = case.get("zones"), case["networks"]
        if wanted == self.wanted and not self.changed:
            return
        self.close()
        self.lab, self.case, self.changed = QuickLab(), case, False
        self.names, self.subnet_names, self.networks, self.places = {}, {}, [], []
        if case.get("zones"):
            layouts.zone_per_rack(self.lab)
        for network in case["networks"]:
            self._network(network)
        for place in sum(self.places, []):
            if place.segment_id and any(each["ip_version"] == 4 for each in place.subnets):
                self.lab.await_aggregate(place.segment_id, place.name)
        self.wanted = wanted

    def close(self):
        lab, self.lab, self.wanted = self.lab, None, None
        if lab:
            lab.undo.close()

    def limit(self):
        """A QoS policy that asks nothing of Placement."""
        policy = self.lab.admin.create("neutron", "/qos/policies", "policy", shared=True)
        path = f"/qos/policies/{policy['id']}"
        self.lab.last.callback(self.lab.remove, "neutron", path)
        rule = "bandwidth_limit_rule"
        self.lab.admin.create("neutron", f"{path}/{rule}s", rule, max_kbps=1000)
        self.names[policy["id"]] = "limit"
        return policy["id"]

    def guarantee(self):
        policy = self.lab.min_bandwidth()
        self.names[policy] = "guarantee"
        return policy

    def add_subnet(self, index, place, kind):
        """Subnets between which Neutron chooses freely get the same name."""
        network, number = self.networks[index], 100 + len(self.subnet_names)
        dhcp = self.case["networks"][index].get("dhcp", False)
        if mode := IPV6_MODES.get(kind):
            cidr = ipaddress.ip_network(f"2001:db8:{number}::/64")
            fields = {"ipv6_address_mode": mode, "ipv6_ra_mode": mode, "enable_dhcp": True}
        else:
            cidr = ipaddress.ip_network(f"198.19.{number}.0/24")
            fields = {"enable_dhcp": dhcp, "service_types": SERVICE_TYPES.get(kind, [])}
            if dhcp:
                fields["dns_nameservers"] = ["198.19.99.53"]
                fields["host_routes"] = [{"destination": "198.19.98.0/24", "nexthop": str(cidr[3])}]
        if kind not in ("slaac", "stateless"):
            last = cidr[9 + POOL_SIZES.get(kind, ROOMY)]
            fields["allocation_pools"] = [{"start": str(cidr[10]), "end": str(last)}]
        if place.segment_id:
            fields["segment_id"] = place.segment_id
        subnet = self.lab.admin.create(
            "neutron",
            "/subnets",
            "subnet",
            network_id=network["id"],
            project_id=network["project_id"],
            cidr=str(cidr),
            ip_version=cidr.version,
            **fields,
        )
        name = f"net{index} {place.name} {kind if mode or kind in SERVICE_TYPES else 'untyped'}"
        self.names[subnet["id"]] = self.subnet_names[str(cidr)] = name
        place.subnets.append({**subnet, "kind": kind})
        if kind == "full":
            self.lab.bystander(network, fixed_ips=[{"ip_address": str(cidr[10])}])
        return subnet

    def _network(self, wanted):
        lab, index, owner = self.lab, len(self.networks), wanted["owner"]
        physnets = [place for place, _ in wanted["subnets"]]
        fields = {
            "name": f"net{index}",
            "shared": "shared" in owner,
            "router:external": "external" in owner,
            "port_security_enabled": not wanted.get("no_security"),
        }
        vlan = {"network_type": "vlan", "segmentation_id": 4001 + index}
        if wanted["kind"] != "overlay":
            first = {**vlan, "physical_network": physnets[0]}
            fields |= {f"provider:{key}": value for key, value in first.items()}
        if owner == "user":
            fields["project_id"] = lab.project
        if wanted.get("dns_domain"):
            fields["dns_domain"] = "example.org."
        if qos := wanted.get("qos"):
            fields["qos_policy_id"] = self.limit() if qos == "limit" else self.guarantee()
        network = lab.make("network", **fields)
        self.networks.append(network)
        self.names[network["id"]] = f"net{index}"
        if owner == "rbac":
            lab.admin.create(
                "neutron",
                "/rbac-policies",
                "rbac_policy",
                object_type="network",
                object_id=network["id"],
                action="access_as_shared",
                target_tenant=lab.project,
            )
        for physnet in physnets[1:]:
            fields = {**vlan, "physical_network": physnet, "network_id": network["id"]}
            lab.admin.create("neutron", "/segments", "segment", **fields)
        self.places.append([])
        for name, kinds in wanted["subnets"]:
            routed = wanted["kind"] == "routed"
            place = Place(name, layouts.segment(lab, network, name)["id"] if routed else None)
            self.places[index].append(place)
            for kind in kinds.split():
                self.add_subnet(index, place, kind)
            if wanted.get("dhcp") and (served := place.untyped_ipv4()):
                ips = [{"ip_address": address(subnet, 2)} for subnet in served]
                self.lab.bystander(network, device_owner="network:dhcp", fixed_ips=ips)


def address(subnet, offset):
    return str(ipaddress.ip_network(subnet["cidr"])[offset])
