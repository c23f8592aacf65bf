"""Nova as a caller: its databases, its servers' lives, and the product's own sweep over them."""

import contextlib
import copy
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from flows.model import NOVA, Candidate, HandOff, MoveRequest, Nic, Request, Sighting, markers
from flows.model.errors import PortError
from flows.model.resources import Allocation
from orchestrator.conductor import previews
from orchestrator.conductor.calls import Arguments, Call, Context
from orchestrator.direct import Direct
from orchestrator.nova.decisions import fallback
from orchestrator.nova.sweep import SECONDS, Sweep
from orchestrator.nova.verdicts import Compute, Finding, Instance, Phase
from tests.doubles import unavailable
from tests.simulation.callers import Life
from tests.simulation.oracle import Guest

if TYPE_CHECKING:
    from tests.simulation.episode import Episode

BUILD_START_TIMEOUT = 60
CPU = {"VCPU": 1}


@dataclass
class Row:
    changed_at: float
    phase: Phase | None = None  # None while it has no cell.
    requested: bool = True
    deleted: bool = False
    host: str | None = None
    ports: dict[str, bool] = field(default_factory=dict)


class Databases:
    """`orchestrator.nova.sweep.Databases`. A spoilt copy is what the sweep reads and writes."""

    def __init__(self, episode: "Episode") -> None:
        self._episode, self._scheduler = episode, episode.scheduler
        self.rows: dict[str, Row] = {}
        self._earlier: list[dict[str, Row]] = [{}]
        self._spoilt: dict[str, Row] | None = None
        self._spoilt_until = 0.0
        self.name_all = False  # In place of waiting up to an hour for each review.

    def change(self, server: str, **fields: Any) -> None:
        self.rows[server] = replace(
            self.rows.get(server, Row(0)), changed_at=self._scheduler.now, **fields
        )
        self._earlier.append(dict(self.rows))

    def spoil(self, how: str, seconds: float) -> None:
        earlier = copy.deepcopy(self._episode.chance.choice(self._earlier))
        self._spoilt = {"empty": {}, "behind": earlier, "unreachable": None}[how]
        self._spoilt_until = self._scheduler.now + seconds

    @property
    def _seen(self) -> dict[str, Row]:
        self._scheduler.sleep(0.01)
        if self._scheduler.now >= self._spoilt_until:
            return self.rows
        if self._spoilt is None:
            raise unavailable()
        return self._spoilt

    def ended_lately(self, limit: int) -> list[str]:
        return [
            server
            for server, row in self._seen.items()
            if self.name_all
            or (row.deleted or row.phase is Phase.NEVER_RAN)
            and row.changed_at > self._scheduler.now - 3 * SECONDS
        ]

    def find(self, servers: Mapping[str, bool]) -> dict[str, Finding]:
        rows = self._seen
        return {server: self._finding(rows.get(server)) for server in servers}

    def _finding(self, row: Row | None) -> Finding:
        if row is None or row.deleted or row.phase is None:
            deleted = bool(row and row.deleted)
            return Finding(deleted=deleted, requested=bool(row and row.requested and not deleted))
        sighting = Sighting(host=row.host, ports=row.ports, project_id=self._episode.scene.project)
        age = self._scheduler.now - row.changed_at
        instance = Instance(
            phase=row.phase,
            sighting=sighting,
            unchanged_seconds=age,
            has_bound_ports=bool(row.ports),
        )
        return Finding(instance=instance, requested=row.requested)

    def is_migrating(self, server: str) -> bool:
        row = self._seen.get(server)
        return not row or row.phase is Phase.BUSY

    def compute_of(self, ours: HandOff) -> Compute:
        working = any(
            row.phase is Phase.BUSY and row.host == ours.host and not row.deleted
            for row in self._seen.values()
        )
        return Compute.WORKING if working else Compute.IDLE

    def stop_build(self, ours: HandOff, error: PortError) -> bool:
        rows = self._seen
        row = rows.get(ours.server)
        if not row or row.deleted or row.phase not in (None, Phase.WAITING):
            return False
        self._episode.log(f"{ours.server}: the sweep stops its build")
        rows[ours.server] = replace(
            row, phase=Phase.NEVER_RAN, requested=False, changed_at=self._scheduler.now
        )
        return True

    def forget_ports(self, server: str) -> None:
        """The simulation has no use for a failed server's info cache."""

    def drop_allocation(self, server: str) -> None:
        world = self._episode.world
        with self._episode.oracle.guarding(server):
            if (held := world.allocation(markers.consumer(server))).providers:
                world.placement().replace([replace(held, providers={})])


