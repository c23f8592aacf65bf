"""The life of one server, as its caller leads it. The caller knows only what replies tell it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from flows.model import Candidate, HandOff, MoveKind, MoveRequest, Request, Sighting, State, markers
from flows.model.errors import Code, PortError
from flows.model.resources import Allocation, Resources
from orchestrator.conductor.calls import Arguments, Call
from tests.simulation.oracle import Guest, require
from tests.simulation.scene import HOSTS

if TYPE_CHECKING:
    from tests.simulation.episode import Episode

CALLER = "simulation"


class Gone(Exception):
    """The server was released in the middle of a step."""


class Life:
    def __init__(self, episode: "Episode", server: str) -> None:
        self.episode, self.server = episode, server
        self.chance, self.oracle, self.scene = episode.chance, episode.oracle, episode.scene
        self.scheduler, self.world = episode.scheduler, episode.world
        self.consumer = markers.consumer(server)
        self.deadlines: tuple[float, ...] = (4, 20, 60, 60)
        self.request: Request
        self.own_claim: Allocation | None = None
        self.size_was_asked = False
        if self.chance.random() < 0.5:
            self.oracle.needs_token.add(server)

    @property
    def guest(self) -> Guest:
        return self.oracle.guests[self.server]

    def lead(self, steps: int) -> None:
        chance = self.chance
        for _ in range(steps):
            self.scheduler.sleep(chance.uniform(0, chance.choice((0.1, 0.1, 2, 8))))
            if self.server not in self.oracle.guests:
                step = chance.choice((self.allocate, self.allocate, self.boot_in_stages))
            else:
                step = chance.choice(
                    (
                        self.move,
                        self.move,
                        self.move,
                        self.move_in_stages,
                        self.move_in_stages,
                        self.attach,
                        self.attach,
                        self.detach,
                        self.detach,
                        self.reschedule,
                        self.reschedule,
                        self.release,
                        self.release,
                        self.repeat,
                        self.follow,
                    )
                )
            if self.server in self.oracle.shaken:
                self.retire()
                continue
            with contextlib.suppress(Gone), self.oracle.changing(self.server, step.__name__):
                if step() == "vanished":
                    return
                self.oracle.set_running(self.server, chance.random() < 0.7)

    def retire(self) -> None:
        """Neither we nor the ledger know how the server stands, so give it up for a new one."""
        self.release()
        self._rename()

    def _rename(self) -> None:
        self.server += "x"
        self.consumer = markers.consumer(self.server)

    # Calls

    def send(self, kind: str, **arguments: Any) -> HandOff | None:
        """None if it failed."""
        episode, chance = self.episode, self.chance
        episode.operations[kind] += 1
        call = Call(
            kind=kind,
            server=self.server,
            caller=CALLER,
            key=f"key-{episode.operations.total()}",
            arguments=Arguments(**arguments),
            deadline=self.scheduler.now + chance.choice(self.deadlines),
        )
        episode.log_call(call)
        has_token = self.server in self.oracle.needs_token or chance.random() < 0.5
        reply = episode.fleet.call(call, self.scene.token if has_token else None)
        episode.log_reply(call, reply)
        self.error = reply.code if isinstance(reply, PortError) else None
        self.size_was_asked = bool(self.error) and "Give its resources" in reply.message
        if self.error is Code.UNDECIDED:
            self.oracle.shaken.add(self.server)
        require(
            self.error not in (Code.INTERNAL, Code.REJECTED, Code.MISCONFIGURED),
            "the engine has no defect",
            repr(reply),
        )
        episode.failures[self.error] += 1
        if self.server in self.oracle.shaken and kind != "release":
            if self.server in self.oracle.moving:
                self.oracle.set_running(self.server, False)
                self.oracle.guests.pop(self.server, None)
            if self.server not in self.oracle.guests:
                self._drop_own_claim()
            raise Gone
        return None if self.error else reply

    def insist(self, kind: str, *, unless: Code | None = None, **arguments: Any) -> HandOff | None:
        for _ in range(50):
            if (reply := self.send(kind, **arguments)) or self.error is unless:
                return reply
        require(False, "the way out is always open", (kind, self.error))
        return None

    def call(self, kind: str, **arguments: Any) -> HandOff | None:
        """As `send`, but the user may delete the server meanwhile, or an operator cancel."""
        roll, delay = self.chance.random(), self.chance.uniform(0, 0.25)
        if roll < 0.02:
            self.scheduler.spawn(self._cancel, delay=delay)
        if roll < 0.96:
            return self.send(kind, **arguments)
        release = self.scheduler.spawn(self._release, delay=delay)
        try:
            reply = self.send(kind, **arguments)
        finally:
            self.scheduler.wait(release)
        if reply and reply.state is not State.RELEASED:  # The release may have come first.
            self._release()
        self._drop_own_claim()
        raise Gone

    def _cancel(self) -> None:
        self.episode.fleet.ask(
            lambda queries: [
                queries.cancel_operation(each.id)
                for each in queries.list_operations(self.server, running=True)
            ]
        )

    @contextlib.contextmanager
    def renewing(self) -> Iterator[None]:
        active, server = [True], self.server

        def renew() -> None:
            while active:
                self.episode.fleet.ask(lambda queries: queries.renew(CALLER, [server]))
                self.scheduler.sleep(10)

        self.scheduler.spawn(renew, delay=10)
        try:
            yield
        finally:
            active.clear()

    def _dawdle(self) -> None:
        self.scheduler.sleep(self.chance.choice((*[0.05] * 10, 1, 1, 1, 5, 35)))

    # Boots

    def _new_request(self) -> Request:
        chance = self.chance
        nics = tuple(dict.fromkeys(self.scene.nic() for _ in range(chance.choice((1, 1, 2, 3)))))
        self.request = Request(
            server=self.server,
            project_id=self.scene.project,
            nics=nics,
            hosts=self._some_hosts(),
            resources=chance.choice(({}, {"VCPU": 1}, {"VCPU": 1}, {"VCPU": 2})),
            hostname=chance.choice((None, self.server)),
        )
        return self.request

    def _some_hosts(self) -> tuple[str, ...]:
        return tuple(self.chance.sample(list(HOSTS), self.chance.choice((0, 0, 2, 4))))

    def _born(self, reply: HandOff) -> None:
        asked = [nic.port_id or nic.network_id for nic in self.request.nics]
        given = [each.port.network_id if each.owned else each.port.id for each in reply.ports]
        require(
            (given, reply.state, bool(reply.host)) == (asked, State.COMMITTED, True),
            "a server gets the NICs that it asked for, in order",
            (asked, reply),
        )
        self.oracle.told(reply, self.request.resources)

    def allocate(self) -> None:
        if reply := self.call("allocate", request=self._new_request()):
            self._born(reply)

    def repeat(self) -> None:
        if reply := self.call("allocate", request=self.request):
            self._as_before(reply)

    def follow(self) -> None:
        if reply := self.call("follow", sighting=Sighting(host=self.guest.host, ports={})):
            self._as_before(reply)

    def _as_before(self, reply: HandOff, ports: set[str] | None = None) -> None:
        guest = self.guest
        require(reply.host == guest.host, "a server stays where it is", (guest, reply))
        self.oracle.told(reply, guest.resources, set(guest.ports) if ports is None else ports)

    def boot_in_stages(self) -> str | None:
        request = self._new_request()
        self.request = replace(request, resources=request.resources or {"VCPU": 1})
        with self.renewing():
            if not (prepared := self.call("prepare", request=self.request)):
                return None
            self._dawdle()
            candidates = self._schedule(prepared, self.request.resources)
            if candidates and self.chance.random() < 0.3:
                candidates[0] = self.claim(candidates[0])
            if (
                candidates
                and self.chance.random() < 0.9
                and self.call("bind", candidates=tuple(candidates))
            ):
                self._dawdle()
                # As a caller whose build has failed on that host.
                others = tuple(candidates[1:]) if self.chance.random() < 0.3 else ()
                bound = not others or self.call("bind", candidates=others)
                if bound and self.chance.random() < 0.9 and (reply := self.call("commit")):
                    self._born(reply)
                    return None
        if self.own_claim is None and self.chance.random() < 0.3:
            return "vanished"
        self.insist("abandon")
        self._drop_own_claim()
        return None

    def _schedule(self, prepared: HandOff, resources: Resources) -> list[Candidate]:
        wanted = prepared.constraints
        found = [
            each
            for each in self.world.placement().candidates(resources, wanted)
            if each.host not in wanted.excluded_hosts
        ]
        return self.chance.sample(found, min(len(found), 3))

    def claim(self, candidate: Candidate) -> Candidate:
        claim = Allocation(
            consumer=self.consumer,
            providers=candidate.allocations,
            project_id=self.scene.project,
            user_id="caller",
        )
        try:
            self.world.placement().replace([claim])
        except PortError:
            return candidate
        self.episode.log(f"{self.server}: its caller claims {candidate.host}")
        self.own_claim = claim
        return replace(candidate, claimed=True)

    def _drop_own_claim(self) -> None:
        """Only while it is as the caller made it, so as to hide no leak of the engine's."""
        claim, self.own_claim = self.own_claim, None
        if claim and (held := self.world.allocation(claim.consumer)) == replace(
            claim, generation=1
        ):
            self.episode.log(f"{self.server}: its caller drops its claim")
            self.world.placement().replace([replace(held, providers={})])

    def reschedule(self) -> None:
        guest = self.guest
        if guest.host is None:
            return
        addressed = [
            port
            for port in guest.ports.values()
            if port.id not in self.oracle.lost
            and any("." in each.ip_address for each in port.fixed_ips)
        ]
        if addressed and self.chance.random() < 0.2:
            port = self.chance.choice(addressed)
            self.world.add_floating_ip(port)
            self.oracle.choose(port.id, port.fixed_ips)
        self.oracle.set_running(self.server, False)
        guest.loose.update(guest.ports)
        for _ in range(self.chance.choice((1, 2))):
            if reply := self.call("reschedule"):
                require(
                    reply.host and reply.state is State.COMMITTED,
                    "a reschedule ends on a host",
                    reply,
                )
                self.oracle.told(reply, guest.resources, set(guest.ports))
                return
        self.release()

    def _release(self) -> None:
        self.oracle.set_running(self.server, False)
        self.oracle.guests.pop(self.server, None)
        if not self.insist("release", unless=Code.UNDECIDED):  # The ledger has lost it.
            self.insist(
                "release", sighting=Sighting(host=None, ports={}, project_id=self.scene.project)
            )

    def release(self) -> None:
        self._release()
        self._drop_own_claim()

    # Moves

    def _move_request(self) -> MoveRequest:
        chance, guest = self.chance, self.guest
        kind = (
            MoveKind.UNSHELVE
            if guest.host is None
            else chance.choice(
                (
                    MoveKind.LIVE,
                    MoveKind.LIVE,
                    MoveKind.LIVE,
                    MoveKind.COLD,
                    MoveKind.COLD,
                    MoveKind.EVACUATE,
                    MoveKind.SHELVE,
                )
            )
        )
        resize = kind is MoveKind.COLD and chance.random() < 0.3
        size = guest.resources if self.size_was_asked else None
        if kind is not MoveKind.LIVE:
            self.oracle.set_running(self.server, False)
        return MoveRequest(
            kind=kind,
            hosts=self._some_hosts(),
            resources={"VCPU": chance.randint(1, 2)} if resize else size,
        )

    def _moved(self, move: MoveRequest, reply: HandOff) -> None:
        guest = self.guest
        require(
            reply.host != guest.host and (reply.host is None) == (move.kind is MoveKind.SHELVE),
            "a move ends on another host",
            (guest, reply),
        )
        self.oracle.told(reply, move.resources or guest.resources, set(guest.ports))

    def move(self) -> None:
        move = self._move_request()
        if reply := self.call("move", move=move):
            self._moved(move, reply)

    def move_in_stages(self) -> str | None:
        move, chance = self._move_request(), self.chance
        with self.renewing():
            if not (prepared := self.call("prepare_move", move=move)):
                return None
            if chance.random() < 0.05:
                return "vanished"
            self._dawdle()
            ready = move.kind is MoveKind.SHELVE
            if not ready:
                resources, candidates = move.resources or self.guest.resources, None
                if resources and chance.random() < 0.5:
                    candidates = tuple(self._schedule(prepared, resources)) or None
                ready = self.call("bind_move", candidates=candidates)
                self._dawdle()
        if ready and chance.random() < 0.6 and (reply := self.call("finish_move")):
            self._moved(move, reply)
        elif reply := self.insist("abort_move", unless=Code.SERVER_CONFLICT):
            self._as_before(reply)
        return None

    # Attach and detach

    def attach(self) -> None:
        nic = self.scene.nic()
        if reply := self.call("attach", nic=nic):
            old = set(self.guest.ports)
            new = [each.port for each in reply.ports if each.port.id not in old]
            require(
                len(new) == 1 and (nic.port_id or nic.network_id) in (new[0].id, new[0].network_id),
                "an attach adds one port",
                (nic, reply),
            )
            self._as_before(reply, old | {new[0].id})

    def detach(self) -> None:
        guest = self.guest
        if guest.ports:
            port_id = self.chance.choice(list(guest.ports))
            guest.loose.add(port_id)
            self.oracle.set_running(self.server, guest.running)
            if reply := self.call("detach", port_id=port_id):
                self._as_before(reply, set(guest.ports) - {port_id})
            guest.loose.clear()
