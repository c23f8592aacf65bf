"""The lives of Nova's servers. Nova's own moves often leave something behind."""

import contextlib
import copy
from dataclasses import replace

from flows.model import Constraints, Request
from flows.model.errors import PortError
from flows.reconcile.findings import Approval
from orchestrator.clients.inventory import Inventory
from orchestrator.nova import marks
from orchestrator.tools.audit import repairs, search
from orchestrator.tools.audit.reading import Reader
from tests.simulation.nova.database import Stored
from tests.simulation.nova.stock import SIZE
from tests.simulation.processes import Process
from tests.simulation.scene import HOSTS


class Life:
    def __init__(self, episode):
        self._episode, self._world, self._db = episode, episode.world, episode.database
        self._chance, self._oracle, self._clock = episode.chance, episode.oracle, episode.scheduler
        self._stock, self.server = episode.stock, None
        self._earlier: list[Stored] = []  # What a backup of Nova's database could say.

    @property
    def row(self):
        return self._db.rows[self.server]

    @property
    def guest(self):
        return self._oracle.guests[self.server]

    def lead(self, steps):
        for _ in range(steps):
            if self.server is None:
                step = self.boot
            elif self.server not in self._oracle.guests or not self._is_whole():
                step = self.delete if self.server not in self._oracle.guests else self.repair
                step = self._chance.choice((step, self.delete))
            elif self.guest.host is None:
                step = self._chance.choice((self.unshelve, self.unshelve, self.repair, self.delete))
            else:
                moves = (self.live_migrate, self.live_migrate, self.migrate, self.migrate)
                others = (self.shelve, self.drift, self.fall_behind, self.delete)
                step = self._chance.choice((*moves, *others))
            self._episode.operations[f"{step.__name__} in Nova"] += 1
            self._episode.log(f"{self.server}: ASKS {step.__name__}")
            step()
            self._clock.sleep(self._chance.uniform(0, self._chance.choice((0.1, 3, 3, 12))))

    def _is_whole(self):
        """Nova's moves are modelled only for a server whose ports are all its own, and work."""
        rows = [self._world.state.ports.get(key) for key in self.guest.ports]
        return all(row and row.port.device_id == self.server and not row.broken for row in rows)

    def boot(self):
        scene, server = self._episode.scene, self._world.state.new_id()
        nics = tuple(dict.fromkeys(scene.nic() for _ in range(self._chance.choice((1, 1, 2, 3)))))
        nics = tuple(replace(each, subnet_id=None) for each in nics)
        request = Request(server=server, project_id=scene.project, nics=nics, hostname="web")
        self.server, self._earlier = server, []
        self._db.rows[server] = Stored(request, self._clock.now)
        self._db.update(server)
        self._oracle.needs_token.add(server)
        self._episode.ports_of[server] = {nic.port_id: None for nic in nics if nic.port_id}
        self._episode.conductors.any().boot(server)
        impatient = self._chance.random() < 0.15
        until = self._clock.now + self._chance.uniform(0, 3 if impatient else 700)
        while self.row.vm_state == "building" and self._clock.now < until:
            if self.row.mapped and self.row.metadata.get(marks.OWNER):
                self._earlier = [copy.deepcopy(self.row)]
            self._clock.sleep(0.1 if self._clock.now < self.row.changed_at + 3 else 2)
        if self.row.vm_state == "building":
            self.delete()

    def delete(self):
        self._stock.delete(self.server)
        self.server = None

    def repair(self):
        """The operator's command goes on beside whatever happens next."""
        process, server = Process(self._episode, "portctl"), self.server
        process.longest_stall = 40
        process.submit(repair, self._episode, server)

    def drift(self):
        """Something goes wrong that the sweep does not see, and the operator repairs it."""
        if self._oracle.is_well(self.server) and (other := self._target()):
            what = self._chance.choice(("host", "binding", "claim", "no claim"))
            with contextlib.suppress(PortError):
                if what == "host":
                    self._oracle.set_running(self.server, False)
                    self._bind(other.host)
                elif what == "binding":
                    self._stock.neutron.create_binding(self._ports()[0], other.host, {})
                elif what == "claim":
                    self._world.hold_more(self.server, other.allocations)
                else:
                    self._world.hold(self.server, {})
        self.repair()
        self._clock.sleep(self._chance.uniform(1, 3))

    def fall_behind(self):
        """For a while Nova's row is one of its earlier ones, or names a host at random."""
        self._oracle.set_running(self.server, self._chance.random() < 0.7)
        if not self._oracle.is_well(self.server):  # Only one witness at a time is wrong.
            return
        true = copy.deepcopy(self.row)
        false = self._chance.choice(
            [*self._earlier, replace(true, host=self._chance.choice(list(HOSTS)))]
        )
        self._store(replace(false, moves=true.moves + 1))
        if not (false.launched or self.guest.running):  # It was stopped long after the backup.
            self.row.changed_at -= 3600
        self._episode.faults.counts["Nova's row is wrong"] += 1
        self.repair()
        self._clock.sleep(self._chance.uniform(5, 40))
        self._store(replace(true, moves=true.moves + 2))

    def _store(self, row):
        fields = vars(copy.deepcopy(row))
        self._db.update(
            self.server, **{k: v for k, v in fields.items() if k not in ("changed_at", "request")}
        )

    # Moves.

    def _ports(self):
        return [port for port in map(self._world.port, self.guest.ports) if port]

    def _target(self):
        """Another host that can serve the ports as they are. Guarantees do not move here."""
        ports, found = self._ports(), self._stock.placement.candidates(SIZE, Constraints())
        if any(port.resource_request.groups for port in ports):
            return None
        fits = [each for each in found if self._oracle.can_serve(each.host, ports)]
        fits = [each for each in fits if each.host != self.guest.host]
        return self._chance.choice(fits) if fits else None

    @contextlib.contextmanager
    def _moving(self, task):
        self._earlier.append(copy.deepcopy(self.row))
        self._db.update(self.server, task_state=task, migrating=True)
        with self._oracle.changing(self.server, "move"):
            for port in self._ports():  # As `prepare_move` does.
                self._world.state.ports[port.id].inactive.clear()
            yield
        host = self.guest.host
        state = "shelved_offloaded" if host is None else "active"
        ended = {"task_state": None, "migrating": False, "moves": self.row.moves + 1}
        self._db.update(self.server, host=host, vm_state=state, **ended)

    def _take_time(self):
        self._clock.sleep(self._chance.choice((0.2, 1, 5)))

    def _bind(self, host):
        for port in self._ports():
            if port.device_id == self.server:
                with contextlib.suppress(PortError):
                    self._world.state.ports[port.id].inactive.pop(host, None)
                    self._world.edit_port(port.id, host=host or "")

    def _arrive(self, host, *, running=True):
        self.guest.host = host
        self._oracle.set_running(self.server, running)

    def live_migrate(self):
        if not (target := self._target()):
            return
        source, neutron = self.guest.host, self._stock.neutron
        with self._moving("migrating"):
            held = self._world.allocation(self.server).providers
            self._world.hold(self.server, target.allocations)
            with contextlib.suppress(PortError):
                for port in self._ports():
                    neutron.create_binding(port, target.host, port.profile)
            self._take_time()
            ready = all(
                target.host in self._world.state.ports[p.id].inactive for p in self._ports()
            )
            if not ready or self._chance.random() < 0.3:  # It rolls back, and leaves its bindings.
                self._hold_again(held)
                return
            for port in self._ports():
                with contextlib.suppress(PortError):  # A late delete may have broken the port.
                    neutron.activate_binding(port.id, target.host)
            self._arrive(target.host)
            self._take_time()
            for port in self._ports() if self._chance.random() < 0.6 else ():
                self._world.state.ports[port.id].inactive.pop(source, None)

    def _hold_again(self, providers):
        """The migration's consumer has kept the source's resources, which is not modelled."""
        for key, held in providers.items():
            totals = self._world.state.providers[key].totals
            totals.update({name: totals[name] + amount for name, amount in held.items()})
        self._world.hold(self.server, providers)

    def migrate(self):
        if target := self._target():
            with self._moving("resize_migrating"):
                self._go_cold(target)

    def unshelve(self):
        if target := self._target():
            with self._moving("unshelving"):
                self._go_cold(target)

    def _go_cold(self, target):
        """If it fails on the target, its ports stay bound there."""
        held = self._world.allocation(self.server).providers
        self._oracle.set_running(self.server, False)
        self._world.hold(self.server, target.allocations)
        self._take_time()
        self._bind(target.host)
        self._take_time()
        if self._chance.random() < 0.4:
            self._hold_again(held)
        else:
            self._arrive(target.host, running=self._chance.random() < 0.7)

    def shelve(self):
        if not any(port.resource_request.groups for port in self._ports()):
            with self._moving("shelving"):
                self._arrive(None)
                self._world.hold(self.server, {})
                if self._chance.random() < 0.6:
                    self._bind(None)


def repair(episode, server, *, reviewed=False):
    """As `portctl repair --apply --server SERVER`, with `--all` or a review that approves all."""
    reader, pause = Reader(Inventory.of(episode.world, server)), episode.scheduler.owner.pause
    with contextlib.suppress(PortError):
        findings = search.audit(reader, lambda: pause(1), server=server).findings
        approved = {each.id: Approval.REVIEWED for each in findings if reviewed}
        for each in repairs.apply(reader, findings, episode.log, approved):
            episode.log(f"{server}: repair of {each.finding.kind} is {each.result} {each.detail}")
            episode.faults.counts[f"{'reviewed ' * reviewed}repair: {each.result}"] += 1
