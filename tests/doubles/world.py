"""The builder for the doubles."""

import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from flows.model.clouds import CloudName
from flows.model.resources import (
    Allocation,
    Binding,
    FixedIp,
    FloatingIp,
    Net,
    NewPort,
    Port,
    PortChange,
    Resources,
    Segment,
    Subnet,
)
from flows.model.traits import TUNNEL_TRAIT
from flows.runtime import gateways
from tests.doubles.builder import Builder, Sub, sub
from tests.doubles.ipam import Addresses
from tests.doubles.neutron import Neutron, trait
from tests.doubles.placement import Placement
from tests.doubles.state import Host, NetworkRow, Provider, State, atomic

# As in the sandbox.
HOSTS = {"a1": "rack-a", "a2": "rack-a", "b1": "rack-b", "b2": "rack-b"}
RESOURCES = {"VCPU": 64, "MEMORY_MB": 262144, "DISK_GB": 2000}


class Identity:
    def __init__(self, state: State) -> None:
        self._state = state

    def project_exists(self, project_id: str) -> bool:
        return project_id in self._state.projects


class Nova:
    """Absent until `state.nova_hosts` is set."""

    def __init__(self, state: State) -> None:
        self._state = state

    def present(self) -> bool:
        return self._state.nova_hosts is not None

    def has(self, server: str) -> bool:
        return server in self._state.nova_servers


