"""What callers ask for, and the hand-off that they get back."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from flows.errors import Fault
from flows.facts import FloatingIp, Net, Port, RequestGroup, Resources

NOVA = "nova"
"""The caller that keeps its own claims and does its own cut-overs."""

HAND_OFF_VERSION = 2


class Stage(StrEnum):
    """How much the conductor does; the compute side does the rest."""

    COMPUTE = "compute"
    CREATE = "create"
    BIND = "bind"

    @property
    def version(self) -> int:
        """The hand-off version that a compute must accept."""
        return list(Stage).index(self)


class State(StrEnum):
    PREPARED = "prepared"
    BOUND = "bound"
    COMMITTED = "committed"
    RELEASED = "released"


class Sign(StrEnum):
    """Evidence that no guest uses what clean-up is about to take. `evidence.py` has the rule."""

    DELETED = "deleted"  # The caller has a deleted row for the server.
    RELEASED = "released"  # The caller itself asked for it.
    NEVER_RAN = "never-ran"  # The caller has given up a build that started no guest.
    STOPPED = "stopped"  # We stop the build first, by compare-and-swap.
    ELSEWHERE = "elsewhere"  # The caller shows the server on another host, or without the thing.
    UNUSED = "unused"  # Neutron and Placement show that no guest can exist.
    LAPSED = "lapsed"  # The caller fell silent while a worker was serving.
    OPERATOR = "operator"  # An operator has named this very thing.


class MoveKind(StrEnum):
    COLD = "cold"
    LIVE = "live"
    EVACUATE = "evacuate"
    SHELVE = "shelve"
    UNSHELVE = "unshelve"


@dataclass(frozen=True, kw_only=True)
class Nic:
    """A port of the user's, or a network with, if wanted, addresses or a subnet."""

    network_id: str | None = None
    fixed_ips: tuple[str, ...] = ()
    subnet_id: str | None = None
    port_id: str | None = None
    tag: str | None = None


@dataclass(frozen=True, kw_only=True)
class Rights:
    """What the caller vouches that the user may do, beyond using the project's own things."""

    any_network: bool = False  # The caller has checked that the user can see the networks.
    external_network: bool = False
    any_address: bool = True  # The user may pick an address on another project's network.
    roles: tuple[str, ...] | None = None  # All of the user's, for Neutron's policy to judge.


@dataclass(frozen=True, kw_only=True)
class Request:
    """A server's networking. With no `nics` and no `mode`, the project's one network is used."""

    server: str
    project_id: str
    nics: tuple[Nic, ...] = ()
    mode: Literal["auto", "none"] | None = None
    security_groups: tuple[str, ...] = ()
    hostname: str | None = None  # Becomes each port's dns_name.
    user_id: str | None = None
    rights: Rights = Rights()
    batch_size: int = 1  # How many servers the user asked for with these NICs.
    resources: Resources = field(default_factory=dict)  # Claimed with the host that we pick.
    hosts: tuple[str, ...] = ()  # The only hosts that we may pick, in order.
    max_stage: Stage = Stage.BIND


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A host, with what the server would hold there."""

    host: str
    allocations: dict[str, Resources] = field(default_factory=dict)  # By provider.
    mappings: dict[str, str] = field(default_factory=dict)  # Request group to provider.
    claimed: bool = False  # The caller has made the claim, and it stays the caller's.
    zone: str | None = None
    profiles: dict[str, dict[str, Any]] = field(default_factory=dict)  # PCI details, by port.


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """What a scheduler must add to its own query."""

    member_of: tuple[tuple[str, ...], ...] = ()  # For each routed port, any of these aggregates.
    excluded_hosts: tuple[str, ...] = ()  # What aggregates cannot say, as for IPv6-only segments.
    groups: tuple[RequestGroup, ...] = ()
    same_subtree: tuple[tuple[str, ...], ...] = ()
    reason: str = ""  # For the tenant, should no host be left.


@dataclass(frozen=True, kw_only=True)
class HandedPort:
    port: Port
    owned: bool  # We created it, so it goes with the server.
    tag: str | None = None
    floating_ips: tuple[FloatingIp, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Owed:
    """Clean-up that is still to be done."""

    subject: str
    cause: str
    blocked: bool = False


@dataclass(frozen=True, kw_only=True)
class HandOff:
    """The reply to every operation. `networks` holds only the subnets that the ports are on."""

    request: Request
    state: State
    stage: Stage
    stage_reason: str = ""
    placed: Candidate | None = None
    alternates: tuple[str, ...] = ()
    ports: tuple[HandedPort, ...] = ()
    networks: tuple[Net, ...] = ()
    constraints: Constraints = Constraints()
    move_id: str | None = None
    move_target: Candidate | None = None
    debts: tuple[Owed, ...] = ()
    caller: str = ""
    failure: Fault | None = None  # Why it was released, if the caller did not ask for that.
    undecided: str = ""  # Why clean-up keeps its ports: it cannot tell whether a guest uses them.

    @property
    def server(self) -> str:
        return self.request.server

    @property
    def host(self) -> str | None:
        return self.placed.host if self.placed else None


@dataclass(frozen=True, kw_only=True)
class MoveRequest:
    kind: MoveKind = MoveKind.COLD
    move_id: str | None = None  # The Placement consumer that holds the source's resources.
    hosts: tuple[str, ...] = ()
    resources: Resources | None = None  # For a resize.


@dataclass(frozen=True, kw_only=True)
class Sighting:
    """A server as its caller has it now."""

    host: str | None
    ports: dict[str, bool]  # In order, each with whether it goes with the server.
    move_id: str | None = None  # The move that has ended, if one has.
    project_id: str | None = None  # Ports of other projects are never the server's.


@dataclass(frozen=True, kw_only=True)
class Step:
    """One line of a server's history."""

    at: float
    name: str
    result: str = "ok"
    host: str | None = None
    port: str | None = None
    network: str | None = None
    segment: str | None = None
    addresses: tuple[str, ...] = ()
    detail: str = ""
    seconds: float = 0.0
