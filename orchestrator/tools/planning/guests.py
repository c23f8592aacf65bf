"""Read the servers of all callers on some hosts, and what each one needs from its next host."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from flows.model import NOVA, markers
from flows.model.guarantees import NETWORK_CLASSES, on_segment
from flows.model.resources import Net, Port, RequestGroup, Resources
from flows.scheduling.segments import Need
from orchestrator.clients.inventory import Inventory, read_each
from orchestrator.clients.servers import Group, Server
from orchestrator.tools.audit import ownership
from orchestrator.tools.planning.lookup import Host
from orchestrator.tools.planning.scope import Scope


@dataclass(frozen=True, kw_only=True)
class Guest:
    server: Server
    caller: str
    source: Host | None  # None if it is offloaded.
    ports: tuple[Port, ...]
    needs: tuple[Need, ...]  # One for each port.
    subports: tuple[Need, ...]  # These always keep their addresses.
    resources: Resources
    stale: dict[str, str]  # Maps a host to a port that has an inactive binding there.
    group: Group | None
    peers: Counter[str]  # The number of other members of the group on each host.

    def guarantees(self, host: Host | None) -> list[RequestGroup]:
        """What its ports ask of Placement, on the segments that this host reaches."""
        groups: list[RequestGroup] = []
        reached = host.physical_networks if host else ()
        for port, need in zip(self.ports, self.needs, strict=True):
            there = [each for each in need.network.segments if each.physical_network in reached]
            own = [each for each in need.network.segments if each.id == need.segment_id]
            segment = next(iter([each for each in own if each in there] or there or own), None)
            groups += (on_segment(group, segment) for group in port.resource_request.groups)
        return [] if self.is_shelved else groups

    @property
    def is_shelved(self) -> bool:
        return self.server.state.startswith("shelved")

    def may_join(self, host: str, arrived: int = 0) -> bool:
        """Whether the server group allows this host after `arrived` other members move there."""
        if self.group is None:
            return True
        if self.group.policy == "affinity":
            return not self.peers or host in self.peers
        return self.peers[host] + arrived < self.group.most_per_host


def is_nic(port: Port, server: Server) -> bool:
    """Anyone can give a port a server's id. The project of another caller's server is unknown."""
    is_given = port.device_owner.startswith("compute:") and not markers.is_reserved(port, server.id)
    return is_given and server.project_id in ("", port.project_id)


def on(cloud: Inventory, scope: Scope) -> tuple[list[Guest], list[Server]]:
    """The servers that must leave their hosts or subnets.

    The second list has those that Nova does not list there, but that may still come or come back.
    """
    hosts, sources = scope.hosts, scope.leaving
    computes = [name for name in sources if hosts[name].compute]
    # A server that moves between two of the hosts can be in both lists.
    listed = {each.id: each for some in read_each(cloud.servers.on, computes) for each in some}
    listed |= {each.id: each for each in scope.elsewhere}
    servers = list(listed.values())
    groups = {
        key: each for each in (cloud.servers.groups() if servers else ()) for key in each.members
    }
    members = {key for each in servers if each.id in groups for key in groups[each.id].members}
    placed = {each.id: each.host for each in read_each(cloud.servers.get, members) if each}
    bound = cloud.ports.ports({"binding:host_id": list(sources)})
    moves = (each for name in computes for each in cloud.servers.migrations(host=name))
    near = {each.server for each in moves if each.under_way}
    near.update(filter(None, map(ownership.server_of, bound if computes else ())))
    passing = [
        each
        for each in read_each(cloud.servers.get, near - listed.keys())
        if each and (each.task or each.state in ("building", "resized", "soft-delete"))
    ]
    others = {
        port.device_id: port
        for port in (*scope.of_other_callers, *(each for each in bound if each.host in sources))
        if port.device_id and port.device_owner.startswith(markers.OWNER_PREFIX)
        if port.device_id not in listed
    }
    servers += [Server(id=key, host=others[key].host) for key in sorted(others)]
    ports, by_id = defaultdict(list), {server.id: server for server in servers}
    for port in cloud.ports.ports({"device_id": list(by_id)}):
        if port.device_id in by_id and is_nic(port, by_id[port.device_id]):
            ports[port.device_id].append(port)
    networks = cloud.network.networks(
        {port.network_id for each in ports.values() for port in each}, fresh=True
    )
    providers = cloud.providers.providers()
    nodes = {*cloud.servers.nodes()} if listed else set()
    roots = {
        key: each.root for key, each in providers.items() if providers[each.root].name in nodes
    }

    def read(server: Server) -> Guest:
        source, other = hosts.get(server.host), others.get(server.id)
        own = sorted(
            (port for port in ports.get(server.id, ()) if port.network_id in networks),
            key=lambda port: port.id,
        )
        resources: Counter[str] = Counter()
        for key, held in cloud.placement.allocation(markers.consumer(server.id)).providers.items():
            # An evacuated server still has an allocation on the host that it came from.
            if key not in roots or (source and roots[key] in source.roots):
                resources.update(
                    {name: n for name, n in held.items() if not name.startswith(NETWORK_CLASSES)}
                )
        subports = [each for p in own if p.has_subports for each in cloud.network.subports(p.id)]
        carried = cloud.network.networks({each.network_id for each in subports})
        group = groups.get(server.id)
        peers = [key for key in group.members if key != server.id] if group else []
        return Guest(
            server=server,
            caller=other.device_owner.removeprefix(markers.OWNER_PREFIX) if other else NOVA,
            source=source,
            ports=tuple(own),
            needs=tuple(_need(port, networks[port.network_id]) for port in own),
            subports=tuple(_need(port, carried[port.network_id]) for port in subports),
            resources={} if server.state.startswith("shelved") else dict(resources),
            stale={
                binding.host: port.id
                for port in own
                for binding in cloud.network.bindings(port.id)
                if not binding.active
            },
            group=group,
            peers=Counter(placed[key] for key in peers if placed.get(key)),
        )

    return list(read_each(read, servers)), passing


def _need(port: Port, network: Net) -> Need:
    return Need(
        network=network,
        segment_id=network.segment_of(port.fixed_ips),
        pinned=True,
        wants_address=False,
        port_id=port.id,
    )
