"""What the doubles share."""

import functools
import random
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from flows.model.resources import Allocation, Binding, FloatingIp, Net, Port, Resources, Subnet
from tests.doubles.ipam import Addresses

F = TypeVar("F", bound=Callable[..., Any])

EXTENSIONS = (
    "auto-allocated-topology",
    "binding",
    "binding-extended",
    "dns-integration",
    "ip_allocation",
    "network-ip-availability",
    "port-resource-request",
    "port-resource-request-groups",
    "port-security",
    "qos",
    "rbac-policies",
    "rbac-security-groups",
    "router",
    "security-group",
    "segment",
    "trunk",
    "revision-if-match",
    "standard-attr-revisions",
)


@dataclass(eq=False)
class Provider:
    id: str
    name: str
    host: str
    parent: "Provider | None"
    totals: Resources
    traits: frozenset[str] = frozenset()
    used: dict[str, int] = field(default_factory=lambda: defaultdict(int))


@dataclass
class Host:
    name: str
    physnets: frozenset[str]
    providers: list[Provider]  # The root is first.
    alive: bool = True


@dataclass
class NetworkRow:
    net: Net
    addresses: Addresses
    enabled: bool = True


@dataclass
class PortRow:
    port: Port
    groups: tuple[str, ...] = ()
    inactive: dict[str, Binding] = field(default_factory=dict)
    broken: bool = False  # Its active binding was deleted.
    floating_ips: list[FloatingIp] = field(default_factory=list)
    trunk: str | None = None
    subports: tuple[str, ...] = ()
    clock = staticmethod(time.time)

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "port":
            self.changed_at = self.clock()


class State:
    """Dicts stand in for sets wherever order shows, so that a seed gives one history."""

    def __init__(self, seed: int) -> None:
        self.lock = threading.RLock()
        self.chance = random.Random(seed)
        self.extensions = set(EXTENSIONS)
        self.projects: set[str] = set()
        self.tokens: dict[str, str] = {}
        self.admin_tokens: set[str] = set()
        self.admin_only: set[str] = set()  # The rules that this cloud's policy denies to members.
        self.base_mac = "fa:16:3e"
        self.created_with: dict[str, str | None] = {}  # By port, the token; None is the service's.
        self.quotas: dict[str, int] = {}
        self.networks: dict[str, NetworkRow] = {}
        self.networks_of: dict[str, list[str]] = defaultdict(list)
        self.grants: dict[tuple[str, str], set[str]] = defaultdict(set)  # By kind and project.
        self.policies: dict[str, tuple[int, int | None]] = {}
        self.groups: dict[str, str] = {}
        self.groups_of: dict[str, dict[str, str]] = {}
        self.auto_networks: dict[str, str] = {}
        self.make_auto_network: Callable[[str], str] | None = None
        self.ports: dict[str, PortRow] = {}
        self.by_mac: dict[tuple[str, str], str] = {}
        self.by_device: dict[str, dict[str, None]] = {}
        self.by_project: dict[str, dict[str, None]] = defaultdict(dict)
        self.hosts: dict[str, Host] = {}
        self.hosts_on: dict[str, dict[str, Host]] = defaultdict(dict)
        self.providers: dict[str, Provider] = {}
        self.subnets: dict[str, Subnet] = {}
        self.tunnel_providers: list[Provider] = []
        self.classes = {"VCPU", "PCPU", "VGPU", "MEMORY_MB", "DISK_GB", "SRIOV_NET_VF"}
        self.aggregates: dict[str, str] = {}  # Each one's physical network.
        self.segment_aggregates: dict[str, str] = {}
        self.allocations: dict[str, Allocation] = {}
        self.nova_servers: set[str] = set()
        self.nova_hosts: set[str] | None = None
        self.user_writes: list[str] = []  # Ports that were written with a user's token.
        self.harm: list[str] = []  # Calls that a real service would have suffered from.

    def new_id(self) -> str:
        return str(uuid.UUID(int=self.chance.getrandbits(128), version=4))


def atomic(method: F) -> F:
    @functools.wraps(method)
    def locked(self: Any, *args: Any, **kwargs: Any) -> Any:
        with self.state.lock:
            return method(self, *args, **kwargs)

    return locked  # type: ignore[return-value]
