"""The protocols through which tasks reach the services, the ledger and the clock.

Gateways make one attempt and raise `PortError`; tasks do the retrying. Any method may raise
UNAVAILABLE (no answer, 5xx, 429: a write may or may not have happened), CREDENTIALS_REFUSED, or
REJECTED for a refusal that has no code of its own. A service's own words go in `detail` unless
they are known to name no host or segment. An empty list of ids gives an empty result, with no call.
Methods that take `fresh` may otherwise answer from a cache.
"""

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from flows.model import Candidate, Constraints, Request, Stage, Step
from flows.model.errors import PortError
from flows.model.keepers import FloatingLink
from flows.model.record import Record, Standing
from flows.model.resources import (
    Allocation,
    Binding,
    FloatingIp,
    Interface,
    Net,
    NewPort,
    Port,
    PortChange,
    RequestGroup,
    ResourceRequest,
    Resources,
    Subnet,
)

T = TypeVar("T")
R = TypeVar("R")


class FailedOnHost(PortError):
    """An UNAVAILABLE for a bind that Neutron itself has answered with an internal error.

    The cause can be Neutron's database, or a mechanism driver that fails for this host alone.
    """


class Network(Protocol):
    """Neutron. It creates ports with the user's token if it has one, and else as the service."""

    @property
    def acts_as_user(self) -> bool: ...

    def supports(self, extension: str) -> bool: ...

    def networks(self, ids: Collection[str], *, fresh: bool = False) -> dict[str, Net]:
        """Return the networks that exist, with their subnets and segments."""

    @property
    def cached_networks(self) -> Container[str]:
        """The networks that `networks` would now take from a cache."""

    def revisions(self, ids: Collection[str]) -> dict[str, int | None]:
        """Return `Net.revision` of the networks that exist, as of now."""

    def subnets(self, ids: Collection[str]) -> dict[str, Subnet]:
        """Return the subnets that exist, as of now."""

    def usable_networks(self, project_id: str, *, enabled_only: bool) -> list[str]:
        """Return the project's own networks and those shared with it.

        `enabled_only` leaves out its own networks that are down.
        """

    def shared_with(
        self,
        kind: Literal["network", "security_group"],
        project_id: str,
        ids: Collection[str] | None = None,
    ) -> set[str]:
        """Return the ids that RBAC shares with the project or with everyone.

        If `ids` is given, only those are checked.
        """

    def visible_networks(self, ids: Collection[str]) -> set[str]:
        """Return those of the networks that the user's token may read."""

    def ports_left(self, project_id: str) -> int | None:
        """Return how many more ports the quota allows, or None if there is no limit.

        The number is negative if the project is over its quota.
        """

    def check_auto_allocation(self, project_id: str) -> None:
        """Check that `auto_allocate` would work.

        Raises NO_AUTO_NETWORK if it would not, or if Neutron lacks the extension.
        """

    def auto_allocate(self, project_id: str) -> str:
        """Return the id of the project's auto-allocated network, and create it if necessary.

        Raises NO_AUTO_NETWORK.
        """

    def security_groups(
        self, *, project_id: str | None = None, ids: Collection[str] | None = None
    ) -> dict[str, str]:
        """Return the names, by id, of the project's groups or of the groups in `ids`."""

    def security_groups_of(self, port_id: str) -> set[str]: ...

    def free_addresses(self, network_ids: Collection[str], enough: int = 1) -> dict[str, int]:
        """By subnet, the unused addresses in its allocation pools, as of now.

        A count of `enough` or more can be too low.
        """

    def physical_networks(
        self, hosts: Collection[str] | None, *, fresh: bool = False
    ) -> dict[str, frozenset[str]]:
        """Return the physical networks that each host's layer 2 agents map, even if they are dead.

        If `hosts` is None, all hosts are listed.

        A host with no such agent is left out.
        """

    def wiring(self, *, pci: bool, fresh: bool = False) -> Mapping[str, frozenset[str] | None]:
        """For each host with agents for such a port, the physical networks where they can bind it.

        None means that they are dead now. The rest can be minutes old, unless it is `fresh`.
        """

    def dead_hosts(self, hosts: Collection[str] | None, *, pci: bool) -> set[str]:
        """Of these hosts, or of all, those whose agents for such a port are all dead, as of now.

        An SR-IOV agent counts only with `pci`, since it cannot bind other ports.
        """

    def expected_request(self, network: Net, *, fresh: bool = False) -> ResourceRequest:
        """Return the resource request that the network's QoS policy gives a new normal port.

        The ids of its groups are not those that the port will get.
        """

    def floating_ips(self, port_ids: Collection[str]) -> list[FloatingIp]: ...

    def floating_links(self, port_id: str) -> list[FloatingLink]: ...

    def link_floating_ip(self, floating_id: str, port_id: str, *, linked: bool) -> None:
        """Point it to the port, or to nothing. If it is gone, or another port has it, leave it."""

    def external_networks(self, subnet_id: str) -> set[str]:
        """Return the networks to which a router joins the subnet."""

    def forwarded_addresses(self, project_id: str) -> set[str]:
        """Return the fixed addresses to which the project's port forwardings point."""

    def ports(self, ids: Collection[str]) -> dict[str, Port]:
        """Return the ports that exist, by id."""

    def subports(self, parent_id: str) -> list[Port]: ...

    def ports_of(self, device_id: str) -> list[Port]: ...

    def ports_marked(self, description: str) -> list[Port]: ...

    def create_port(self, port: NewPort) -> Port:
        """Raises NETWORK_FORBIDDEN, OVER_QUOTA, NO_FREE_ADDRESS, ADDRESS_IN_USE, ADDRESS_INVALID,
        NETWORK_NOT_FOUND, SECURITY_GROUP_NOT_FOUND or SECURITY_GROUP_NOT_APPLICABLE."""

    def update_port(self, port: Port, change: PortChange, *, as_user: bool = False) -> Port:
        """PUT if the port still has `port.revision`, else raise CONCURRENT_UPDATE.

        A failed binding is returned, not raised. Raises PORT_NOT_FOUND, SEGMENT_EXHAUSTED,
        SEGMENT_UNREACHABLE (the host has no segment, or not that of an address), or
        INVALID_REQUEST for a bad dns_name. `as_user` sends the user's token; if there is none, or
        it has expired, the service's is sent and a warning logged.
        """

    def delete_port(self, port: Port) -> None:
        """Delete the port if it still has `port.revision`.

        A missing port is not an error. Raises PORT_BLOCKED.
        """

    def bindings(self, port_id: str) -> list[Binding]:
        """Return the bindings that have a host.

        The list is empty if the port is gone, or if its owner is not a compute.
        """

    def create_binding(self, port: Port, host: str, profile: dict[str, Any]) -> Binding:
        """Create a binding, which is inactive if the port has an active one.

        Raises BINDING_FAILED, PORT_NOT_FOUND, or CONCURRENT_UPDATE if the host has one already.
        """

    def activate_binding(self, port_id: str, host: str) -> None:
        """Activate the binding, unless it is active. Raises CONCURRENT_UPDATE if it is missing."""

    def delete_binding(self, port_id: str, host: str) -> None:
        """Delete the binding. A missing binding is not an error."""


