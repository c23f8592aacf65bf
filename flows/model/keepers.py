"""A keeper is a spare port that keeps an address while a server moves to a new one.

Until the guest is off its old host, it keeps the new address. From then until the move is final,
it keeps the old one. Its note says all that is needed to finish or undo the change, so any process
can die at any line. The note is in `binding:profile`, which a user cannot write.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from flows.model.resources import Port

DESCRIPTION = "Kept by port-orchestrator for a move"
CONSENT = "port-orchestrator:readdress"
"""With this key in a server's metadata, its owner allows a move to change its addresses."""
DRAIN_REQUEST = "req-d7a1d7a1-"
"""The request id of `portctl drain` begins with this. No other request has keepers made for it."""
UNUSED_SECONDS = 60  # A keeper waits this long for the move that it was made for.
_KEY = "port_orchestrator"


def consents(metadata: Mapping[str, str]) -> bool:
    return metadata.get(CONSENT, "").strip().lower() == "true"


@dataclass(frozen=True, kw_only=True)
class Change:
    """The subnets that one port leaves, and those from which it takes addresses instead."""

    port_id: str
    network_id: str
    leave: list[str]
    take: list[str]
    owner: str  # The port's device_owner after the move.


@dataclass(frozen=True, kw_only=True)
class Note(Change):
    server: str
    request: str  # The id of the only request to Nova that may make the change.
    made_at: float
    at_once: bool = False  # The server is shelved, so the sweep makes the change with no move.

    # The conductor adds these when it accepts the move.
    launch: str | None = None  # When the guest was last started on a new host.
    source: str = ""

    # These are added before the port's addresses change.
    migration: str = ""
    old: dict[str, str] = field(default_factory=dict)  # The address in each subnet of `leave`.
    old_owner: str = ""
    floating: list[str] = field(default_factory=list)  # Floating IPs that must be given back.
    dns_name: str = ""  # It must be given back too.

    @property
    def in_use(self) -> bool:
        """Whether its change has been taken on, by a move or by the sweep."""
        return self.launch is not None or self.at_once

    @property
    def profile(self) -> dict[str, Any]:
        return {_KEY: asdict(self)}


@dataclass(frozen=True, kw_only=True)
class Keeper:
    own: Port
    note: Note
    port: Port | None = None  # The server's port, if it has been read and exists.

    def port_is_on(self, subnets: Iterable[str]) -> bool:
        held = self.port.fixed_ips if self.port else ()
        return not {each.subnet_id for each in held}.isdisjoint(subnets)


def among(ports: Iterable[Port]) -> list[Keeper]:
    names = {each.name for each in fields(Note)}
    return [
        Keeper(own=port, note=Note(**{name: note[name] for name in names & note.keys()}))
        for port in ports
        if port.description == DESCRIPTION and (note := port.profile.get(_KEY))
    ]


@dataclass(frozen=True, kw_only=True)
class FloatingLink:
    """A floating IP that points to a port."""

    id: str
    external_network: str
    fixed_ip_address: str
