"""The invariants. Only the check that the ledger drains looks at the ledger."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from flows.model import HandOff, markers
from flows.model.resources import FixedIp, Port, Resources
from orchestrator.store import schema
from tests.doubles import Call

if TYPE_CHECKING:
    from tests.simulation.episode import Episode

STRANGER = "somebody-else"
USERS_PROFILE = {"users": "own"}


class Violation(AssertionError):
    """`rule` is the invariant, the same words each time that it is broken."""

    def __init__(self, rule: str, evidence: object) -> None:
        super().__init__(f"{rule}: {evidence}")
        self.rule = rule


def require(holds: object, rule: str, evidence: object) -> None:
    if not holds:
        raise Violation(rule, evidence)


@dataclass
class Guest:
    """A committed server, as its caller has been told of it."""

    host: str | None
    resources: Resources
    ports: dict[str, Port]
    loose: set[str] = field(default_factory=set)  # Ports that the caller has asked to change.
    running: bool = False


class Oracle:
    def __init__(self, episode: "Episode") -> None:
        self._episode, self._world, self._state = episode, episode.world, episode.world.state
        self.guests: dict[str, Guest] = {}
        self.lost: set[str] = set()  # Ports that a user has deleted or taken.
        self._users: set[str] = set()
        self._broken: set[str] = set()
        self._chosen: dict[str, set[FixedIp]] = {}
        self._delayed: set[str] = set()  # Servers that a late write may have disturbed.
        self.shaken: set[str] = set()  # Servers whose work a disaster has cut short.
        self.moving: set[str] = set()  # Servers whose caller has asked for another host.
        self.needs_token: set[str] = set()  # Servers whose caller sends a token with each call.
        self.clocks_agree = True
        self.reported: set[str] = set()  # The consumers that `reconcile` has shown to the operator.
        self._changing: set[str] = set()

    # Disasters.

    @contextlib.contextmanager
    def changing(self, server: str, step: str) -> Iterator[None]:
        self._changing.add(server)
        if "move" in step or step == "reschedule":
            self.moving.add(server)
        try:
            yield
        finally:
            self._changing.remove(server)
            self.moving.discard(server)

    def is_changing(self, server: str) -> bool:
        return server in self._changing

    def ledger_lost_commits(self) -> None:
        """What was under way, or still to be put right, can no longer be finished."""
        self.shaken |= self._changing | self._delayed
        for row in self._state.ports.values():
            guest = self.guests.get(row.port.device_id)
            if row.port.device_id and not (guest and row.port.id in guest.ports):
                self.shaken.add(row.port.device_id)
        for server, guest in self.guests.items():
            try:
                self._judge_guest(server, guest, settled=False)
            except Violation:
                self.shaken.add(server)

    def _holdings(self, server: str, guest: Guest) -> set[tuple]:
        """What the guest has of the things that it runs on."""
        held = self._world.allocation(markers.consumer(server)).providers
        root = self._state.hosts[guest.host].providers[0].id
        found: set[tuple] = {("allocation",)} if root in held and guest.resources else set()
        for port_id, told in guest.ports.items():
            port = self._world.port(port_id)
            if port and port.device_id == server and port_id not in guest.loose | self.lost:
                found |= {("port", port_id)}
                found |= {("address", each) for each in port.fixed_ips if each in told.fixed_ips}
                found |= {("binding", port_id)} if port.host == guest.host and port.bound else set()
        return found

    @contextlib.contextmanager
    def guarding(self, server: str, *, late: bool = False) -> Iterator[None]:
        """No write takes anything from a running guest, unless its caller has asked for that."""
        guest = self.guests.get(server)
        before = self._holdings(server, guest) if guest and guest.host else set()
        try:
            yield
        finally:
            lost = before and before - self._holdings(server, guest)
            if lost and (late or server in self.moving):
                # Not every late write can be refused; those are put right, which `judge_rest` sees.
                lost = {each for each in lost if each[0] in ("port", "address")}
            if lost:
                rule = "no running guest loses a port, an address, a binding or its allocation"
                self._episode.scheduler.fail(Violation(rule, (server, lost)))

    # What people do.

    def users_port(self, port: Port) -> None:
        self._users.add(port.id)
        self.choose(port.id, port.fixed_ips)

    def choose(self, port_id: str, addresses: tuple[FixedIp, ...]) -> None:
        self._chosen.setdefault(port_id, set()).update(addresses)

    def set_running(self, server: str, running: bool) -> None:
        """The guest starts or stops, and its host's agent reports its ports."""
        if guest := self.guests.get(server):
            guest.running = running and guest.host is not None
            for port in filter(None, map(self._world.port, guest.ports)):
                plugged = guest.running and port.bound and port.host == guest.host
                status = "ACTIVE" if plugged and port.id not in guest.loose else "DOWN"
                if port.status != status and port.id not in self.lost:
                    self._world.touch(port.id, status=status)

    def is_users(self, port_id: str) -> bool:
        return port_id in self._users

    def is_well(self, server: str) -> bool:
        """Whether Neutron and Placement have all that the server should have, and nothing else."""
        if server not in self.guests:
            return server not in self._state.allocations
        try:
            self._judge_guest(server, self.guests[server], settled=False)
        except Violation:
            return False
        return self.lost.isdisjoint(self.guests[server].ports)

    def can_serve(self, host: str, ports: list[Port]) -> bool:
        return self._state.hosts[host].alive and all(
            self._is_routed(each, host) and (each.fixed_ips or self._is_wired(each, host))
            for each in ports
        )

    def _is_wired(self, port: Port, host: str) -> bool:
        network, physnets = self._state.networks[port.network_id], self._state.hosts[host].physnets
        if network.net.routed:
            return bool(network.addresses.segments_on(physnets))
        return network.net.physical_network in (None, *physnets)

    def _is_routed(self, port: Port, host: str) -> bool:
        addresses = self._state.networks[port.network_id].addresses
        reached = {None, *addresses.segments_on(self._state.hosts[host].physnets)}
        return all(
            addresses.pools[ip.subnet_id].subnet.segment_id in reached for ip in port.fixed_ips
        )

    def lose(self, port_id: str) -> None:
        self.lost.add(port_id)

    def expect_delays(self, server: str) -> None:
        self._delayed.add(server)

    # After each write of the engine's.

    def witness(self, call: Call, *, late: bool) -> Any:
        # `portctl reconcile` sends one request id for all servers.
        call.request_id = call.request_id or call.args[0].device_id
        if late or not self.clocks_agree:
            self.expect_delays(call.request_id)
        with self.guarding(call.request_id, late=late):
            return self._witness(call, late)

    def _witness(self, call: Call, late: bool) -> Any:
        subject = call.args[0]
        if call.method == "create_port":
            port = call.run()
            if (
                not late
                and call.request_id in self.needs_token
                and not self._state.created_with[port.id]
            ):
                rule = "a user's token is never replaced by the service's"
                self._episode.scheduler.fail(Violation(rule, port))
            if subject.fixed_ips:
                self.choose(port.id, port.fixed_ips)
            return port
        if call.method == "replace":
            return call.run()
        port_id = subject if isinstance(subject, str) else subject.id
        before = self._world.port(port_id)
        try:
            return call.run()
        finally:
            try:
                self._judge_write(call, before, self._world.port(port_id))
            except Violation as violation:  # The engine would take it for a defect of its own.
                self._episode.scheduler.fail(violation)

    def _judge_write(self, call: Call, before: Port | None, after: Port | None) -> None:
        server, harm = call.request_id, self._state.harm
        # The bindings API takes no condition, so there a late write can only be put right after.
        require(
            not harm or (call.method == "delete_binding" and server in self._delayed),
            "no call harms Neutron",
            harm,
        )
        if harm:  # Neutron loses the port's binding:profile with its active binding.
            self._broken.add(before.id)
        harm.clear()
        if before is None or after is before:
            return
        if call.method in ("update_port", "delete_port"):
            require(before.device_id in ("", server), "another's port is left alone", before)
        require(after or before.id not in self._users, "a user's port is never deleted", before)
        require(
            after is None or self._chosen.get(before.id, set()) <= set(after.fixed_ips),
            "a chosen address stays",
            (before, after),
        )
        guest = self.guests.get(server)
        if guest and before.id in guest.ports and before.id not in guest.loose:
            require(
                after
                and (after.fixed_ips, after.device_id) == (before.fixed_ips, server)
                or before.id in self.lost
                # A shelved guest has no claim to an address that it was never told of.
                or not (before.fixed_ips and (guest.host or guest.ports[before.id].fixed_ips))
                and after,
                "a guest keeps its ports and addresses",
                (before, after),
            )

    # After each reply.

    def told(self, reply: HandOff, resources: Resources, ports: set[str] | None = None) -> None:
        """The caller now has this server. `ports` are those that it should have had."""
        server, shown = reply.server, {each.port.id: each.port for each in reply.ports}
        if reply.debts and (old := self.guests.get(server)) and not (old.host or reply.host):
            # The undoing of an unshelve is still owed, so its ports are to be as they were.
            shown = {key: old.ports.get(key, port) for key, port in shown.items()}
        guest = self.guests[server] = Guest(reply.host, resources, shown)
        if ports is not None:
            require(
                ports - self.lost <= guest.ports.keys() <= ports,
                "a server keeps its ports",
                (server, ports, guest.ports.keys()),
            )
        held = Counter(
            thing
            for each in self.guests.values()
            for port in each.ports.values()
            if port.id not in self.lost and port.id not in each.loose
            for thing in (port.id, *port.fixed_ips)
        )
        require(
            max(held.values(), default=1) == 1,
            "no port or address is given twice",
            held.most_common(1),
        )
        if not reply.debts and server not in self._delayed and not self._episode.any_frozen():
            self._judge_guest(server, guest, settled=False)

    def _judge_guest(self, server: str, guest: Guest, *, settled: bool) -> None:
        state, needed = self._state, Counter()
        for port_id, told in guest.ports.items():
            if port_id in self.lost:
                continue
            require(port_id in state.ports, "a committed server has its ports", (server, told))
            row = state.ports[port_id]
            port, host, chosen = row.port, guest.host, self._chosen.get(port_id, set())
            require(
                (port.device_id, port.host, port.bound, row.inactive, row.broken)
                == (server, host or "", bool(host), {}, False),
                "a committed server is bound on its host alone",
                (server, host, row),
            )
            require(
                set(told.fixed_ips) == set(port.fixed_ips) - (chosen - set(told.fixed_ips)),
                "a server has the addresses it was told",
                (told, port),
            )
            mapped = port.profile.get("allocation", {})
            if host is None:
                require(not mapped, "a port with no host names no provider", port)
                continue
            require(
                self._is_routed(port, host) and (port.fixed_ips or port.ip_allocation == "none"),
                "a server's addresses are routed to its host",
                (host, port),
            )
            for group in port.resource_request.groups:
                require(group.id in mapped, "a binding names its providers", port)
                needed.update(
                    {(mapped[group.id], name): amount for name, amount in group.resources.items()}
                )
        if guest.host:
            root = state.hosts[guest.host].providers[0].id
            needed.update({(root, name): amount for name, amount in guest.resources.items()})
        providers = self._world.allocation(markers.consumer(server)).providers
        held = Counter(
            {
                (provider, name): amount
                for provider, amounts in providers.items()
                for name, amount in amounts.items()
            }
        )
        # The bandwidth of a port that its user has deleted is for the audit to give back.
        spare = self._episode.lost_a_port(server) and all(
            name.startswith("NET_") for _, name in held - needed
        )
        require(
            all(state.providers[each].host == guest.host for each in providers)
            and held >= needed
            and (held == needed or spare),
            "a committed server is claimed on its host alone",
            (server, guest.host, settled, self._named(held), self._named(needed)),
        )

    def _named(self, amounts: Counter) -> dict[str, int]:
        return {
            f"{self._world.provider_name(provider)} {name}": amount
            for (provider, name), amount in amounts.items()
        }

    # At rest.

    def judge_rest(self) -> None:
        self.judge_guests_at_rest()
        self.judge_ports_at_rest()
        self.judge_allocations_at_rest()
        self._judge_ledger()

    def judge_guests_at_rest(self) -> None:
        for server, guest in self.guests.items():
            if server not in self.shaken:
                self._judge_guest(server, guest, settled=True)

    def judge_ports_at_rest(self) -> None:
        gone = self._users - self.lost - self._state.ports.keys()
        require(not gone, "a user's port is never deleted", gone)
        state = self._state
        in_use = self.lost.union(*(guest.ports for guest in self.guests.values()))
        for port_id, row in state.ports.items():
            port = row.port
            if port_id not in in_use:
                require(port_id in self._users, "no port is leaked", port)
                require(
                    (
                        port.device_id,
                        port.device_owner,
                        port.host,
                        port.dns_name,
                        USERS_PROFILE if port_id in self._broken else port.profile,
                        row.inactive,
                        row.broken,
                    )
                    == ("", "", "", "", USERS_PROFILE, {}, False),
                    "a user's port is handed back as it came",
                    row,
                )

    def judge_allocations_at_rest(self) -> None:
        consumers = {markers.consumer(server) for server in self.guests} | self.reported
        for consumer, allocation in self._state.allocations.items():
            require(consumer in consumers, "no allocation is leaked", allocation)

    def _judge_ledger(self) -> None:
        with self._episode.database.transaction() as connection:
            rows = connection.execute(sa.select(schema.servers)).all()
            reserved = connection.execute(sa.select(schema.reservations)).all()
        # Nothing shows a server that has no port and no allocation to a ledger that has lost it.
        seen = {key for key, guest in self.guests.items() if guest.ports.keys() - self.lost}
        reconciled = self._episode.disasters.losses or not self.clocks_agree
        needed = seen if reconciled else self.guests.keys()
        require(
            needed <= {row.id for row in rows} <= self.guests.keys()
            and all(row.state == "committed" and row.hold_until is None for row in rows),
            "the ledger holds the committed servers and no others",
            ([(row.id, row.state, row.hold_until) for row in rows], list(self.guests)),
        )
        require(
            all(row.port_id in self.lost for row in reserved), "no port stays reserved", reserved
        )