class Placement(Protocol):
    def host_provider(self, host: str, *, fresh: bool = False) -> str | None:
        """The root provider with that name."""

    def segment_aggregate(self, segment_id: str, *, fresh: bool = False) -> str | None:
        """The aggregate that holds the segment's hosts; an IPv6-only segment has none."""

    def traits(self, provider: str) -> frozenset[str]:
        """Empty if the provider no longer exists."""

    def physnet_traits(self) -> set[str]:
        """Every trait that names a physical network, or the tunnels."""

    def carries_tunnels(self, traits: Collection[str]) -> bool:
        """Whether a provider that has one of these traits also gives bandwidth to tunnels."""

    def has_tunnels_alone(self) -> bool:
        """Whether a provider gives bandwidth to tunnels, and to no physical network."""

    def reports(self, group: RequestGroup) -> bool:
        """Whether a provider with the group's traits has such resources, even if used up."""

    def candidates(
        self,
        resources: Resources,
        constraints: Constraints,
        *,
        in_tree: str | None = None,
        limit: int | None = None,
    ) -> list[Candidate]:
        """Return one candidate for each host, the least used first. `excluded_hosts` is ignored.

        A host is named by its root provider. `resources` may be empty if `in_tree` and groups
        are given. A trait that Placement does not know, if required, gives no candidate; an
        unknown resource class raises INVALID_REQUEST.
        """

    def allocation(self, consumer: str) -> Allocation: ...

    def replace(self, allocations: Sequence[Allocation]) -> None:
        """Set these consumers' allocations at once; one with no providers is removed.

        Raises CONCURRENT_UPDATE if a generation is wrong, CLAIM_REFUSED if a provider is full
        or gone.
        """


class NovaNetwork(Protocol):
    """Deprecated. Each call goes to the cell of `host`, and is about the request's server."""

    @property
    def timeout(self) -> float:
        """How long a write may take."""

    def same_cell(self, host: str, other: str) -> bool: ...

    def interfaces(self, request: Request, host: str, *, ask_host: bool = False) -> list[Interface]:
        """Return the interfaces that have an address.

        With `ask_host`, ask the same service that `allocate` would call.
        """

    def allocate(self, request: Request, host: str) -> list[Interface]:
        """Allocate the addresses.

        This is not safe to repeat, and a refusal may leave some behind.
        """

    def deallocate(self, request: Request, host: str) -> None:
        """Free all that the server has in the cell. It is not an error if it has nothing."""


class Site(Protocol):
    """The rest of the cloud."""

    def stage(self, caller: str, *, resource_request: bool) -> tuple[Stage, str]:
        """The highest stage that the upgrade gate allows, and what holds it back."""

    def project_exists(self, project_id: str) -> bool:
        """Whether Keystone has the project. This is also True if our account may not ask."""

    def nova_has(self, server: str) -> bool:
        """Whether a server or a migration of Nova's has this id. False if there is no Nova."""


@dataclass(frozen=True)
class Gateways:
    network: Network
    placement: Placement
    site: Site
    nova_network: NovaNetwork | None = None


class Ledger(Protocol):
    """One server's record, as the operation that holds its lease sees it."""

    @property
    def record(self) -> Record | None: ...

    @property
    def cancelled(self) -> bool: ...

    @property
    def standing(self) -> Standing | None:
        """How far the ledger can be trusted, or None if the work stores nothing."""

    @property
    def began_in_this_epoch(self) -> bool:
        """Whether the operation began in the ledger's current epoch.

        If it did not, it may have ended long ago, in commits that the ledger has lost.
        """

    def cancel(self) -> None:
        """Make the operation revert."""

    def check(self) -> None:
        """Raise `LeaseLost` if the lease has run out."""

    def store_now(self, record: Record) -> None:
        """Store it durably. Raises `LeaseLost`, or PORT_IN_USE if another has reserved a port."""

    def store_later(self, record: Record) -> None:
        """Store it with the next `store_now`, or with the operation's result."""

    def note(self, step: Step) -> None: ...


class System(Protocol):
    """The clock, random numbers and threads, so that a simulation can own all three."""

    def now(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...

    def random(self) -> float: ...

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Call the function on the items in parallel, and return the results in order.

        If a call raises, its error is raised after all calls have ended.
        """
