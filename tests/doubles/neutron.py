"""`flows.runtime.gateways.Network` over the shared state."""

import copy
import logging
import re
import uuid
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from flows.model.errors import Code, PortError
from flows.model.keepers import FloatingLink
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
    Subnet,
)
from tests.doubles.ipam import Refusal
from tests.doubles.state import PortRow, State, atomic

LOG = logging.getLogger(__name__)

_LABEL = re.compile(r"(?!-)[a-z0-9-]{1,63}(?<!-)")
_SRIOV = ("direct", "macvtap", "direct-physical")


def trait(prefix: str, name: str) -> str:
    return f"CUSTOM_{prefix}_{re.sub('[^0-9A-Za-z]+', '_', name).upper()}"


def _error(code: Code, subject: str) -> PortError:
    return PortError(code, f"{code.meaning} ({subject})")


class Neutron:
    def __init__(self, state: State, user_token: str | None = None) -> None:
        self.state, self._token = state, user_token

    @property
    def acts_as_user(self) -> bool:
        return bool(self._token)

    def supports(self, extension: str) -> bool:
        return extension in self.state.extensions

    @atomic
    def networks(self, ids: Collection[str], *, fresh: bool = False) -> dict[str, Net]:
        return {each: self.state.networks[each].net for each in ids if each in self.state.networks}

    @property
    def cached_networks(self) -> Collection[str]:
        return self.state.networks

    def revisions(self, ids: Collection[str]) -> dict[str, int | None]:
        return {key: each.revision for key, each in self.networks(ids).items()}

    @atomic
    def subnets(self, ids: Collection[str]) -> dict[str, Subnet]:
        return {each: self.state.subnets[each] for each in ids if each in self.state.subnets}

    @atomic
    def usable_networks(self, project_id: str, *, enabled_only: bool) -> list[str]:
        own = {
            each
            for each in self.state.networks_of.get(project_id, ())
            if self.state.networks[each].enabled or not enabled_only
        }
        return sorted(own | self.shared_with("network", project_id))

    @atomic
    def ports_left(self, project_id: str) -> int | None:
        limit = self.state.quotas.get(project_id, -1)
        return None if limit < 0 else limit - len(self.state.by_project[project_id])

    @atomic
    def shared_with(
        self, kind: str, project_id: str, ids: Collection[str] | None = None
    ) -> set[str]:
        own, public = (self.state.grants.get((kind, each), set()) for each in (project_id, "*"))
        return (
            own | public if ids is None else {each for each in ids if each in own or each in public}
        )

    @atomic
    def visible_networks(self, ids: Collection[str]) -> set[str]:
        found = self.networks(ids)
        if not (ids and self._is_member()):
            return set(found)
        project = self.state.tokens[self._token]
        public = {key for key, net in found.items() if net.external or net.project_id == project}
        return public | self.shared_with("network", project, found)

    @atomic
    def security_groups_of(self, port_id: str) -> set[str]:
        return set(self.state.ports[port_id].groups) if port_id in self.state.ports else set()

    def check_auto_allocation(self, project_id: str) -> None:
        if self._is_member():
            self._enforce(project_id, {"get_auto_allocated_topology": True})
        if not (self.state.make_auto_network and self.supports("auto-allocated-topology")):
            raise _error(Code.NO_AUTO_NETWORK, f"project {project_id}")

    @atomic
    def auto_allocate(self, project_id: str) -> str:
        self.check_auto_allocation(project_id)
        if project_id not in self.state.auto_networks:
            self.state.auto_networks[project_id] = self.state.make_auto_network(project_id)
        return self.state.auto_networks[project_id]

    @atomic
    def security_groups(
        self, *, project_id: str | None = None, ids: Collection[str] | None = None
    ) -> dict[str, str]:
        groups = self.state.groups if project_id is None else self.groups_of(project_id)
        return (
            dict(groups) if ids is None else {each: groups[each] for each in ids if each in groups}
        )

    def groups_of(self, project_id: str) -> dict[str, str]:
        """The first is the default group, made when it is first needed."""
        if project_id not in self.state.groups_of:
            self.state.groups_of[project_id] = {self.state.new_id(): "default"}
            self.state.groups |= self.state.groups_of[project_id]
        return self.state.groups_of[project_id]

    @atomic
    def free_addresses(self, network_ids: Collection[str], enough: int = 1) -> dict[str, int]:
        return {
            subnet: pool.free
            for each in network_ids
            if each in self.state.networks
            for subnet, pool in self.state.networks[each].addresses.pools.items()
        }

    @atomic
    def physical_networks(
        self, hosts: Collection[str] | None, *, fresh: bool = False
    ) -> dict[str, frozenset[str]]:
        known = self.state.hosts
        return {
            host: known[host].physnets
            for host in (known if hosts is None else hosts)
            if host in known
        }

    @atomic
    def wiring(self, *, pci: bool, fresh: bool = False) -> dict[str, frozenset[str] | None]:
        hosts = self.state.hosts
        return {name: host.physnets if host.alive else None for name, host in hosts.items()}

    @atomic
    def dead_hosts(self, hosts: Collection[str] | None, *, pci: bool) -> set[str]:
        dead = {name for name, host in self.state.hosts.items() if not host.alive}
        return dead if hosts is None else dead.intersection(hosts)

    def expected_request(self, network: Net, *, fresh: bool = False) -> ResourceRequest:
        return self._request(network, network.qos_policy_id, "normal", "")

    def _request(
        self, net: Net, policy: str | None, vnic_type: str, port_id: str
    ) -> ResourceRequest:
        if policy not in self.state.policies:
            return ResourceRequest()
        kbps, kpps = self.state.policies[policy]
        vnic = trait("VNIC_TYPE", vnic_type)
        reach = (
            trait("PHYSNET", net.physical_network)
            if net.physical_network
            else "CUSTOM_NETWORK_TUNNEL_PROVIDER"
        )
        groups = tuple(
            RequestGroup(
                id=str(uuid.uuid5(uuid.NAMESPACE_OID, port_id + name)),
                resources={name: amount},
                required=required,
            )
            for name, amount, required in (
                ("NET_BW_EGR_KILOBIT_PER_SEC", kbps, (reach, vnic)),
                ("NET_PACKET_RATE_KILOPACKET_PER_SEC", kpps, (vnic,)),
            )
            if amount
        )
        if not self.supports("port-resource-request-groups"):  # Then it has only bandwidth.
            return ResourceRequest(groups=(replace(groups[0], id=port_id),))
        return ResourceRequest(groups=groups, same_subtree=tuple(group.id for group in groups))

    @atomic
    def floating_ips(self, port_ids: Collection[str]) -> list[FloatingIp]:
        return [
            floating
            for each in port_ids
            if each in self.state.ports
            for floating in self.state.ports[each].floating_ips
        ]

    def floating_links(self, port_id: str) -> list[FloatingLink]:
        """Here a floating IP's address is its id."""
        return [
            FloatingLink(
                id=each.floating_ip_address,
                external_network="public",
                fixed_ip_address=each.fixed_ip_address,
            )
            for each in self.floating_ips([port_id])
        ]

    @atomic
    def link_floating_ip(self, floating_id: str, port_id: str, *, linked: bool) -> None:
        row = self.state.ports[port_id]
        row.floating_ips[:] = [f for f in row.floating_ips if f.floating_ip_address != floating_id]
        if linked:
            [fixed] = [each.ip_address for each in row.port.fixed_ips if "." in each.ip_address]
            row.floating_ips.append(
                FloatingIp(port_id=port_id, fixed_ip_address=fixed, floating_ip_address=floating_id)
            )

    def external_networks(self, subnet_id: str) -> set[str]:
        return {"public"}

    def forwarded_addresses(self, project_id: str) -> set[str]:
        return set()

    @atomic
    def ports(self, ids: Collection[str]) -> dict[str, Port]:
        # Sorted, because Neutron does not answer in the order asked.
        return {
            each: self.state.ports[each].port for each in sorted(ids) if each in self.state.ports
        }

    @atomic
    def subports(self, parent_id: str) -> list[Port]:
        return list(self.ports(self.state.ports[parent_id].subports).values())

    @atomic
    def ports_of(self, device_id: str) -> list[Port]:
        return list(self.ports(self.state.by_device.get(device_id, ())).values())

    @atomic
    def ports_marked(self, description: str) -> list[Port]:
        return [
            row.port for row in self.state.ports.values() if row.port.description == description
        ]

    def _is_member(self) -> bool:
        """Whether the call has a token with no more than a member's rights."""
        if self._token and self._token not in self.state.tokens:
            raise PortError(Code.CREDENTIALS_REFUSED, "Neutron refused the user's token.")
        return self.acts_as_user and self._token not in self.state.admin_tokens

    def _enforce(self, project_id: str, rules: dict[str, bool]) -> None:
        """`rules` says whether each rule that applies allows a member by default."""
        if (
            self.state.tokens[self._token] != project_id
            or not all(rules.values())
            or self.state.admin_only & rules.keys()
        ):
            raise PortError(Code.NETWORK_FORBIDDEN, "Neutron's policy does not allow you that.")

    def _check_member(self, new: NewPort) -> None:
        project = new.project_id
        self._enforce(project, {})
        if not self.visible_networks([new.network_id]):
            raise _error(Code.NETWORK_NOT_FOUND, f"network {new.network_id}")
        owns = self.state.networks[new.network_id].net.project_id == project
        shared = bool(self.shared_with("network", project, [new.network_id]))
        rules = {"create_port": owns or shared}
        if new.fixed_ips:
            rules["create_port:fixed_ips"] = owns or shared
        if any(each.ip_address for each in new.fixed_ips):
            rules["create_port:fixed_ips:ip_address"] = owns
        self._enforce(project, rules)
        visible = self.groups_of(project).keys() | self.shared_with("security_group", project)
        if not visible.issuperset(new.security_groups):
            raise _error(Code.SECURITY_GROUP_NOT_FOUND, ", ".join(new.security_groups))

    @atomic
    def create_port(self, port: NewPort) -> Port:
        if self._is_member():
            self._check_member(port)
        asked, vnic_type = port.fixed_ips or None, port.vnic_type or "normal"
        made = self.create(port, asked, vnic_type, mac=port.mac_address)
        self.state.created_with[made.id] = self._token
        return made

    def _new_mac(self, network_id: str) -> str:
        while True:
            mac = f"{self.state.base_mac}:{self.state.chance.randbytes(3).hex(':')}"
            if (network_id, mac) not in self.state.by_mac:
                return mac

    @atomic
    def create(
        self,
        new: NewPort,
        asked: Sequence[FixedIp] | None,
        vnic_type: str = "normal",
        policy: str | None = None,
        mac: str | None = None,
    ) -> Port:
        state, subject = self.state, f"network {new.network_id}"
        mac = mac or self._new_mac(new.network_id)
        if max(len(new.description), len(new.device_id)) > 255:
            raise _error(Code.REJECTED, subject)
        if 0 <= state.quotas.get(new.project_id, -1) <= len(state.by_project[new.project_id]):
            raise _error(Code.OVER_QUOTA, f"project {new.project_id}")
        if new.network_id not in state.networks:
            raise _error(Code.NETWORK_NOT_FOUND, subject)
        network = state.networks[new.network_id]
        try:
            addresses = network.addresses.for_create(mac, asked, new.device_owner)
        except Refusal as refusal:
            raise _error(refusal.on_create, subject) from None
        groups = new.security_groups
        if groups and not network.net.port_security_enabled:
            raise _error(Code.SECURITY_GROUP_NOT_APPLICABLE, subject)
        if not all(group in state.groups for group in groups):
            raise _error(Code.SECURITY_GROUP_NOT_FOUND, ", ".join(groups))
        if not groups and network.net.port_security_enabled:
            groups = (next(iter(self.groups_of(new.project_id))),)
        port_id = state.new_id()
        port = Port(
            id=port_id,
            network_id=new.network_id,
            project_id=new.project_id,
            mac_address=mac,
            revision=1,
            name=new.name,
            description=new.description,
            device_id=new.device_id,
            device_owner=new.device_owner,
            fixed_ips=addresses,
            ip_allocation=(
                "deferred"
                if asked is None and network.net.routed
                else "none"
                if asked is not None and not asked
                else "immediate"
            ),
            vnic_type=vnic_type,
            profile=copy.deepcopy(new.profile or {}),
            dns_name="" if self.supports("dns-integration") else None,
            resource_request=self._request(
                network.net, policy or network.net.qos_policy_id, vnic_type, port_id
            ),
        )
        state.ports[port_id] = PortRow(port, groups)
        state.by_mac[new.network_id, mac] = port_id
        state.by_project[new.project_id][port_id] = None
        self._index(port_id, "", new.device_id)
        network.addresses.move(port_id, (), addresses)
        return port

    def _index(self, port_id: str, old_device: str, new_device: str) -> None:
        by_device = self.state.by_device
        if old_device:
            del by_device[old_device][port_id]
            if not by_device[old_device]:
                del by_device[old_device]
        if new_device:
            by_device.setdefault(new_device, {})[port_id] = None

    @atomic
    def update_port(self, port: Port, change: PortChange, *, as_user: bool = False) -> Port:
        if as_user and self.state.tokens.get(self._token) == port.project_id:
            if change.host is not None or change.profile is not None:
                raise _error(Code.REJECTED, f"port {port.id}")
            self.update(port.id, change, port.revision)
            self.state.user_writes.append(port.id)
            return self.state.ports[port.id].port
        if as_user:
            LOG.warning("Updating port %s as the service, for want of a valid token.", port.id)
        return self.update(port.id, change, port.revision)

    @atomic
    def update(self, port_id: str, change: PortChange, revision: int | None) -> Port:
        subject = f"port {port_id}"
        plain = {
            name: value
            for name in ("device_id", "device_owner", "description", "dns_name")
            if (value := getattr(change, name)) is not None
        }
        if "dns_name" in plain:
            plain["dns_name"] = self._dns_name(plain["dns_name"])
        if any(len(value) > 255 for value in plain.values()):
            raise _error(Code.REJECTED, subject)
        row = self.state.ports.get(port_id)
        if row is None or row.broken:
            raise _error(Code.PORT_NOT_FOUND, subject)
        old = row.port
        stale = revision is not None and revision != old.revision
        if stale and plain:
            raise _error(Code.CONCURRENT_UPDATE, subject)
        host = old.host if change.host is None else change.host
        profile = old.profile if change.profile is None else copy.deepcopy(change.profile)
        # Addresses are planned for the old host when the PUT names none.
        physnets = self._physnets(host) if host else None
        addresses = self.state.networks[old.network_id].addresses
        try:
            fixed_ips = addresses.for_update(old, change, physnets)
        except Refusal as refusal:
            raise _error(refusal.on_update, f"network {old.network_id}") from None
        rebound = host != old.host or profile != old.profile
        edited = (
            fixed_ips != old.fixed_ips
            or "dns_name" in plain
            or any(getattr(old, name) != value for name, value in plain.items())
        )
        binds = bool(host) and (rebound or not old.bound)
        if not (rebound or edited or binds):
            return old
        if stale:
            raise _error(Code.CONCURRENT_UPDATE, subject)
        if host in row.inactive:
            self.state.harm.append(f"{subject} was PUT to {host}, which has an inactive binding")
            raise _error(Code.UNAVAILABLE, subject)
        binding = {}
        if rebound or binds:
            vif_type = self._bind(old, fixed_ips, host, profile) if host else "unbound"
            binding = {"vif_type": vif_type, "vif_details": _details(vif_type), "status": "DOWN"}
        row.port = replace(
            old,
            **plain,
            **binding,
            host=host,
            profile=profile,
            fixed_ips=fixed_ips,
            revision=old.revision + (rebound or edited) + 2 * binds,
        )
        if fixed_ips != old.fixed_ips:
            addresses.move(port_id, old.fixed_ips, fixed_ips)
        self._index(port_id, old.device_id, row.port.device_id)
        # A change to nothing but the binding is counted after the reply is made.
        return row.port if edited or binds else replace(row.port, revision=old.revision)

    def _dns_name(self, name: str) -> str:
        labels = name.lower().split(".")
        if name and (
            not all(map(_LABEL.fullmatch, labels))
            or len(name) > 238
            or (len(labels) > 1 and labels[-1].isdigit())
        ):
            raise _error(Code.INVALID_REQUEST, repr(name))
        if not self.supports("dns-integration"):
            raise _error(Code.INVALID_REQUEST if name else Code.REJECTED, "dns_name")
        return name.lower()

    def _physnets(self, host: str) -> frozenset[str]:
        return self.state.hosts[host].physnets if host in self.state.hosts else frozenset()

    def _bind(
        self, port: Port, fixed_ips: Sequence[FixedIp], name: str, profile: dict[str, Any]
    ) -> str:
        host, network = self.state.hosts.get(name), self.state.networks[port.network_id]
        if host is None or not host.alive:
            return "binding_failed"
        sriov = port.vnic_type in _SRIOV
        physnets = host.physnets & {"fabric"} if sriov else host.physnets
        if network.net.routed:
            reached = network.addresses.segments_on(physnets)
            wired = (
                any(
                    network.addresses.pools[each.subnet_id].subnet.segment_id in reached
                    for each in fixed_ips
                )
                if fixed_ips
                else bool(reached)
            )
        else:
            physnet = network.net.physical_network
            wired = physnet in physnets if physnet else not sriov
        # The driver is chosen by the providers that the profile names.
        kind = trait("VNIC_TYPE", port.vnic_type)
        named = profile.get("allocation") or {}
        served = all(
            (provider := self.state.providers.get(each))
            and provider.host == name
            and kind in provider.traits
            for each in ([named] if isinstance(named, str) else named.values())
        )
        if not (wired and served and (sriov or port.vnic_type == "normal")):
            return "binding_failed"
        return "hw_veb" if sriov else "ovs"

    def delete_port(self, port: Port) -> None:
        self.delete(port.id, port.revision)

    @atomic
    def delete(self, port_id: str, revision: int | None) -> None:
        if (row := self.state.ports.get(port_id)) is None:
            return
        port = row.port
        if row.trunk:
            raise _error(Code.PORT_BLOCKED, f"port {port_id}")
        if revision not in (None, port.revision):
            raise _error(Code.CONCURRENT_UPDATE, f"port {port_id}")
        del self.state.ports[port_id], self.state.by_mac[port.network_id, port.mac_address]
        del self.state.by_project[port.project_id][port_id]
        self._index(port_id, port.device_id, "")
        self.state.networks[port.network_id].addresses.move(port_id, port.fixed_ips, ())

    @atomic
    def bindings(self, port_id: str) -> list[Binding]:
        row = self.state.ports.get(port_id)
        if row is None or not row.port.device_owner.startswith("compute:"):
            return []
        port = row.port
        active = (
            [Binding(host=port.host, active=True, vif_type=port.vif_type, profile=port.profile)]
            if port.host
            else []
        )
        return sorted([*active, *row.inactive.values()], key=lambda binding: binding.host)

    def _computes_port(self, port_id: str) -> PortRow:
        if (row := self.state.ports.get(port_id)) is None:
            raise _error(Code.PORT_NOT_FOUND, f"port {port_id}")
        if not self.supports("binding-extended"):
            raise _error(Code.REJECTED, f"port {port_id}")
        if not row.port.device_owner.startswith("compute:"):
            raise _error(Code.CONCURRENT_UPDATE, f"port {port_id}")
        return row

    @atomic
    def create_binding(self, port: Port, host: str, profile: dict[str, Any]) -> Binding:
        row = self._computes_port(port.id)
        if host == row.port.host or host in row.inactive:
            raise _error(Code.CONCURRENT_UPDATE, f"port {port.id}")
        vif_type = self._bind(row.port, row.port.fixed_ips, host, profile)
        if vif_type == "binding_failed" and not row.broken:
            raise _error(Code.BINDING_FAILED, f"port {port.id}")
        # A port with no host still has an active binding, to nowhere.
        binding = Binding(
            host=host, active=row.broken, vif_type=vif_type, profile=copy.deepcopy(profile)
        )
        if row.broken:
            self._activate(row, binding)
            if vif_type == "binding_failed":
                raise _error(Code.BINDING_FAILED, f"port {port.id}")
        else:
            row.inactive[host] = binding
            row.port = replace(row.port, revision=row.port.revision + 1)
        return binding

    @atomic
    def activate_binding(self, port_id: str, host: str) -> None:
        row = self._computes_port(port_id)
        old = row.port
        if host == old.host:
            return
        if host not in row.inactive:
            raise _error(Code.CONCURRENT_UPDATE, f"port {port_id}")
        if row.broken:
            raise _error(Code.UNAVAILABLE, f"port {port_id}")
        self._activate(row, row.inactive.pop(host))
        if old.host:
            row.inactive[old.host] = Binding(
                host=old.host, active=False, vif_type="unbound", profile=old.profile
            )

    def _activate(self, row: PortRow, binding: Binding) -> None:
        row.broken = False
        row.port = replace(
            row.port,
            host=binding.host,
            vif_type=binding.vif_type,
            vif_details=_details(binding.vif_type),
            profile=binding.profile,
            status="DOWN",
            revision=row.port.revision + 2,
        )

    @atomic
    def delete_binding(self, port_id: str, host: str) -> None:
        if port_id not in self.state.ports:
            return
        row = self._computes_port(port_id)
        if row.inactive.pop(host, None):
            row.port = replace(row.port, revision=row.port.revision + 1)
        elif host == row.port.host:
            self.state.harm.append(f"port {port_id} had its active binding, on {host}, deleted")
            row.broken = True
            row.port = replace(
                row.port,
                host="",
                vif_type="unbound",
                vif_details={},
                profile={},
                revision=row.port.revision + 1,
            )


def _details(vif_type: str) -> dict[str, Any]:
    if vif_type == "ovs":
        return {
            "connectivity": "l2",
            "port_filter": True,
            "ovs_hybrid_plug": False,
            "datapath_type": "system",
            "bridge_name": "br-int",
        }
    return {"connectivity": "l2", "port_filter": False, "vlan": "1"} if vif_type == "hw_veb" else {}
