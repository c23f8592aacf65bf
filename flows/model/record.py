"""What the ledger keeps for one server.

A record says how things should be, and is written before they are made so. Where Neutron or
Placement may differ from it, it carries a debt, which is paid by making them agree.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from typing_extensions import Self

from flows.model import markers
from flows.model.callers import NOVA
from flows.model.errors import Code, Fault, PortError
from flows.model.replies import State
from flows.model.requests import Candidate, MoveKind, Request, Stage
from flows.model.resources import FixedIp, FloatingIp, Interface, Port, Resources

PortKeys = tuple[str, ...]
"""Some of a record's ports, each by its `PortRecord.key`."""


@dataclass(frozen=True, kw_only=True)
class Standing:
    """How far the ledger can be trusted.

    Within one epoch a worker was always serving, and the ledger lost no commit.
    """

    epoch: int
    serving_since: float
    paused: bool  # Whether background clean-up is paused.


@dataclass(frozen=True, kw_only=True)
class PortRecord:
    network_id: str
    owned: bool
    slot: str = ""  # Names a port that we create, even before it exists or if it is made again.
    mac_address: str = ""  # Names a port of ours that has no `slot`.
    as_user: bool = False  # Its rights were left to Neutron, so only the user may create it.
    tag: str | None = None
    asked: tuple[FixedIp, ...] = ()
    security_groups: tuple[str, ...] = ()
    pinned: bool = False  # We must not drop its address.
    named: bool = False  # We must not clear its dns_name.
    touched: bool = False  # A write that gives it to the server may have been sent.
    bare: bool = False  # It had no address before an unshelve, and has none again if that fails.
    guessed: bool = False  # Its caller has not yet said whose it is.
    added_by: str = ""  # The id of the operation that added the port.
    seen: Port | None = None  # As last read; None until a created port is known to exist.
    floating_ips: tuple[FloatingIp, ...] = ()
    # If the port was made again: for each id that a request group had before, its id now.
    former_groups: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """Identifies the port even before it has an id."""
        if self.owned or not self.seen:
            return f"{self.network_id}/{self.slot or self.mac_address}"
        return self.seen.id

    @property
    def label(self) -> str:
        return f"port {self.seen.id}" if self.seen else f"the new port on network {self.network_id}"

    def describes(self, port: Port) -> bool:
        if self.seen:
            return self.seen.id == port.id
        return (self.network_id, self.mac_address) == (port.network_id, port.mac_address)

    def asks_for(self, port: Port) -> bool:
        """Whether the port is on this entry's network, and has the addresses that it asks for."""
        return port.network_id == self.network_id and all(
            any(
                asked.subnet_id == has.subnet_id and asked.ip_address in ("", has.ip_address)
                for has in port.fixed_ips
            )
            for asked in self.asked
        )

    def is_reserved(self, port: Port, server: str) -> bool:
        """Whether this entry's port, as it is now, is ours and has never been given to a guest."""
        if self.chose_mac and not (port.device_id or (self.seen and self.seen.device_id)):
            return port.description == markers.description(server)
        return self.owned and markers.is_reserved(port, server)

    @property
    def chose_mac(self) -> bool:
        """Whether it was stored in ledger format 0003 or earlier.

        Its port was then created with our MAC, no device_id, and the marker that names the server.
        """
        return self.owned and bool(self.added_by) and not self.slot

    @property
    def port(self) -> Port:
        if self.seen is None:
            raise LookupError(f"{self.label} has not been created")
        return self.seen


def entry_of(entries: Iterable[PortRecord], port: Port) -> PortRecord | None:
    return next((entry for entry in entries if entry.describes(port)), None)


def best_fit(entries: Iterable[PortRecord], port: Port) -> PortRecord | None:
    """The entry for which this port was created. Ports of one network differ only in addresses."""
    return max(
        (entry for entry in entries if entry.asks_for(port)),
        key=lambda entry: (sum(bool(each.ip_address) for each in entry.asked), len(entry.asked)),
        default=None,
    )


@dataclass(frozen=True, kw_only=True)
class Move:
    id: str
    kind: MoveKind
    resources: Resources
    hosts: tuple[str, ...] = ()
    target: Candidate | None = None
    failed_hosts: tuple[str, ...] = ()
    bound: bool = False


