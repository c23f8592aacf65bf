"""What a test can set up, do as a user, and look at, on the doubles or on the sandbox."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from flows.model import Stage
from flows.model.resources import Allocation, Binding, FixedIp, Net, Port
from flows.runtime import gateways
from tests.doubles.tap import Tap


@dataclass(frozen=True)
class Sub:
    """A subnet to make. Its gateway is the first address, and its pool starts at the second."""

    cidr: str
    size: int | None = None  # How many addresses the pool has, if not all.
    slaac: bool = False
    dhcp: bool = False
    service_types: tuple[str, ...] = ()


def slaac(cidr: str) -> Sub:
    return Sub(cidr, slaac=True, dhcp=True)


def sub(spec: str | Sub) -> Sub:
    return Sub(spec) if isinstance(spec, str) else spec


class Site:
    """`flows.runtime.gateways.Site`, with a gate that the test sets."""

    def __init__(self, world: "Builder") -> None:
        self._world = world

    def stage(self, caller: str, *, resource_request: bool) -> tuple[Stage, str]:
        stage = self._world.stage
        if resource_request and self._world.has_stock_computes:
            return Stage.COMPUTE, "a compute is stock"
        return stage, "" if stage is Stage.BIND else "the test has capped it"

    def project_exists(self, project_id: str) -> bool:
        return self._world.identity().project_exists(project_id)

    def nova_has(self, server: str) -> bool:
        return self._world.nova().has(server)


class Builder(Tap, ABC):
    """Only the gateways are tapped: nothing else here is logged or meets a fault.

    Network fields are Neutron's: `name`, `shared`, `external`, `admin_state_up`,
    `port_security_enabled`, `dns_domain` and `qos_policy_id`.
    """

    has_credentials = True
    stage = Stage.BIND
    has_stock_computes = False

    # The gateways, as `Cloud` has them.

    @abstractmethod
    def network(
        self, request_id: str | None = None, user_token: str | None = None
    ) -> gateways.Network: ...

    @abstractmethod
    def placement(self, request_id: str | None = None) -> gateways.Placement: ...

    @abstractmethod
    def identity(self, request_id: str | None = None) -> Any: ...

    @abstractmethod
    def nova(self, request_id: str | None = None) -> Any: ...

    def site(self) -> gateways.Site:
        return Site(self)

    # What an operator or a user makes.

    @abstractmethod
    def add_project(self) -> str: ...

    @abstractmethod
    def add_token(self, project: str, *, admin: bool = False) -> str:
        """A token of a plain member of the project, or of an administrator."""

    @abstractmethod
    def add_network(
        self, project: str, *subnets: str | Sub, physnet: str | None = None, **fields: Any
    ) -> Net:
        """A VLAN on `physnet`, or else an overlay that every host reaches."""

    @abstractmethod
    def add_routed_network(
        self, project: str, racks: Mapping[str, Sequence[str | Sub]], **fields: Any
    ) -> Net: ...

    @abstractmethod
    def add_policy(self, kbps: int, kpps: int | None = None) -> str:
        """A QoS policy that guarantees egress bandwidth, and a packet rate."""

    @abstractmethod
    def add_security_group(self, project: str, name: str) -> str: ...

    @abstractmethod
    def share(
        self, kind: Literal["network", "security_group"], object_id: str, project: str
    ) -> None:
        """`project` may be "*"."""

    @abstractmethod
    def set_quota(self, project: str, ports: int) -> None: ...

    @abstractmethod
    def enable_auto_allocation(self) -> None: ...

    @abstractmethod
    def add_port(
        self,
        project: str,
        network: Net,
        *,
        fixed_ips: Sequence[FixedIp] | None = None,
        vnic_type: str = "normal",
        qos_policy_id: str | None = None,
        **fields: Any,
    ) -> Port:
        """A user's port; `fixed_ips=()` asks for no address. `fields` are as for `edit_port`."""

    @abstractmethod
    def edit_port(self, port_id: str, **fields: Any) -> Port:
        """Unconditionally set `name`, or any field of `PortChange`."""

    @abstractmethod
    def remove_port(self, port_id: str) -> None: ...

    @abstractmethod
    def add_floating_ip(self, port: Port) -> str:
        """The address. It leads to the port's first IPv4 address."""

    @abstractmethod
    def add_trunk(self, parent: Port, *subports: Port) -> str: ...

    @abstractmethod
    def remove_trunk(self, trunk_id: str) -> None: ...

    @abstractmethod
    def kill_agent(self, host: str) -> None: ...

    @abstractmethod
    def revive_agent(self, host: str) -> None: ...

    # What is there.

    @abstractmethod
    def port(self, port_id: str) -> Port | None: ...

    @abstractmethod
    def ports(self, project: str) -> list[Port]: ...

    @abstractmethod
    def groups_of(self, port_id: str) -> set[str]:
        """The port's security groups."""

    @abstractmethod
    def bindings(self, port_id: str) -> list[Binding]: ...

    @abstractmethod
    def allocation(self, consumer: str) -> Allocation: ...

    @abstractmethod
    def provider_name(self, provider: str) -> str:
        """A host's name, or "HOST:AGENT" or "HOST:AGENT:DEVICE"."""

    def host_of(self, provider: str) -> str:
        return self.provider_name(provider).partition(":")[0]