class SweepsClient:
    """The calls that the sweep makes of `Client`, through the simulated bus."""

    def __init__(self, episode: "Episode") -> None:
        self._episode = episode

    def _ask(self, question: Callable[[Any], Any]) -> Any:
        def answer(worker: Any) -> Any:
            try:
                return [question(worker)]
            except PortError as error:
                return error

        reply = self._episode.fleet.ask_worker(answer) or unavailable()
        if isinstance(reply, PortError):
            raise reply
        return reply[0]

    def review(self, also, *, while_paused, launched, finished):
        return self._ask(
            lambda worker: worker.queries.review(NOVA, also, while_paused, launched, finished)
        )

    def permit_cleanup(self, server, sign):
        context = Context(request_id="req-sweep")
        self._ask(lambda worker: previews.permit_cleanup(worker.runner, context, server, sign))

    def _operate(self, kind: str, server: str, **arguments: Any) -> HandOff:
        episode = self._episode
        episode.operations[kind] += 1
        call = Call(
            kind=kind,
            server=server,
            caller=NOVA,
            key=f"key-{episode.operations.total()}",
            arguments=Arguments(**arguments),
            deadline=episode.scheduler.now + 8,
        )
        episode.log_call(call)
        reply = episode.fleet.call(call, None)
        episode.log_reply(call, reply)
        if isinstance(reply, PortError):
            raise reply
        return reply

    def adopt(self, server, sighting):
        return self._operate("adopt", server, sighting=sighting)

    def follow(self, server, sighting):
        return self._operate("follow", server, sighting=sighting)

    def question(self, server, reason):
        return self._operate("question", server, reason=reason)

    def abandon(self, server):
        return self._operate("abandon", server)

    def release(self, server):
        return self._operate("release", server)


def sweeper(episode: "Episode") -> Callable[[], None]:
    client = SweepsClient(episode)
    sweep = Sweep(episode.nova, lambda: client, BUILD_START_TIMEOUT, lambda: episode.scheduler.now)

    def once() -> None:
        with contextlib.suppress(PortError):
            sweep.run()

    return once


class _System:
    """The clock of a Nova conductor, which has one thread."""

    def __init__(self, episode: "Episode") -> None:
        self.sleep, self.random = episode.scheduler.sleep, episode.chance.random
        self._scheduler = episode.scheduler

    def now(self) -> float:
        return self._scheduler.now

    def map(self, function, items):
        return [function(item) for item in items]


