"""The layer 2 agents of each host: the physical networks that they reach, and which are dead."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from flows.model.resources import Port
from orchestrator.clients.http import Json
from orchestrator.clients.neutron.transport import NeutronTransport

FIELDS = ("id", "host", "configurations", "alive", "agent_type")
# They report the mappings of their chassis, but no binding depends on them.
OVN_HELPERS = ("OVN Metadata agent", "OVN Neutron agent")


@dataclass(frozen=True, kw_only=True, slots=True)
class Agents:
    """A host's layer 2 agents."""

    mapped: frozenset[str] = frozenset()  # The physical networks of all agents, up or down.
    live: frozenset[str] = frozenset()  # The physical networks of the agents that are up.
    switched: frozenset[str] | None = None  # The same without SR-IOV. None if it has no switch.
    contested: frozenset[str] = frozenset()  # Those that one agent maps, and another does not.
    switch_dead: bool = False
    sriov_dead: bool = False

    def dead_for(self, port: Port) -> bool:
        return self.sriov_dead if port.needs_pci else self.switch_dead


def by_host(neutron: NeutronTransport, hosts: Collection[str] | None) -> dict[str, Agents]:
    """None means all hosts. A host with no layer 2 agent is left out."""
    found = defaultdict(list)
    for agent in neutron.list("/agents", FIELDS, {} if hosts is None else {"host": list(hosts)}):
        networks = _mapped(agent.get("configurations") or {})
        if networks is not None and agent.get("agent_type") not in OVN_HELPERS:
            found[agent["host"]].append(agent | {"networks": networks})
    return {host: _summary(agents) for host, agents in found.items()}


def _summary(agents: list[Json]) -> Agents:
    """A host can keep the dead agent of a backend that it no longer uses, so one alive is enough.

    A port with a PCI device needs the SR-IOV agent, or else a switch that offloads it.
    """
    sriov = [each for each in agents if "device_mappings" in each["configurations"]]
    switches = [each for each in agents if each not in sriov]
    own = [each["networks"] for each in agents if each["networks"]]
    mapped = frozenset[str]().union(*own)
    return Agents(
        mapped=mapped,
        live=_live(agents),
        switched=_live(switches) if switches else None,
        contested=mapped - mapped.intersection(*own),
        switch_dead=bool(switches) and not any(each["alive"] for each in switches),
        sriov_dead=not any(each["alive"] for each in sriov or switches),
    )


def _live(agents: list[Json]) -> frozenset[str]:
    return frozenset(name for each in agents if each["alive"] for name in each["networks"])


def _mapped(settings: Json) -> frozenset[str] | None:
    """The physical networks of a layer 2 agent; None for any other agent."""
    keys = "bridge_mappings", "interface_mappings", "device_mappings"
    mappings = [settings[key] for key in keys if key in settings]
    if "bridge-mappings" in settings:  # OVN's, as "physnet:bridge,...".
        pairs = (settings["bridge-mappings"] or "").split(",")
        mappings.append([pair.partition(":")[0].strip() for pair in pairs if pair])
    return frozenset(name for each in mappings for name in each or ()) if mappings else None