class World(Builder):
    """`hosts` gives each host's rack. `state` has what only the doubles can show or change."""

    name = CloudName(url="doubles.invalid")

    def __init__(self, seed: int = 0, hosts: Mapping[str, str] = HOSTS) -> None:
        super().__init__()
        self.state = State(seed)
        self._neutron, self._placement = Neutron(self.state), Placement(self.state)
        self._trunks: dict[str, str] = {}
        self._floating = ipaddress.ip_network("100.64.0.0/10").hosts()
        for name, rack in hosts.items():
            self.add_host(name, rack)

    def network(
        self, request_id: str | None = None, user_token: str | None = None
    ) -> gateways.Network:
        return self.tapped("network", Neutron(self.state, user_token), request_id)

    def placement(self, request_id: str | None = None) -> gateways.Placement:
        return self.tapped("placement", self._placement, request_id)

    def identity(self, request_id: str | None = None) -> Identity:
        return self.tapped("identity", Identity(self.state), request_id)

    def nova(self, request_id: str | None = None) -> Nova:
        return self.tapped("nova", Nova(self.state), request_id)

    def is_named(self, name: CloudName) -> bool:
        return name == self.name

    def close(self) -> None:
        """As `Cloud.close`; there are no connections."""

    @atomic
    def add_host(
        self,
        name: str,
        *racks: str,
        resources: Resources = RESOURCES,
        kbps: int = 10_000_000,
        kpps: int = 10_000,
    ) -> None:
        """It has a bridge to each rack and to "fabric", and two SR-IOV functions on "fabric"."""
        state = self.state
        host = Host(name, frozenset({*racks, "fabric"}), [])

        def add(label: str, parent: Provider | None, totals: Resources, *traits: str) -> Provider:
            provider = Provider(
                state.new_id(),
                f"{parent.name}:{label}" if parent else label,
                name,
                parent,
                dict(totals),
                frozenset(traits),
            )
            host.providers.append(provider)
            state.providers[provider.id] = provider
            state.classes.update(totals)
            return provider

        bandwidth = {"NET_BW_EGR_KILOBIT_PER_SEC": kbps, "NET_BW_IGR_KILOBIT_PER_SEC": kbps}
        normal = trait("VNIC_TYPE", "normal")
        root = add(name, None, resources)
        switch = add(
            "Open vSwitch agent", root, {"NET_PACKET_RATE_KILOPACKET_PER_SEC": kpps}, normal
        )
        for index, rack in enumerate(racks):
            add(f"br-rack{index or ''}", switch, bandwidth, normal, trait("PHYSNET", rack))
        add("br-fabric", switch, bandwidth, normal, trait("PHYSNET", "fabric"))
        sriov = add("NIC Switch agent", root, {})
        for function in ("pf0", "pf1"):
            add(
                function,
                sriov,
                bandwidth,
                trait("PHYSNET", "fabric"),
                *(trait("VNIC_TYPE", each) for each in ("direct", "macvtap", "direct-physical")),
            )
        state.hosts[name] = host
        for physnet in sorted(host.physnets):
            state.hosts_on[physnet][name] = host

    @atomic
    def carry_tunnels(self, name: str) -> None:
        """Give the provider with this name the trait of tunnels too."""
        [provider] = [each for each in self.state.providers.values() if each.name == name]
        provider.traits |= {TUNNEL_TRAIT}
        self.state.tunnel_providers.append(provider)

    @atomic
    def add_project(self) -> str:
        self.state.projects.add(project := self.state.new_id().replace("-", ""))
        return project

    @atomic
    def add_token(self, project: str, *, admin: bool = False) -> str:
        self.state.tokens[token := "token-" + self.state.new_id()] = project
        if admin:
            self.state.admin_tokens.add(token)
        return token

    def add_network(
        self, project: str, *subnets: str | Sub, physnet: str | None = None, **fields: Any
    ) -> Net:
        return self._add_network(
            project,
            [(None, sub(each)) for each in subnets],
            (),
            physical_network=physnet,
            network_type="vlan" if physnet else "vxlan",
            mtu=1500 if physnet else 1450,
            **fields,
        )

    @atomic
    def add_routed_network(
        self, project: str, racks: Mapping[str, Sequence[str | Sub]], **fields: Any
    ) -> Net:
        state = self.state
        segments = tuple(Segment(id=state.new_id(), physical_network=rack) for rack in racks)
        subnets = [
            (segment.id, sub(each))
            for segment in segments
            for each in racks[segment.physical_network]
        ]
        for segment in segments:
            if any(
                ":" not in sub(each).cidr and sub(each).size != 0
                for each in racks[segment.physical_network]
            ):
                aggregate = state.segment_aggregates[segment.id] = state.new_id()
                state.aggregates[aggregate] = segment.physical_network
        return self._add_network(
            project,
            subnets,
            segments,
            physical_network=next(iter(racks)),
            network_type="vlan" if len(racks) == 1 else None,
            mtu=1500,
            **fields,
        )

    @atomic
    def _add_network(
        self,
        project: str,
        specs: Sequence[tuple[str | None, Sub]],
        segments: tuple[Segment, ...],
        admin_state_up: bool = True,
        **fields: Any,
    ) -> Net:
        state = self.state
        subnets = tuple(
            Subnet(
                id=state.new_id(),
                cidr=spec.cidr,
                segment_id=segment,
                enable_dhcp=spec.dhcp,
                gateway_ip=str(ipaddress.ip_network(spec.cidr)[1]),
                ipv6_address_mode="slaac" if spec.slaac else None,
                ipv6_ra_mode="slaac" if spec.slaac else None,
                service_types=spec.service_types,
            )
            for segment, spec in specs
        )
        shared = fields.pop("shared", False)
        net = Net(
            id=state.new_id(),
            project_id=project,
            subnets=subnets,
            segments=segments,
            revision=1,
            **fields,
        )
        addresses = Addresses(net, [spec.size for _, spec in specs], state.chance)
        state.networks[net.id] = NetworkRow(net, addresses, admin_state_up)
        state.subnets.update((each.id, each) for each in subnets)
        state.networks_of[project].append(net.id)
        if shared:
            self.share("network", net.id, "*")
        return net

    @atomic
    def add_policy(self, kbps: int, kpps: int | None = None) -> str:
        self.state.policies[policy := self.state.new_id()] = kbps, kpps
        return policy

    @atomic
    def add_security_group(self, project: str, name: str) -> str:
        group = self.state.new_id()
        self._neutron.groups_of(project)[group] = self.state.groups[group] = name
        return group

    @atomic
    def share(self, kind: str, object_id: str, project: str) -> None:
        self.state.grants[kind, project].add(object_id)

    def set_quota(self, project: str, ports: int) -> None:
        self.state.quotas[project] = ports

    def enable_auto_allocation(self) -> None:
        self.state.make_auto_network = lambda project: (
            self.add_network(
                project, Sub("192.168.0.0/24", dhcp=True), name="auto_allocated_network"
            ).id
        )

    @atomic
    def add_port(
        self,
        project: str,
        network: Net,
        *,
        fixed_ips: Sequence[FixedIp] | None = None,
        vnic_type: str = "normal",
        qos_policy_id: str | None = None,
        **fields: Any,
    ) -> Port:
        port = self._neutron.create(
            NewPort(network_id=network.id, project_id=project),
            fixed_ips,
            vnic_type,
            qos_policy_id,
            fields.pop("mac_address", None),
        )
        return self.edit_port(port.id, **fields) if fields else port

    @atomic
    def edit_port(self, port_id: str, **fields: Any) -> Port:
        name = fields.pop("name", None)
        self._neutron.update(port_id, PortChange(**fields), None)
        if name is not None:
            self.touch(port_id, name=name)
        return self.state.ports[port_id].port

    @atomic
    def touch(self, port_id: str, **fields: Any) -> None:
        """Set any field and count a revision, as when an agent reports the port ACTIVE."""
        row = self.state.ports[port_id]
        row.port = replace(row.port, **fields, revision=row.port.revision + 1)

    def remove_port(self, port_id: str) -> None:
        self._neutron.delete(port_id, None)

    @atomic
    def add_floating_ip(self, port: Port) -> str:
        row = self.state.ports[port.id]
        fixed = next(each.ip_address for each in row.port.fixed_ips if ":" not in each.ip_address)
        address = str(next(self._floating))
        row.floating_ips.append(
            FloatingIp(port_id=port.id, fixed_ip_address=fixed, floating_ip_address=address)
        )
        return address

    @atomic
    def add_trunk(self, parent: Port, *subports: Port) -> str:
        row = self.state.ports[parent.id]
        trunk = row.trunk = self.state.new_id()
        if subports:
            row.subports = tuple(each.id for each in subports)
            row.port = replace(row.port, has_subports=True)
        self._trunks[trunk] = parent.id
        return trunk

    @atomic
    def remove_trunk(self, trunk_id: str) -> None:
        self.state.ports[self._trunks.pop(trunk_id)].trunk = None

    def kill_agent(self, host: str) -> None:
        self.state.hosts[host].alive = False

    def revive_agent(self, host: str) -> None:
        self.state.hosts[host].alive = True

    def port(self, port_id: str) -> Port | None:
        return row.port if (row := self.state.ports.get(port_id)) else None

    @atomic
    def ports(self, project: str) -> list[Port]:
        return list(self._neutron.ports(self.state.by_project.get(project, ())).values())

    def groups_of(self, port_id: str) -> set[str]:
        return set(self.state.ports[port_id].groups)

    def bindings(self, port_id: str) -> list[Binding]:
        return self._neutron.bindings(port_id)

    def allocation(self, consumer: str) -> Allocation:
        return self._placement.allocation(consumer)

    def provider_name(self, provider: str) -> str:
        return self.state.providers[provider].name
