"""Everything that the services report about one server. This module does no I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from flows.model import Sign, markers
from flows.model.resources import Allocation, Binding, Port, Resources, Segment
from orchestrator.clients.neutron.inventory import Agents, DatedPort
from orchestrator.clients.placement.inventory import Provider
from orchestrator.clients.servers import Claim, Migration, Server
from orchestrator.tools.audit.finding import Finding, Kind

AT_REST = frozenset({"active", "stopped", "paused", "suspended", "rescued", "error"})
DORMANT = frozenset({"shelved", "shelved_offloaded", "soft-delete"})
ABANDONED_SECONDS = 3600
"""A migration that is idle for this long is abandoned. Nova never ends one whose service died."""


@dataclass(frozen=True, kw_only=True)
class Trees:
    """Placement's provider trees, and the Nova host that each one belongs to."""

    providers: Mapping[str, Provider]
    nodes: Mapping[str, str]  # Nova's hosts, by the name of their root provider.
    traits: Callable[[str], frozenset[str]]

    def node_of(self, provider: str) -> str | None:
        """Return the provider's Nova node. A provider such as shared storage has none."""
        known = self.providers.get(provider)
        root = self.providers.get(known.root) if known else None
        return root.name if root and root.name in self.nodes else None

    @cached_property
    def roots(self) -> dict[str, str]:
        """The id of each root provider, by node name."""
        return {each.name: each.id for each in self.providers.values() if each.id == each.root}

    def name(self, provider: str) -> str:
        return self.providers[provider].name if provider in self.providers else provider

    def describe(self, held: Mapping[str, Resources]) -> str:
        parts = [f"{amounts(held[key])} on {self.name(key)}" for key in sorted(held, key=self.name)]
        return "; ".join(parts) or "nothing"


def amounts(resources: Resources) -> str:
    return ",".join(f"{name}={amount}" for name, amount in sorted(resources.items()))


def busy(server: Server, migrations: Sequence[Migration]) -> str | None:
    """Return what Nova is doing to the server, if anything. Give the newest migration first."""
    if server.task or server.state not in AT_REST | DORMANT:
        return server.task or server.state
    last = migrations[0] if migrations else None
    if last and not last.ended and last.idle_seconds < ABANDONED_SECONDS:
        return f"{last.kind} {last.status}"
    return None


@dataclass(frozen=True, kw_only=True)
class LostNic:
    id: str  # The id of the port.
    was: Port | None  # The port as the ledger's history recorded it. None if there is no record.
    now: Port | None  # The port as Neutron has it now. None if it is deleted.
    security_groups: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Case:
    id: str
    server: Server | None  # None if Nova finds no row, which does not prove that it is gone.
    ports: tuple[DatedPort, ...]
    inactive: Mapping[str, list[Binding]]  # Inactive bindings, by port.
    allocation: Allocation
    agents: Agents | None  # The agents on the server's host.
    segments: Mapping[str, Segment]  # By subnet.
    trees: Trees
    # Ports that have the server's id, but belong to another project, another service or a trunk.
    others: tuple[Port, ...] = ()
    lost: tuple[LostNic, ...] = ()

    # The remaining fields are read only if the first scan found something wrong with the server.
    migrations: tuple[Migration, ...] = ()  # The newest first.
    activity: str | None = None  # Work in progress that the server's state does not show.
    has_attached: bool = False  # Nova has been asked to add a NIC at some time.
    floating: frozenset[str] = frozenset()  # Ports with a floating IP.
    # For each unused port, the reason why it must not be deleted. "" means that it may be deleted.
    reasons_to_keep: Mapping[str, str] | None = None
    claim: Claim | None = None  # What a server with no allocation should have, if that is known.
    ended: Sign | None = None  # If Nova shows no server, the evidence that no guest is left.
    migration: Migration | None = None  # Set if `id` is the id of a migration.
    sole_claim: bool = False  # This migration holds the only allocation on its server's host.

    @property
    def busy(self) -> str | None:
        """The work in progress that explains why the services disagree, if there is any."""
        server = self.server
        if self.activity or server is None:
            return self.activity
        return busy(server, self.migrations)

    @property
    def sign(self) -> Sign | None:
        """The evidence that allows a repair to remove something, if there is any."""
        if self.server is None:
            return self.ended
        return Sign.ELSEWHERE if self.server.launched_at else Sign.NEVER_RAN

    @property
    def host(self) -> str:
        """The guest's host, where its ports and resources belong. It is "" if there is none."""
        server = self.server
        return server.host if server and server.launched_at and server.state not in DORMANT else ""

    @cached_property
    def duplicates(self) -> tuple[Port, ...]:
        """Ports that the guest does not use: reserved ones, and second ones on a network."""
        if not (self.server and self.host):
            return ()
        spare = [port for port in self.ports if markers.is_reserved(port, self.id)]
        had = [
            port for port in self.ports if port not in spare and self._is_plugged(port, self.server)
        ]
        served = {port.network_id for port in had}
        return tuple(
            port
            for port in self.ports
            if port in spare
            or port.device_id
            and port.network_id in served
            and port not in had
            # Nova lists no MAC for a port without an address, so such a port only looks unused.
            and (port.fixed_ips or port.ip_allocation == "deferred")
        )

    def _is_plugged(self, port: DatedPort, server: Server) -> bool:
        # After a while Nova lists every port that has the server's id, even if it never plugged it.
        late = port.created_at > server.launched_at and port.status != "ACTIVE"
        return self.lists(port) and (self.has_attached or not late)

    def lists(self, port: Port) -> bool:
        """Whether Nova shows the server with a NIC that has this port's MAC."""
        return self.server is not None and port.mac_address.lower() in self.server.macs

    @property
    def macs_without_port(self) -> frozenset[str]:
        """The MACs of NICs that Nova lists, and that none of the server's ports has."""
        macs = {port.mac_address.lower() for port in (*self.ports, *self.others)}
        return self.server.macs - macs if self.server else frozenset()

    @property
    def foreign(self) -> bool:
        """Whether a port of another caller has this id as its device_id."""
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
        """Return a segment that has one of the port's addresses, but does not reach the host."""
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
        """Make a finding. If the server no longer has the port, pass the port's id."""
        return Finding(
            kind=kind,
            server=self.id,
            server_name=self.server.name if self.server else "",
            port=port.id if isinstance(port, Port) else port,
            port_name=port.name if isinstance(port, Port) else "",
            **fields,
        )