class NovaLife(Life):
    """One after another, servers as nova-conductor and its computes treat them."""

    caller = NOVA

    def lead(self, steps: int) -> None:
        name, self.deadlines = self.server, (30, 60)
        for step in range(steps):
            self.scheduler.sleep(self.chance.uniform(0, self.chance.choice((0.1, 8, 40))))
            if self.server in self.oracle.guests:
                self.chance.choice((self.migrate, self.migrate, self.delete))()
            else:
                self.server = f"{name}-{step}"
                self.consumer = markers.consumer(self.server)
                self.boot()

    def _note(self, **fields: Any) -> None:
        self.episode.nova.change(self.server, **fields)

    @property
    def _row(self) -> Row:
        return self.episode.nova.rows[self.server]

    def _dies(self) -> bool:
        if dies := self.chance.random() < 0.05:
            self.episode.log(f"{self.server}: its conductor dies")
        return dies

    def _hold(self, candidate: Candidate | None) -> bool:
        held = replace(self.world.allocation(self.consumer), project_id=self.scene.project)
        wanted: Allocation = replace(held, providers=candidate.allocations if candidate else {})
        try:
            if wanted.providers or held.providers:
                self.world.placement().replace([replace(wanted, user_id="nova")])
        except PortError:
            return False
        return True

    def boot(self) -> None:
        plain = [each for each in self.scene.networks if not each.qos_policy_id]
        nics = [Nic(network_id=self.chance.choice(plain).id)]
        if self.chance.random() < 0.4 and (port := self.scene.users_port(plain[0])):
            nics.append(Nic(port_id=port.id))
        self._note()
        request = Request(server=self.server, project_id=self.scene.project, nics=tuple(nics))
        with self.renewing():
            if not (prepared := self.send("prepare", request=request)):
                return self._fail()
            self._dawdle()
            hosts = self._schedule(prepared, CPU)
            if self._dies() or self._row.phase:
                return None
            if not (hosts and self._hold(hosts[0])):
                return self._fail()
            self._note(phase=Phase.WAITING)
            if self._dies():
                return None
            self._note(requested=False)
        self.given, self.direct = prepared, False
        while bound := self._hand_over(hosts):
            if self._build(bound):
                return None
            hosts = [each for each in hosts if each.host != bound.host]
            if not (hosts and self._hold(hosts[0])):
                return self._fail()
            self._note(phase=Phase.WAITING, host=None)
        return None

    def _hand_over(self, hosts: list[Candidate]) -> HandOff | None:
        with self.renewing():
            bound = self._bind((replace(hosts[0], claimed=True), *hosts[1:]))
            if bound:
                self.given = bound
                self._note(ports={each.port.id: each.owned for each in bound.ports})
                if self._dies():
                    return None
            if bound and self.direct:
                self.scheduler.spawn(functools.partial(self._adopt_later, self.server))
            elif not (bound and self.send("commit")):
                return self._fail()
        return None if self._dies() else bound

    def _call(self, kind: str, server: str, **arguments: Any) -> Call:
        self.episode.operations[kind] += 1
        call = Call(
            kind=kind,
            server=server,
            caller=NOVA,
            key=f"key-{self.episode.operations.total()}",
            arguments=Arguments(**arguments),
            deadline=self.scheduler.now + 60,
        )
        self.episode.log_call(call)
        return call

    def _bind(self, candidates: tuple[Candidate, ...]) -> HandOff | None:
        episode = self.episode
        if not self.direct:
            call = self._call("bind", self.server, candidates=candidates)
            reply = episode.fleet.await_call(call, patient=self.chance.random() < 0.75)
            episode.log_reply(call, reply or unavailable())
            if isinstance(reply, HandOff):
                return reply
            if reply and not fallback.can_bind_without_service(reply):
                return None
        self.direct = True
        episode.faults.counts["bind without the service"] += 1
        episode.log(f"{self.server}: its conductor binds the ports")
        episode.bound_without_service.add(self.server)
        for each in self.given.ports:
            if each.owned:  # Only the ledger knows of an address that a user has added to it.
                self.oracle.forget_choice(each.port.id)
        direct = Direct(self.world.network(), self.world.placement(), _System(episode), NOVA, 60)
        with contextlib.suppress(PortError):
            return direct.bind(self.given, candidates)
        return None

    def _adopt_later(self, server: str) -> None:
        self.scheduler.sleep(self.chance.choice((0, 1, 20, 45)))  # The hold may lapse meanwhile.
        if self.episode.nova.rows[server].phase in (Phase.WAITING, Phase.BUSY, Phase.AT_REST):
            self.episode.fleet.call(self._call("adopt", server), None)

    def _build(self, bound: HandOff) -> bool:
        """False to reschedule."""
        self._dawdle()
        if self._row.phase is not Phase.WAITING:
            return True
        self._note(phase=Phase.BUSY, host=bound.host)
        self._dawdle()
        roll, ports = self.chance.random(), [self.world.port(each.port.id) for each in bound.ports]
        usable = all(
            port and (port.device_id, port.host) == (self.server, bound.host) for port in ports
        )
        if roll < 0.1 or not usable:
            self._note(phase=Phase.NEVER_RAN, host=None)
        elif roll < 0.25:
            return False
        else:
            self._run_on(bound.host, [port.id for port in ports])
        return True

    def _run_on(self, host: str, port_ids: list[str]) -> None:
        self.episode.log(f"{self.server}: RUNS on {host}")
        for port_id in port_ids:
            self.world.touch(port_id, status="ACTIVE")
        self.oracle.guests[self.server] = Guest(
            host, CPU, {port_id: self.world.port(port_id) for port_id in port_ids}
        )
        self._note(phase=Phase.AT_REST, host=host)

    def _fail(self) -> None:
        self.send("release")
        self._hold(None)
        self._note(phase=Phase.NEVER_RAN, requested=False, host=None)

    def migrate(self) -> None:
        """Nova's computes do the cut-over, and tell us nothing."""
        guest, row = self.guest, self._row
        self._note(phase=Phase.BUSY)
        sighting = Sighting(host=row.host, ports=row.ports, project_id=self.scene.project)
        prepared = self.send("prepare_move", move=MoveRequest(), sighting=sighting)
        self._dawdle()
        port_ids = [each for each in guest.ports if each not in self.oracle.lost]
        targets = [
            each
            for each in (self._schedule(prepared, CPU) if prepared else ())
            if each.host[0] == guest.host[0] and self.world.state.hosts[each.host].alive
        ]
        if targets and self._hold(targets[0]):
            for port_id in port_ids:
                self.world.edit_port(port_id, host=targets[0].host)
            self._run_on(targets[0].host, port_ids)
        self._note(phase=Phase.AT_REST)

    def delete(self) -> None:
        """As when its compute is down, so that all is left to the sweep."""
        self.episode.log(f"{self.server}: is DELETED")
        del self.oracle.guests[self.server]
        self._note(deleted=True)
