"""What callers ask for, and what they tell us."""

from dataclasses import dataclass, field
from typing import Any, Literal

from flows.model.enums import StrEnum
from flows.model.resources import Resources


class Stage(StrEnum):
    """How much the conductor does; the compute side does the rest."""

    COMPUTE = "compute"
    CREATE = "create"
    BIND = "bind"

    @property
    def version(self) -> int:
        """The hand-off version that a compute must accept."""
        return list(Stage).index(self)


class Sign(StrEnum):
    """Why a caller's own background work means to clean up after a server."""

    DELETED = "deleted"  # The caller has a deleted row for the server.
    RELEASED = "released"  # The caller itself asked for it.
    NEVER_RAN = "never-ran"  # The caller has given up a build that started no guest.
    STOPPED = "stopped"  # The caller stops the build first, by compare-and-swap.
    ELSEWHERE = "elsewhere"  # The caller shows the server on another host, or without the thing.
    UNUSED = "unused"  # Neutron and Placement show that no guest can exist.
    LAPSED = "lapsed"  # The hold was not renewed while a worker was serving.
    OPERATOR = "operator"  # An operator has asked for this clean-up by name.


class MoveKind(StrEnum):
    COLD = "cold"
    LIVE = "live"
    EVACUATE = "evacuate"
    SHELVE = "shelve"
    UNSHELVE = "unshelve"


@dataclass(frozen=True, kw_only=True)
class Nic:
    """An existing port of the user's, or a network with optional addresses or a subnet."""

    network_id: str | None = None
    fixed_ips: tuple[str, ...] = ()
    subnet_id: str | None = None
    port_id: str | None = None
    tag: str | None = None


@dataclass(frozen=True, kw_only=True)
class Rights:
    """What the caller vouches that the user may do, beyond using the project's own things.

    With a token, `roles` and `any_address` are ignored, and `any_network` only saves a check. A
    later `attach` without a token can choose an address on another project's network only if the
    boot had `any_address` and no `roles`.
    """

    any_network: bool = False  # The caller has checked that the user can see the networks.
    external_network: bool = False
    any_address: bool = True  # The user may pick an address on another project's network.
    roles: tuple[str, ...] | None = None  # With no token, `admin` or `service` gives more rights.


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
    subnets: tuple[str, ...] = ()  # Each goes to the next NIC on its network that has none.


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
class MoveRequest:
    kind: MoveKind = MoveKind.COLD
    move_id: str | None = None  # The Placement consumer that holds the source's resources.
    hosts: tuple[str, ...] = ()
    resources: Resources | None = None  # For a resize.


@dataclass(frozen=True, kw_only=True)
class Sighting:
    """A server as its caller has it now."""

    host: str | None
    # The ports in order. True means that the port is deleted with the server.
    ports: dict[str, bool]
    move_id: str | None = None  # The move that has ended, if one has.
    project_id: str | None = None  # Ports of other projects are never the server's.
