"""All that the services say about one server. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from flows.facts import Allocation, Binding, Port, Resources, Segment
from flows.model import Sign
from orchestrator.audit.finding import Finding, Kind
from orchestrator.clients.neutron.inventory import Agents, DatedPort
from orchestrator.clients.placement.inventory import Provider
from orchestrator.clients.servers import Claim, Migration, Server

AT_REST = frozenset({"active", "stopped", "paused", "suspended", "rescued", "error"})
DORMANT = frozenset({"shelved", "shelved_offloaded", "soft-delete"})
ABANDONED_SECONDS = 3600
"""Nova never closes the migration of a service that died."""


@dataclass(frozen=True, kw_only=True)
class Trees:
    """Placement's providers."""

    providers: Mapping[str, Provider]
    nodes: Mapping[str, str]  # Nova's hosts, by the name of their root provider.
    traits: Callable[[str], frozenset[str]]

    def node_of(self, provider: str) -> str | None:
        """None for a provider that is not under a compute of Nova's, such as shared storage."""
        known = self.providers.get(provider)
        root = self.providers.get(known.root) if known else None
        return root.name if root and root.name in self.nodes else None

    @cached_property
    def roots(self) -> dict[str, str]:
        """By node."""
        return {each.name: each.id for each in self.providers.values() if each.id == each.root}

    def name(self, provider: str) -> str:
        return self.providers[provider].name if provider in self.providers else provider

    def describe(self, held: Mapping[str, Resources]) -> str:
        parts = [f"{amounts(held[key])} on {self.name(key)}" for key in sorted(held, key=self.name)]
        return "; ".join(parts) or "nothing"


def amounts(resources: Resources) -> str:
    return ",".join(f"{name}={amount}" for name, amount in sorted(resources.items()))


def busy(server: Server, migrations: Sequence[Migration]) -> str | None:
    """What Nova is doing to the server. The migrations are given newest first."""
    if server.task or server.state not in AT_REST | DORMANT:
        return server.task or server.state
    last = migrations[0] if migrations else None
    if last and not last.ended and last.idle_seconds < ABANDONED_SECONDS:
        return f"{last.kind} {last.status}"
    return None


@dataclass(frozen=True, kw_only=True)
class LostNic:
    id: str  # The port's.
    was: Port | None  # As the ledger's history has it, if it does.
    now: Port | None  # None if it is deleted.
    security_groups: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Case:
    id: str
    server: Server | None  # None if Nova finds no row, which does not prove that it is gone.
    ports: tuple[DatedPort, ...]
    inactive: Mapping[str, list[Binding]]  # Inactive bindings, by port.
    allocation: Allocation
    agents: Agents | None  # Of the server's host.
    segments: Mapping[str, Segment]  # By subnet.
    trees: Trees
    # These name the server too, but are another project's, another service's or a trunk's.
    others: tuple[Port, ...] = ()
    lost: tuple[LostNic, ...] = ()

    # The rest is read only for a suspect.
    migrations: tuple[Migration, ...] = ()  # The newest first.
    activity: str | None = None  # Work in progress that the server's state does not show.
    has_attached: bool = False  # Nova has been asked to add a NIC at some time.
    floating: frozenset[str] = frozenset()  # Ports with a floating IP.
    unproven: Mapping[str, str] | None = None  # By spare port, why not to delete it; "" if we may.
    claim: Claim | None = None  # What a server that holds nothing should hold, if that is known.
    ended: Sign | None = None  # What shows that no guest is left, though Nova shows no server.
    migration: Migration | None = None  # If that is what the id is.
    sole_claim: bool = False  # An ended migration holds what its server runs on.

    @property
    def busy(self) -> str | None:
        """Why the services may rightly disagree just now."""
        server = self.server
        if self.activity or server is None:
            return self.activity
        return busy(server, self.migrations)

    @property
    def sign(self) -> Sign | None:
        """The evidence on which a repair may take something away, if there is any."""
        if self.server is None:
            return self.ended
        return Sign.ELSEWHERE if self.server.launched_at else Sign.NEVER_RAN

    @property
    def host(self) -> str:
        """Where the guest is, and so where its ports and resources belong; "" if nowhere."""
        server = self.server
        return server.host if server and server.launched_at and server.state not in DORMANT else ""

    @cached_property
    def duplicates(self) -> tuple[Port, ...]:
        """Ports that the guest does not have, on a network where it has another."""
        if not (self.server and self.host):
            return ()
        had = [port for port in self.ports if self._is_plugged(port, self.server)]
        served = {port.network_id for port in had}
        return tuple(
            port
            for port in self.ports
            if port.device_id
            and port.network_id in served
            and port not in had
            and (port.fixed_ips or port.ip_allocation == "deferred")  # Else Nova lists no MAC.
        )

    def _is_plugged(self, port: DatedPort, server: Server) -> bool:
        # Nova comes to list any port that has the server's id, also one that it never plugged.
        late = port.created_at > server.launched_at and port.status != "ACTIVE"
        return self.lists(port) and (self.has_attached or not late)

    def lists(self, port: Port) -> bool:
        """Whether Nova shows the server with a NIC that has this port's MAC."""
        return self.server is not None and port.mac_address.lower() in self.server.macs

    @property
    def unbacked(self) -> frozenset[str]:
        """The MACs of NICs that Nova lists, and that none of the server's ports has."""
        macs = {port.mac_address.lower() for port in (*self.ports, *self.others)}
        return self.server.macs - macs if self.server else frozenset()

    @property
    def foreign(self) -> bool:
        """Whether the id is the device of another caller's port."""
        return any(port.device_owner != "trunk:subport" for port in self.others)

    @cached_property
    def nics(self) -> tuple[Port, ...]:
        """The ports that should be bound on `host`."""
        return tuple(
            port
            for port in self.ports
            if self.host
            and port.device_id
            and port.device_owner
            and not port.bound_by_ironic
            and port not in self.duplicates
        )

    def port(self, port_id: str | None) -> Port:
        return next(port for port in self.ports if port.id == port_id)

    def segment_of(self, port: Port) -> Segment | None:
        found = (self.segments.get(address.subnet_id) for address in port.fixed_ips)
        return next(filter(None, found), None)

    def unrouted(self, port: Port) -> Segment | None:
        """A segment that the port has an address on, and that the host does not reach."""
        for address in port.fixed_ips:
            segment = self.segments.get(address.subnet_id)
            if (
                self.agents
                and segment
                and segment.physical_network not in {None, *self.agents.mapped}
            ):
                return segment
        return None

    def finding(self, kind: Kind, port: Port | str | None = None, **fields: Any) -> Finding:
        """A port that the server no longer has is given by its id."""
        return Finding(
            kind=kind,
            server=self.id,
            server_name=self.server.name if self.server else "",
            port=port.id if isinstance(port, Port) else port,
            port_name=port.name if isinstance(port, Port) else "",
            **fields,
        )
