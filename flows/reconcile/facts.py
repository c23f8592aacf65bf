"""All that is known about one server. This module does no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from flows.model import Request, markers
from flows.model.enums import StrEnum
from flows.model.keepers import Keeper
from flows.model.record import Record
from flows.model.resources import Allocation, Binding, Port, Resources, Segment


class Life(StrEnum):
    UNKNOWN = "unknown"  # There is no row, which does not prove that the server is gone.
    DELETED = "deleted"  # For the consumer of a migration: that migration has ended.
    NEVER_RAN = "never ran"  # Its build has failed for good.
    ABANDONED = "abandoned"  # It waits for its build, and its conductor is dead or silent.
    EXISTS = "exists"


@dataclass(frozen=True, kw_only=True, slots=True)
class Claim:
    """What Nova claims for a server, apart from its ports."""

    resources: Resources
    project_id: str
    user_id: str


@dataclass(frozen=True, kw_only=True)
class Word:
    """What Nova's own record says. It can be out of date, so it is only one witness."""

    life: Life = Life.UNKNOWN
    activity: str = ""  # The work in progress that explains why the services disagree.
    name: str = ""
    project_id: str = ""
    zone: str = ""
    host: str = ""  # Where the guest's ports and resources belong.
    node: str = ""  # The name of that host's root provider, which can differ from the host's.
    launched: bool = False
    launch: str = ""  # When the guest was last started on a new host.
    offloaded: bool = False  # It is shelved, and holds no host.
    stopped: bool = False
    overruled: bool = False  # The sweep has already freed the ports of this abandoned boot.
    outdated_by: str = ""  # A port that has changed long after this row of a boot was written.
    old: bool = False  # This row of a boot is so old that it may be from a backup.
    # For each port that Nova lists, whether it goes with the server. Only its database has this.
    owned: Mapping[str, bool] | None = None
    macs: frozenset[str] = frozenset()  # The NICs that Nova's API lists.
    late_ports: frozenset[str] = frozenset()  # These are newer than the guest, and not attached.
    evacuated_from: frozenset[str] = frozenset()  # Nodes that keep an allocation until they return.
    failed_target: str = ""  # The target of a live migration that has left the server in ERROR.
    claim: Claim | None = None  # It is read only for a server that has no allocation.
    foreign_allocation: bool = False  # Another service has made the allocation that has this id.
    is_migration: bool = False
    holds_only_claim: bool = False  # This migration has the only allocation on its server's host.


@dataclass(frozen=True, kw_only=True)
class Trees:
    """Placement's providers."""

    nodes: Mapping[str, str] = field(default_factory=dict)  # Shared storage has no node.
    roots: Mapping[str, str] = field(default_factory=dict)  # By node.
    names: Mapping[str, str] = field(default_factory=dict)

    def name(self, provider: str) -> str:
        return self.names.get(provider, provider)

    def describe(self, held: Mapping[str, Resources]) -> str:
        parts = [f"{amounts(held[key])} on {self.name(key)}" for key in sorted(held, key=self.name)]
        return "; ".join(parts) or "nothing"


def amounts(resources: Resources) -> str:
    return ",".join(f"{name}={amount}" for name, amount in sorted(resources.items()))


@dataclass(frozen=True, kw_only=True)
class LostNic:
    id: str  # The id of the port.
    was: Port | None  # The port as the ledger's history has it.
    now: Port | None  # The port as Neutron has it now. None if it is deleted.
    owned: bool = False
    may_be_detached: bool = False  # The user has detached this port or another one.
    security_groups: tuple[str, ...] | None = None  # None if nothing has recorded them.


@dataclass(frozen=True, kw_only=True)
class Work:
    """The operation of the service's that is about to use a record."""

    kind: str
    id: str = ""
    interrupted: bool = False  # Its worker died, and no caller waits for it.
    continuing: bool = False  # It has already written the record.
    stopped: bool = False  # It is cancelled, or its deadline has passed.
    hold_lapsed: bool = False
    request: Request | None = None
    has_sighting: bool = False


