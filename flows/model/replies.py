"""What callers get back: the hand-off, and the steps of a server's history."""

from dataclasses import dataclass

from flows.model.enums import StrEnum
from flows.model.errors import Fault
from flows.model.requests import Candidate, Request, Stage
from flows.model.resources import FloatingIp, Net, Port, RequestGroup

HAND_OFF_VERSION = 2


class State(StrEnum):
    """A server's state, as callers see it and the ledger stores it. See also `states.py`."""

    PREPARED = "prepared"
    BOUND = "bound"
    COMMITTED = "committed"
    RELEASED = "released"


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """What a scheduler must add to its own query."""

    member_of: tuple[tuple[str, ...], ...] = ()  # For each routed port, any of these aggregates.
    # Hosts that aggregates cannot exclude, as with IPv6-only segments.
    excluded_hosts: tuple[str, ...] = ()
    groups: tuple[RequestGroup, ...] = ()
    same_subtree: tuple[tuple[str, ...], ...] = ()
    reason: str = ""  # What to tell the tenant if the constraints leave no host.
    vnic_types: tuple[str, ...] = ()  # The host must support these kinds of port.
    # The hosts that are known to serve the ports. Only a move and `check_constraints` list them.
    suitable_hosts: tuple[str, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class HandedPort:
    port: Port
    owned: bool  # We created the port, so it is deleted with the server.
    tag: str | None = None
    floating_ips: tuple[FloatingIp, ...] = ()
    guessed: bool = False  # We found the port in Neutron, and its caller has not said whose it is.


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
