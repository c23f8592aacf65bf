"""What Neutron and Placement hold, as the gateways report it and change it."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

# These need a PCI address, which only the compute host knows.
PCI_VNIC_TYPES = frozenset(
    {"direct", "direct-physical", "macvtap", "virtio-forwarder", "vdpa", "remote-managed"}
)

Resources = dict[str, int]


@dataclass(frozen=True, kw_only=True)
class Route:
    destination: str
    nexthop: str


@dataclass(frozen=True, kw_only=True)
class Subnet:
    id: str
    cidr: str
    segment_id: str | None = None
    gateway_ip: str | None = None
    enable_dhcp: bool = False
    dhcp_server: str | None = None
    dns_nameservers: tuple[str, ...] = ()
    host_routes: tuple[Route, ...] = ()
    ipv6_address_mode: str | None = None
    ipv6_ra_mode: str | None = None
    service_types: tuple[str, ...] = ()

    @property
    def ip_version(self) -> int:
        return 6 if ":" in self.cidr else 4

    def serves(self, owner: str | None) -> bool:
        """Whether it gives addresses to ports with this device_owner; None means any server."""
        if owner is None and any(each.startswith("compute:") for each in self.service_types):
            return True
        return not self.service_types or owner in self.service_types

    @property
    def automatic(self) -> bool:
        """Whether addresses derive from the MAC. Every port gets one, and they never run out."""
        return not {self.ipv6_address_mode, self.ipv6_ra_mode}.isdisjoint(
            {"slaac", "dhcpv6-stateless"}
        )


@dataclass(frozen=True, kw_only=True)
class Segment:
    id: str
    name: str = ""
    physical_network: str | None = None

    @property
    def label(self) -> str:
        return self.name or self.physical_network or ""


@dataclass(frozen=True, kw_only=True)
class Net:
    """A network. `segments` is filled only if it is routed."""

    id: str
    name: str = ""
    project_id: str = ""
    external: bool = False
    port_security_enabled: bool = True
    dns_domain: str = ""
    qos_policy_id: str | None = None
    mtu: int | None = None
    physical_network: str | None = None  # It is taken from the first segment that has one.
    network_type: str | None = None  # None if there are several segments.
    subnets: tuple[Subnet, ...] = ()
    segments: tuple[Segment, ...] = ()
    # It rises when the network, its sharing or a subnet changes, except for DNS servers and routes.
    revision: int | None = field(default=None, compare=False)

    @property
    def routed(self) -> bool:
        return bool(self.segments)

    @property
    def label(self) -> str:
        """The network as a message names it."""
        return f"{self.name} ({self.id})" if self.name else self.id

    def subnet(self, subnet_id: str) -> Subnet | None:
        return next((subnet for subnet in self.subnets if subnet.id == subnet_id), None)

    def subnets_of(self, addresses: Iterable["FixedIp"]) -> tuple[Subnet, ...]:
        return tuple(filter(None, (self.subnet(address.subnet_id) for address in addresses)))

    def segment_of(self, addresses: Iterable["FixedIp"]) -> str | None:
        return next(filter(None, (each.segment_id for each in self.subnets_of(addresses))), None)


@dataclass(frozen=True, kw_only=True)
class FixedIp:
    """An address. In a request, an empty `ip_address` means any in the subnet."""

    subnet_id: str
    ip_address: str = ""

    @property
    def follows_mac(self) -> bool:
        """Whether it is a SLAAC address, which Neutron derives and nobody can ask for."""
        return ipaddress.ip_address(self.ip_address).packed[11:13] == b"\xff\xfe"


@dataclass(frozen=True, kw_only=True)
class FloatingIp:
    port_id: str
    fixed_ip_address: str
    floating_ip_address: str


@dataclass(frozen=True, kw_only=True)
class RequestGroup:
    """Resources that one provider with these traits must give."""

    id: str
    resources: Resources
    required: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ResourceRequest:
    groups: tuple[RequestGroup, ...] = ()
    same_subtree: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Port:
    id: str
    network_id: str
    project_id: str
    mac_address: str
    revision: int = 0
    name: str = ""
    description: str = ""
    fixed_ips: tuple[FixedIp, ...] = ()
    ip_allocation: str = "immediate"
    device_id: str = ""
    device_owner: str = ""
    host: str = ""
    vif_type: str = "unbound"
    vif_details: dict[str, Any] = field(default_factory=dict)
    vnic_type: str = "normal"
    profile: dict[str, Any] = field(default_factory=dict)
    status: str = "DOWN"
    admin_state_up: bool = True
    dns_name: str | None = None  # None if Neutron has no DNS extension.
    resource_request: ResourceRequest = ResourceRequest()
    has_subports: bool = field(default=False, compare=False)  # It is the parent of a trunk.

    @property
    def bound(self) -> bool:
        return bool(self.host) and self.vif_type not in ("unbound", "binding_failed")

    @property
    def has_added_address(self) -> bool:
        """A bind takes one address of each IP version, apart from those that follow the MAC."""
        versions = [":" in each.ip_address for each in self.fixed_ips if not each.follows_mac]
        return len(versions) > len(set(versions))

    @property
    def needs_pci(self) -> bool:
        return self.vnic_type in PCI_VNIC_TYPES

    @property
    def bound_by_ironic(self) -> bool:
        """Ironic binds it to its own node, which is not the host that Nova names."""
        return self.vnic_type in ("baremetal", "smart-nic")


def host_of(ports: Iterable[Port]) -> str | None:
    """The host of the first port that has one."""
    return next((port.host for port in ports if port.host), None)


@dataclass(frozen=True, kw_only=True)
class Interface:
    """One of nova-network's virtual interfaces, described as a bound port."""

    port: Port
    network: Net
    floating_ips: tuple[FloatingIp, ...] = ()


@dataclass(frozen=True, kw_only=True)
class NewPort:
    """With no `fixed_ips` Neutron chooses; with no `security_groups` it gives the default."""

    network_id: str
    project_id: str
    description: str = ""
    device_id: str = ""
    device_owner: str = ""
    fixed_ips: tuple[FixedIp, ...] = ()
    security_groups: tuple[str, ...] = ()
    # Only a keeper, and a port that is made again in place of a deleted one, have these.
    mac_address: str = ""
    name: str = ""
    vnic_type: str = ""
    profile: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class PortChange:
    """One PUT. None leaves a field alone."""

    device_id: str | None = None
    device_owner: str | None = None
    host: str | None = None
    profile: dict[str, Any] | None = None
    description: str | None = None
    dns_name: str | None = None
    fixed_ips: tuple[FixedIp, ...] | None = None
    drop_subnets: tuple[str, ...] = ()  # SLAAC addresses outlive `fixed_ips` unless named here.


@dataclass(frozen=True, kw_only=True)
class Binding:
    host: str
    active: bool
    vif_type: str
    profile: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """All that one consumer holds. `generation` is None if Placement does not know it."""

    consumer: str
    providers: dict[str, Resources] = field(default_factory=dict)
    generation: int | None = None
    project_id: str = ""
    user_id: str = ""
    consumer_type: str | None = None  # Nova's consumers have no type.
