"""Find the hosts, and the network that an operator has named."""

from collections import defaultdict
from dataclasses import dataclass

from flows.model.errors import Code, PortError
from flows.model.resources import Net
from orchestrator.clients.inventory import Inventory
from orchestrator.clients.neutron.inventory import Agents
from orchestrator.clients.servers import Compute


@dataclass(frozen=True, kw_only=True)
class Host:
    name: str
    roots: tuple[str, ...]  # The ids of the host's root providers.
    compute: Compute | None  # None in a cloud without Nova.
    agents: Agents | None  # None if its backend has no agents.

    @property
    def physical_networks(self) -> frozenset[str]:
        return self.agents.mapped if self.agents else frozenset()

    @property
    def remedy(self) -> str | None:
        """What the operator must do before the host can take a server, if anything."""
        if self.compute and not self.compute.up:
            return f"start nova-compute on {self.name}"
        if self.agents and self.agents.switch_dead:
            return f"start the network agent on {self.name}"
        if self.compute and not self.compute.enabled:
            return f"enable {self.name}"
        return None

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
            agents=agents.get(name),
        )
        for name in sorted(roots if computes is None else computes)
    }


def network(cloud: Inventory, name_or_id: str) -> Net:
    ids = cloud.ports.network_ids(name_or_id)
    if len(ids) > 1:
        raise PortError(
            Code.NETWORK_AMBIGUOUS, f"{len(ids)} networks are named {name_or_id}. Give an id."
        )
    for found in cloud.network.networks(ids, fresh=True).values():
        return found
    raise PortError(
        Code.NETWORK_NOT_FOUND, f"There is no network {name_or_id}. See `openstack network list`."
    )
