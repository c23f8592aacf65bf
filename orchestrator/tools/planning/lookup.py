"""Find the hosts, and the network, segment or server that an operator has named."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from flows.checks import validation
from flows.model.errors import Code, PortError
from flows.model.resources import Net, Segment
from orchestrator.clients.inventory import Inventory
from orchestrator.clients.neutron.agents import Agents
from orchestrator.clients.servers import Compute, Server
from orchestrator.tools.planning import names

NO_AGENT = Agents(switch_dead=True)
"""Stands for an agent that is gone. OVN forgets the agent of a controller that was stopped."""


@dataclass(frozen=True, kw_only=True)
class Host:
    name: str
    roots: tuple[str, ...]  # The ids of the host's root providers.
    compute: Compute | None  # None in a cloud without Nova.
    agents: Agents | None  # None if no host has one, because the backend uses none.

    @property
    def physical_networks(self) -> frozenset[str]:
        return self.agents.mapped if self.agents else frozenset()

    @property
    def remedy(self) -> str | None:
        """What the operator must do before the host can take a server, if anything."""
        steps = {
            f"start nova-compute on {self.name}": self.compute and not self.compute.up,
            f"start the network agent on {self.name}": self.agents and self.agents.switch_dead,
            f"enable {self.name}": self.compute and not self.compute.enabled,
        }
        return " and ".join(step for step, needed in steps.items() if needed) or None

    def is_among(self, roots: Collection[str] | None) -> bool:
        """Whether the host is in the aggregate that has these root providers."""
        return any(root in (roots or ()) for root in self.roots)

    def reaches(self, network: Net) -> bool:
        """Whether the host reaches a network that is not routed. With no agents, assume so."""
        single_segment = network.network_type and network.physical_network
        return (
            not (single_segment and self.agents)
            or network.physical_network in self.physical_networks
        )


def hosts(cloud: Inventory) -> dict[str, Host]:
    """Return Nova's computes. Without Nova, return the hosts that have an agent and a provider."""
    computes = cloud.servers.computes()
    providers, agents = cloud.providers.providers(), cloud.ports.agents()
    nodes = {host: host for host in agents} if computes is None else cloud.servers.nodes()
    roots = defaultdict(list)
    for provider in providers.values():
        if provider.id == provider.root and provider.name in nodes:
            roots[nodes[provider.name]].append(provider.id)
    return {
        name: Host(
            name=name,
            roots=tuple(roots.get(name, ())),
            compute=computes[name] if computes else None,
            agents=agents.get(name, NO_AGENT) if agents else None,
        )
        for name in sorted(roots if computes is None else computes)
    }


def network(cloud: Inventory, name_or_id: str) -> Net:
    if validation.is_uuid(name_or_id):
        key = validation.resource_id("network", name_or_id)
        for found in cloud.network.networks([key], fresh=True).values():
            return found
    named = {
        each.id: f"project {each.project}" for each in cloud.ports.named("network", name_or_id)
    }
    if names.only("network", name_or_id, named, Code.NETWORK_AMBIGUOUS):
        for found in cloud.network.networks(named, fresh=True).values():
            return found
    raise PortError(
        Code.NETWORK_NOT_FOUND,
        f"There is no network {names.shown(name_or_id)}. See `openstack network list`.",
    )


def networks(cloud: Inventory, name_or_id: str | None) -> list[Net]:
    """Return the network that was named, or else every routed network."""
    if name_or_id is not None:
        return [network(cloud, name_or_id)]
    found = cloud.network.networks(cloud.ports.routed_network_ids(), fresh=True)
    return sorted(found.values(), key=lambda each: (each.name, each.id))


def unmapped(cloud: Inventory, segment: Segment, hosts: Sequence[Host]) -> list[Host]:
    """Return the hosts whose agent maps the segment, although Neutron has dropped that mapping.

    When an agent first reports, Neutron replaces its host's mappings with that agent's alone.
    No API shows the mappings, but Neutron takes the host out of the segment's aggregate too.
    """
    doubtful = [
        host for host in hosts if host.agents and segment.physical_network in host.agents.contested
    ]
    if not doubtful or (roots := members(cloud, segment.id)) is None:
        return []
    return [host for host in doubtful if host.roots and not host.is_among(roots)]


def members(cloud: Inventory, segment_id: str) -> Collection[str] | None:
    """The root providers in the segment's aggregate, or None if it has no aggregate."""
    aggregate = cloud.placement.segment_aggregate(segment_id, fresh=True)
    return cloud.providers.providers(member_of=aggregate) if aggregate else None


def segments(cloud: Inventory, wanted: str, **filters: str) -> list[Segment]:
    """Return the segments with this id; or else this name; or else this physical network."""
    queries = [{"name": wanted}, {"physical_network": wanted}]
    if validation.is_uuid(wanted):
        queries.insert(0, {"id": validation.resource_id("segment", wanted)})
    return next(filter(None, (cloud.ports.segments(**each, **filters) for each in queries)), [])


def only_segment(wanted: str, found: Sequence[Segment]) -> Segment:
    matches = {each.id: f"physical network {each.physical_network or 'none'}" for each in found}
    if not names.only("segment", wanted, matches):
        raise PortError(
            Code.INVALID_REQUEST,
            f"No segment matches {names.shown(wanted)}. See `openstack network segment list`.",
        )
    return found[0]


def only_server(name: str, found: Sequence[Server]) -> str | None:
    matches = {
        each.id: f"project {each.project_id}, {each.state}"
        + (f" on {each.host}" if each.host else "")
        + (f", changed {each.updated}" if each.updated else "")
        for each in found
    }
    return names.only("server", name, matches)
