"""Nova's conductors, whose real reporting code calls real workers on a virtual clock."""

from dataclasses import dataclass, field, replace

from flows.model import NOVA
from flows.model.errors import Code, PortError
from orchestrator.conductor.fleet.messages import CellCensus, ConductorReport, ServiceRow
from orchestrator.nova import reporting
from orchestrator.nova.fallbacks import Fallbacks
from orchestrator.rpc.fleet_client import FleetClient
from tests.lifecycle.rig import Rig

INTERVAL, HEARTBEAT, DOWN_AFTER = 20, 10, 60  # Our default, and Nova's two.
SETTING = "[neutron] auth_type"


def census(*hosts, computes=None):
    rows = tuple(ServiceRow(id=f"row-{h}", host=h, up=True, silent_seconds=1) for h in hosts)
    return (CellCensus(id="id-1", name="cell1", conductors=rows, computes=computes),)


REPORT = ConductorReport(
    process="p1",
    service="row-ctl1",
    host="ctl1",
    release="1.2.3",
    seconds=60,
    cells=census("ctl1", computes=("a1", "b1")),
    fallbacks={"unavailable": 2},
    batch=1,
)


@dataclass
class Conductor:
    """One process. `kind` is ours, earlier (the first release's drop-in) or stock."""

    cloud: "Cells"
    host: str
    cell: str
    kind: str
    held: bool = False
    clock_ahead: float = 0
    jobs: list = field(default_factory=list)
    fallbacks: Fallbacks = field(default_factory=Fallbacks)

    def start(self):
        self.every(HEARTBEAT, self._beat, first=5)
        if self.kind == "earlier":
            name = f"{SETTING} of nova-conductor on {self.host}"
            self.every(INTERVAL, lambda: self.client().report(name, 2, 3 * INTERVAL))
        elif self.kind == "ours":
            self.reports = reporting.ConductorReports(
                self.client,
                self.host,
                INTERVAL,
                HEARTBEAT,
                lambda: {SETTING: self.held},
                self,
                self.fallbacks,
                lambda: self.cloud.clock.now() + self.clock_ahead,
            )
            self.reports.start(self.every)

    def every(self, seconds, action, first=0):
        self.jobs.append([self.cloud.clock.now() + first, seconds, action])

    def _beat(self):
        self.cloud.heartbeats[self.cell, self.host] = self.cloud.clock.now()

    def client(self):
        return self.cloud.client(self.cell)

    def kill(self):
        self.jobs.clear()

    def stop(self):
        self.kill()
        self.reports.leave(self.client())

    @property
    def service(self):
        return f"{self.cell}/{self.host}"

    def cells(self, *, with_computes):
        if self.cell != "cell0":
            return None
        cloud = self.cloud

        def rows(name):
            return tuple(
                ServiceRow(id=f"{cell}/{host}", host=host, up=age <= DOWN_AFTER, silent_seconds=age)
                for (cell, host), at in cloud.heartbeats.items()
                if cell == name
                for age in [cloud.clock.now() - at]
            )

        cloud.lists_of_computes += with_computes
        return tuple(
            CellCensus(
                id=f"id-{name}",
                name=name,
                conductors=None if name in cloud.silent_databases else rows(name),
                computes=(f"{name}-compute",) if with_computes else None,
            )
            for name in cloud.workers
        )


class Cells(Rig):
    """Each cell has its own bus and worker. The conductors of cell0 are those of the API level."""

    def __init__(self, world, database=None):
        super().__init__(world, database)
        self.clock.on_sleep = lambda: None
        self.workers = {name: self.new_worker() for name in ("cell0", "cell1", "cell2")}
        for name, worker in self.workers.items():
            worker.fleet.presence.bus, worker.fleet.presence.bus_answers = f"bus-{name}", True
        self.conductors, self.heartbeats, self.lists_of_computes = [], {}, 0
        self.dead_workers, self.silent_databases, self.lose_replies = set(), set(), False
        del self.client

    def client(self, cell="cell0"):
        real = self.client_of(self.workers[cell], NOVA)

        def send(*call):
            reply = None if cell in self.dead_workers else real.send(*call)
            if reply is None or self.lose_replies:
                raise PortError(Code.UNAVAILABLE, "The port service does not answer.")
            return reply

        return FleetClient.of(replace(real, send=send, timeout=0))

    def start(self, host, cell, kind="ours", **more):
        self.conductors.append(conductor := Conductor(self, host, cell, kind, **more))
        conductor.start()
        return conductor

    def run(self, seconds):
        """Return the stages that a boot would have got, in order and without repeats."""
        stages = []
        for _ in range(max(1, seconds // 5)):
            for cell, worker in self.workers.items():
                if cell not in self.dead_workers:
                    worker.fleet.announce()
            for job in (job for each in self.conductors for job in each.jobs):
                if job[0] <= self.clock.now():
                    job[0] += job[1]
                    try:
                        job[2]()
                    except PortError as error:
                        assert error.code is Code.UNAVAILABLE, error
            stage, _ = self.worker.gate.stage(NOVA, resource_request=False)
            stages += [stage.value] * (stages[-1:] != [stage.value])
            self.clock.sleep(5)
        return stages

    def holdbacks(self):
        return [each.name for each in self.client().gate().holdbacks]
