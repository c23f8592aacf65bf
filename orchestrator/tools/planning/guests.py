"""Read the servers of all callers on some hosts, and what each one needs from its next host."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from flows.model import NOVA, markers
from flows.model.guarantees import NETWORK_CLASSES, on_segment
from flows.model.resources import Net, Port, RequestGroup, Resources
from flows.scheduling.segments import Need
from orchestrator.clients.inventory import Inventory, read_each
from orchestrator.clients.servers import Group, Server
from orchestrator.tools.planning.lookup import Host


@dataclass(frozen=True, kw_only=True)
class Guest:
    server: Server
    caller: str
    source: Host
    extra_specs: dict[str, str]
    ports: tuple[Port, ...]
    needs: tuple[Need, ...]  # One for each port.
    resources: Resources
    guarantees: tuple[RequestGroup, ...]
    stale: dict[str, str]  # Maps a host to a port that has an inactive binding there.
    group: Group | None
    peers: Counter[str]  # The number of other members of the group on each host.

    def may_join(self, host: str, arrived: int = 0) -> bool:
        """Whether the server group allows this host after `arrived` other members move there."""
        if self.group is None:
            return True
        if self.group.policy == "affinity":
            return not self.peers or host in self.peers
        return self.peers[host] + arrived < self.group.most_per_host


def on(cloud: Inventory, hosts: Sequence[Host]) -> list[Guest]:
    sources = {host.name: host for host in hosts}
    computes = [host.name for host in hosts if host.compute]
    # A server that moves between two of the hosts can be in both lists.
    listed = {each.id: each for some in read_each(cloud.servers.on, computes) for each in some}
    servers = list(listed.values())
    groups = {
        key: each for each in (cloud.servers.groups() if servers else ()) for key in each.members
    }
    members = {key for each in servers if each.id in groups for key in groups[each.id].members}
    placed = {each.id: each.host for each in read_each(cloud.servers.get, members) if each}
    others = {
        port.device_id: port
        for port in cloud.ports.ports({"binding:host_id": list(sources)})
        if port.device_id and port.device_owner.startswith(markers.OWNER_PREFIX)
        if port.host in sources and port.device_id not in listed
    }
    servers += [Server(id=key, host=others[key].host) for key in sorted(others)]
    ports = defaultdict(list)
    for port in cloud.ports.ports({"device_id": [server.id for server in servers]}):
        reserved = markers.is_reserved(port, port.device_id)
        if port.device_owner.startswith("compute:") and not reserved:
            ports[port.device_id].append(port)
    networks = cloud.network.networks(
        {port.network_id for each in ports.values() for port in each}, fresh=True
    )
    providers = cloud.providers.providers()
    nodes = {*cloud.servers.nodes()} if computes else set()
    roots = {
        key: each.root for key, each in providers.items() if providers[each.root].name in nodes
    }

    def read(server: Server) -> Guest:
        source, other = sources[server.host], others.get(server.id)
        own = sorted(
            (port for port in ports.get(server.id, ()) if port.network_id in networks),
            key=lambda port: port.id,
        )
        resources: Counter[str] = Counter()
        for key, held in cloud.placement.allocation(markers.consumer(server.id)).providers.items():
            # An evacuated server still has an allocation on the host that it came from.
            if key not in roots or roots[key] in source.roots:
                resources.update(
                    {name: n for name, n in held.items() if not name.startswith(NETWORK_CLASSES)}
                )
        group = groups.get(server.id)
        peers = [key for key in group.members if key != server.id] if group else []
        return Guest(
            server=server,
            caller=other.device_owner.removeprefix(markers.OWNER_PREFIX) if other else NOVA,
            source=source,
            extra_specs={} if other else cloud.servers.extra_specs(server.id),
            ports=tuple(own),
            needs=tuple(_need(port, networks[port.network_id]) for port in own),
            resources=dict(resources),
            guarantees=tuple(
                each for port in own for each in _groups(port, networks[port.network_id])
            ),
            stale={
                binding.host: port.id
                for port in own
                for binding in cloud.network.bindings(port.id)
                if not binding.active
            },
            group=group,
            peers=Counter(placed[key] for key in peers if placed.get(key)),
        )

    return list(read_each(read, servers))


def _need(port: Port, network: Net) -> Need:
    return Need(
        network=network,
        segment_id=network.segment_of(port.fixed_ips),
        pinned=True,
        wants_address=False,
        port_id=port.id,
    )


def _groups(port: Port, network: Net) -> list[RequestGroup]:
    own = network.segment_of(port.fixed_ips)
    segment = next((each for each in network.segments if each.id == own), None)
    return [on_segment(group, segment) for group in port.resource_request.groups]