@dataclass(frozen=True, kw_only=True)
class Facts:
    server: str
    word: Word = Word()

    # Neutron
    ports: tuple[Port, ...] = ()
    # Ports that have the server's id, but belong to another project, another service or a trunk.
    others: tuple[Port, ...] = ()
    waiting: tuple[Port, ...] = ()  # Ports that are meant for the server, which has not got them.
    subports: Mapping[str, list[Port]] = field(default_factory=dict)  # By parent port.
    inactive: Mapping[str, list[Binding]] = field(default_factory=dict)  # By port.
    segments: Mapping[str, Segment] = field(default_factory=dict)  # By subnet.
    reached: frozenset[str] | None = None  # The physical networks of the host, if they are known.
    unbindable: frozenset[str] = frozenset()  # The ports whose agent on that host is dead.
    floating: frozenset[str] = frozenset()  # The ports that have a floating IP.
    keepers: tuple[Keeper, ...] = ()
    now: float = 0  # When the keepers were read.

    # Placement
    allocation: Allocation = Allocation(consumer="")
    trees: Trees = Trees()
    traits: Mapping[str, frozenset[str]] = field(default_factory=dict)

    # The ledger's history
    made: Mapping[str, bool] = field(default_factory=dict)  # By port: false if it is the user's.
    lost: tuple[LostNic, ...] = ()

    # A server of the service's
    record: Record | None = None
    trusted: bool = False  # The ledger has lost no commit since it last knew the record to be true.
    work: Work = Work(kind="")
    move_holds: bool = False  # The consumer of a move still holds the source's resources.
    has_neutron: bool = True

    def port(self, port_id: str | None) -> Port:
        return next(
            port for port in (*self.ports, *self.others, *self.waiting) if port.id == port_id
        )

    def lists(self, port: Port) -> bool:
        """Whether Nova shows the port as one of the server's NICs."""
        return port.id in (self.word.owned or ()) or port.mac_address.lower() in self.word.macs

    def is_ours(self, port: Port) -> bool:
        """Any sign that the port is the user's wins over our marker."""
        marked = self.made.get(port.id, markers.made_for(port, self.server))
        return (self.word.owned or {}).get(port.id, marked)

    def is_users(self, port: Port) -> bool:
        """Nova's database says which ports are the user's. So does the history."""
        return not self.is_ours(port) and (self.word.owned is not None or port.id in self.made)

    @property
    def macs_without_port(self) -> frozenset[str]:
        return self.word.macs - {port.mac_address.lower() for port in (*self.ports, *self.others)}

    @cached_property
    def reserved(self) -> tuple[Port, ...]:
        """The ports that no guest has had.

        A user can give a port our description, and it is unbound while its server is shelved.
        Nova then lists it. But Nova's API also comes to list a late twin of a running server's.
        """
        runs = self.word.host and self.word.owned is None
        return tuple(
            port
            for port in self.ports
            if markers.is_reserved(port, self.server) and (runs or not self.lists(port))
        )

    @cached_property
    def duplicates(self) -> tuple[Port, ...]:
        """The second ports on a network, which the guest does not use."""
        if not self.word.host or self.word.owned is not None:
            return ()
        given = [port for port in self.ports if port.device_id and port not in self.reserved]
        plugged = [
            port
            for port in given
            if self.lists(port) and (port.status == "ACTIVE" or port.id not in self.word.late_ports)
        ]
        served = {port.network_id for port in plugged}
        return tuple(
            port
            for port in given
            if port.network_id in served
            and port not in plugged
            # Nova lists no MAC for a port without an address, so such a port only looks unused.
            and (port.fixed_ips or port.ip_allocation == "deferred")
        )

    @cached_property
    def nics(self) -> tuple[Port, ...]:
        """The ports that belong on the server's host, or on none if it is offloaded."""
        owned = self.word.owned
        return tuple(
            port
            for port in self.ports
            if (self.word.host or self.word.offloaded)
            and port.device_id
            and port.device_owner
            and not port.bound_by_ironic
            and port not in (*self.reserved, *self.duplicates)
            and (owned is None or port.id in owned)  # Nova may still be attaching it.
        )

    @property
    def bound_only_at_home(self) -> bool:
        """Whether Neutron has the server on Nova's host, and shows no sign of a move."""
        return {port.host for port in self.nics} == {self.word.host} and not any(
            self.inactive.get(port.id) for port in self.nics
        )

    def segment_of(self, port: Port) -> Segment | None:
        found = (self.segments.get(address.subnet_id) for address in port.fixed_ips)
        return next(filter(None, found), None)

    def unrouted(self, port: Port) -> Segment | None:
        """Return a segment that has one of the port's addresses, but does not reach the host."""
        for address in port.fixed_ips if self.reached is not None else ():
            segment = self.segments.get(address.subnet_id)
            if segment and segment.physical_network not in {None, *(self.reached or ())}:
                return segment
        return None