@dataclass(frozen=True, kw_only=True)
class Allotment:
    """What nova-network has, or may have, allocated to the server for one host."""

    host: str
    answer_by: float = 0.0  # Until then a call that has not been answered may still be running.
    interfaces: tuple[Interface, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Debt:
    """Something that may differ from the record: a port, an allotment, or consumers' allocations.

    Once paid it is dropped, unless a write may still be on its way: then it is checked again
    and again until `watch_until`.
    """

    port: PortRecord | None = None
    host: str = ""  # The host, if the debt is for an allotment.
    consumers: tuple[str, ...] = ()
    since: float
    due: float
    paid: bool = False
    blocked: bool = False
    cause: str = ""
    watch_until: float = 0.0
    undecided: bool = False  # It is not paid, because that could harm a guest.

    @property
    def key(self) -> str:
        if self.host:
            return f"allotment/{self.host}"
        return self.port.key if self.port else "claim"

    @property
    def label(self) -> str:
        if self.host:
            return "the addresses from nova-network"
        return self.port.label if self.port else f"the allocation of {', '.join(self.consumers)}"


@dataclass(frozen=True, kw_only=True)
class Record:
    request: Request
    caller: str
    state: State = State.PREPARED
    stage: Stage = Stage.BIND
    stage_reason: str = ""
    ports: tuple[PortRecord, ...] = ()
    placed: Candidate | None = None
    alternates: tuple[Candidate, ...] = ()
    failed_hosts: tuple[str, ...] = ()
    caller_schedules: bool = False  # If so, we may replace an allocation that we did not make.
    move: Move | None = None
    allotment: Allotment | None = None
    debts: tuple[Debt, ...] = ()
    hold_until: float | None = None
    written_by: str = ""  # The id of the operation that last wrote the record.
    failure: Fault | None = None  # That operation has failed, and only has to pay its debts.
    unreported: bool = False  # The caller may still be waiting to build this server.
    was_committed: bool = False  # The server was committed before the current bind began.
    epoch: int = 0  # The last epoch in which the record was known to be up to date. See `Standing`.
    undecided: str = ""  # Why clean-up keeps the server's ports.
    # It has no allocation, and the ledger may have missed a resize. Empty resources cannot say
    # this, because a server may well claim nothing.
    size_lost: bool = False

    @property
    def server(self) -> str:
        return self.request.server

    @property
    def live(self) -> bool:
        return self.state is not State.RELEASED

    @property
    def in_nova(self) -> bool:
        return self.caller == NOVA

    @property
    def port_keys(self) -> PortKeys:
        return tuple(entry.key for entry in self.ports)

    @property
    def host(self) -> str | None:
        return self.placed.host if self.placed else None

    @property
    def seen_ports(self) -> list[Port]:
        """Its ports that are known to exist, as they were last read."""
        return [entry.seen for entry in self.ports if entry.seen]

    @property
    def owes(self) -> bool:
        return any(not debt.paid for debt in self.debts)

    @property
    def owed_ports(self) -> list[PortRecord]:
        return [debt.port for debt in self.debts if debt.port]

    def added_by(self, operation_id: str) -> list[PortRecord]:
        return [entry for entry in self.ports if entry.added_by == operation_id]

    @property
    def guests_resources(self) -> Resources:
        """The resources of the request, or else what the server holds apart from its ports."""
        placed = self.placed
        if self.request.resources or not placed or not placed.allocations:
            return self.request.resources
        return self.size_in(placed.allocations)

    def size_in(self, allocations: dict[str, Resources]) -> Resources:
        """The part of these allocations that is not for the ports."""
        groups = {group.id for port in self.seen_ports for group in port.resource_request.groups}
        mappings = self.placed.mappings if self.placed else {}
        of_ports = {provider for group, provider in mappings.items() if group in groups}
        total: Resources = {}
        for provider, held in allocations.items():
            for name, amount in held.items():
                if provider not in of_ports and not name.startswith("NET_"):
                    total[name] = total.get(name, 0) + amount
        return total

    def has_unchanged(self, port: Port) -> bool:
        """Whether the port has stayed with the same device and host since the record saw it."""
        entry = entry_of([*self.ports, *self.owed_ports], port)
        return bool(
            entry
            and entry.seen
            and (entry.seen.device_id, entry.seen.host) == (port.device_id, port.host)
            and port.revision < entry.seen.revision + 2  # To leave and come back takes two writes.
        )

    @property
    def consumer(self) -> str:
        return markers.consumer(self.server)

    @property
    def held(self) -> bool:
        """Whether there is work that lapses unless the caller renews it."""
        if self.state is State.COMMITTED:
            return bool(self.move and not self.move.bound)
        return self.live

    @property
    def spent(self) -> bool:
        """Whether the ledger can forget the server."""
        return not (self.live or self.debts or self.unreported)

    @property
    def reserved_ports(self) -> set[str]:
        """The user's ports that only the ledger guards. After commit their device_id does."""
        if self.state is State.RELEASED:
            return set()
        return {
            entry.port.id
            for entry in self.ports
            if not entry.owned
            and (self.state is not State.COMMITTED or entry.port.device_id != self.server)
        }

    @property
    def aim(self) -> Candidate | None:
        """The host that a bind is trying, or has found."""
        return self.move.target if self.move else self.placed

    def aiming_at(self, candidate: Candidate) -> dict[str, Any]:
        """The fields that change when that host is tried."""
        if not self.move:
            return {"placed": candidate}
        # To claim the target we must move the source's allocation, whoever made it.
        placed = self.placed and replace(
            self.placed, claimed=self.placed.claimed and candidate.claimed
        )
        return {"placed": placed, "move": replace(self.move, target=candidate)}

    def with_current_groups(self, candidate: Candidate) -> Candidate:
        """The candidate may have been found for a port that has since been made again."""
        names = {old: new for entry in self.ports for old, new in entry.former_groups.items()}
        mappings = {names.get(group, group): each for group, each in candidate.mappings.items()}
        return replace(candidate, mappings=mappings)

    def giving_up_aim(self) -> dict[str, Any]:
        """The fields that change when the host that was tried has failed."""
        failed = (self.aim.host,) if self.aim else ()
        if self.move:
            hosts = self.move.failed_hosts + failed
            return {"move": replace(self.move, target=None, bound=False, failed_hosts=hosts)}
        return {"placed": None, "allotment": None, "failed_hosts": self.failed_hosts + failed}

    @property
    def active(self) -> Candidate | None:
        """Where the ports' active bindings belong."""
        if self.move and self.move.target and self.move.kind is not MoveKind.LIVE:
            return self.move.target
        return self.placed

    @property
    def standby(self) -> Candidate | None:
        """Where inactive bindings belong."""
        return self.move.target if self.move and self.move.kind is MoveKind.LIVE else None

    @property
    def claims(self) -> dict[str, dict[str, Resources]]:
        """What each consumer should hold."""
        source = self.placed.allocations if self.placed else {}
        if self.move and self.move.target:
            return {self.consumer: self.move.target.allocations, self.move.id: source}
        return {self.consumer: source}

    def confirmed(self, epoch: int) -> Self:
        """The record, now known to be up to date."""
        debts = tuple(replace(debt, undecided=False) for debt in self.debts)
        return replace(self, epoch=epoch, undecided="", debts=debts)

    def at_rest(self) -> Self:
        """Return the record, or raise if the server is being moved."""
        if self.move:
            raise PortError(
                Code.SERVER_CONFLICT,
                f"Server {self.server} is being moved. Finish or abort the move first.",
            )
        return self

    def entry(self, key: str) -> PortRecord | None:
        return next((entry for entry in self.ports if entry.key == key), None)

    def with_ports(self, *changed: PortRecord) -> Self:
        by_key = {entry.key: entry for entry in changed}
        return replace(self, ports=tuple(by_key.get(entry.key, entry) for entry in self.ports))

    def owing(
        self,
        now: float,
        ports: tuple[PortRecord, ...] = (),
        consumers: tuple[str, ...] = (),
        allotment: Allotment | None = None,
    ) -> Self:
        """Add debts. Each one replaces an older debt for the same thing."""
        debts = {debt.key: debt for debt in self.debts}
        new = [Debt(port=entry, since=now, due=now) for entry in ports]
        if allotment:
            new.append(Debt(host=allotment.host, since=now, due=now))
        if consumers:
            older = debts["claim"].consumers if "claim" in debts else ()
            new.append(Debt(consumers=tuple(dict.fromkeys(older + consumers)), since=now, due=now))
        for debt in new:
            old = debts.get(debt.key, debt)
            if debt.port and old.port and old.port.touched:
                debt = replace(debt, port=replace(debt.port, touched=True))
            debts[debt.key] = replace(debt, watch_until=old.watch_until)
        return replace(self, debts=tuple(debts.values()))
