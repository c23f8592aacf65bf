"""One seed of the service and its callers, from an empty cloud to one at rest."""

import atexit
import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import sqlalchemy as sa

from flows.model import HandOff, markers
from flows.model.errors import PortError
from flows.reconcile.findings import Kind
from flows.reconcile.witnesses import UNCOMMITTED
from flows.runtime.context import Settings
from orchestrator.clients.inventory import Inventory
from orchestrator.conductor import calls
from orchestrator.store import schema
from orchestrator.store.database import Database
from orchestrator.store.ledger import Ledger
from orchestrator.store.rows import Operation
from orchestrator.tools.audit.reconciling import Difference, Reconciler, Result
from tests.lifecycle.rig import serve_since_yesterday, serve_until
from tests.simulation.callers import CALLER, Life
from tests.simulation.disasters import SKEWS, Disasters
from tests.simulation.faults import LATEST
from tests.simulation.oracle import Oracle, require
from tests.simulation.scene import Scene
from tests.simulation.stage import Stage
from tests.simulation.workers import Fleet

LONGEST_DRAIN = 2000.0  # Long enough for a blocked debt to be tried again.
LONG_WAIT = 320.0  # A longer wait is skipped.


@functools.cache
def _database() -> Database:
    database = Database("sqlite://")
    atexit.register(database.close)
    database.sync()
    return database


class Episode(Stage):
    def __init__(
        self,
        seed: int,
        *,
        crash_at: int | None = None,
        servers: int = 4,
        steps: int = 10,
        tracing: bool = False,
    ) -> None:
        super().__init__(seed, crash_at=crash_at, tracing=tracing)
        self._servers, self._steps = servers, steps
        self.failures: Counter[object] = Counter()
        self.database = _database()
        self.settings = Settings(
            watch_seconds=LATEST + 5,
            query_aggregates=self.chance.random() < 0.5,
            is_a_service=True,
        )
        self.oracle = Oracle(self)
        self.scene = Scene(self)
        self.fleet = Fleet(self, 3)
        self.disasters = Disasters(self, possible=crash_at is None)
        self._quiet_until = 0.0

    def run(self, *scripts: Callable[[Life], object]) -> "Episode":
        """Raises `Violation`. Each script leads one server; by default, chance leads them."""
        with self.database.transaction() as connection:
            for table in schema.METADATA.sorted_tables:
                connection.execute(table.delete())
        serve_since_yesterday(self.database, self.scheduler.now)
        by_chance = [lambda life: life.lead(self._steps)] * self._servers
        self.play(lambda: self._main(scripts or by_chance))
        return self

    def _main(self, scripts: Sequence[Callable[[Life], object]]) -> None:
        scheduler = self.scheduler
        tasks = [
            scheduler.spawn(functools.partial(script, Life(self, f"vm{number}")))
            for number, script in enumerate(scripts)
        ]
        self._every(8, self.disasters.serve)
        for task in tasks:
            while not task.done:
                worker = self.fleet.any()
                worker.submit(worker.recover)
                scheduler.wait(task, 3)
        self.log("the faults stop")
        self.faults.stop()
        self.disasters.kinds = []
        self.meddling = 0
        self.scene.calm()
        self._drain(scheduler.now + LATEST)
        # A caller is told of a hold that lapsed, and answers with a release.
        scheduler.sleep(10)
        servers = schema.servers.c
        lapsed = sa.select(servers.id).where(servers.state == "released").order_by(servers.id)
        with self.database.transaction() as connection:
            told = connection.execute(lapsed).scalars().all()
        for server in told:
            Life(self, server).release()
        self._drain(scheduler.now)
        if self.disasters.losses or not self.oracle.clocks_agree:
            for _ in range(2):  # The second run is for the servers that were busy.
                self._reconcile()
                self._drain(scheduler.now)
        self.oracle.judge_rest()

    def _reconcile(self) -> None:
        """As the manual says after a restore. Callers then release what they do not have."""
        worker, oracle = self.fleet.any(), self.oracle
        client = worker.client(CALLER)
        reconciler = Reconciler(Inventory.of(self.world), client)

        def run() -> list[Difference]:
            planned = reconciler.differences()
            due = [each for each in planned if each.result is Result.PLANNED]
            return planned + [left for each in due for left in reconciler.apply(each)]

        for server in sorted(oracle.shaken & oracle.guests.keys()):
            Life(self, server).release()
        differences = self.scheduler.wait(worker.submit(run))
        for found in differences:
            self.log(f"reconcile: {found.finding.kind} {found.facts.server} {found.result}")
            if found.finding.kind is Kind.UNLISTED_ALLOCATION:
                oracle.reported.add(found.facts.server)
        for server in [each.server for each in self.fleet.ask(lambda q: q.list_servers())]:
            if server not in oracle.guests:
                Life(self, server).release()
        # A caller drops the claims that it has made itself, and that nobody has written to since.
        running = {markers.consumer(server) for server in oracle.guests}
        for held in list(self.world.state.allocations.values()):
            if (held.user_id, held.generation) == ("caller", 1) and held.consumer not in running:
                self.world.placement().replace([replace(held, providers={})])

    def _every(self, seconds: float, action: Callable[[], None]) -> None:
        def loop() -> None:
            while True:
                action()
                self.scheduler.sleep(max(seconds, self._quiet_until - self.scheduler.now))

        self.scheduler.spawn(loop)

    def _fast_forward(self, until: float) -> None:
        """Without a heartbeat every few seconds, which would take most of the run."""
        self._quiet_until = until
        self.scheduler.sleep(until - self.scheduler.now - 0.001)
        serve_until(self.database, self.scheduler.now)

    def _operate(self) -> None:
        """What the operator does about the servers that are shown as undecided."""
        self.fleet.ask(lambda queries: queries.resume_cleanup())
        for shown in self.fleet.ask(lambda queries: queries.list_servers()) or ():
            if shown.undecided:
                rule = "only a disaster, an ACTIVE port or a missing commit leaves a doubt"
                usual = "is ACTIVE" in shown.undecided or shown.undecided == UNCOMMITTED
                require(self.disasters.struck or usual, rule, shown)
                self.faults.counts["undecided"] += 1
                Life(self, shown.server).release()

    def _drain(self, soonest: float) -> None:
        servers, operations = schema.servers.c, schema.operations.c
        queries = (
            sa.select(sa.func.min(servers.debt_due)),
            sa.select(sa.func.min(servers.hold_until)).where(servers.state != "released"),
            sa.select(sa.func.min(operations.lease_until)),
        )
        scheduler, limit = self.scheduler, self.scheduler.now + LONGEST_DRAIN
        limit += 0 if self.oracle.clocks_agree else max(SKEWS)  # What it wrote falls due that late.
        while True:
            self._operate()
            with self.database.transaction() as connection:
                due = [at for query in queries if (at := connection.execute(query).scalar())]
            if not due and scheduler.now >= soonest:
                return
            if due and scheduler.now > limit:
                ledger = Ledger(self.database)
                owing = [
                    (server, debt.label, debt.cause)
                    for server in ledger.due(scheduler.now, every_debt=True)
                    for debt in ledger.get(server).debts
                ]
                require(False, "the ledger drains", owing)
            wake_at = max(scheduler.now + 10, min(due, default=soonest) + 0.01)
            if wake_at > scheduler.now + LONG_WAIT:
                self._fast_forward(wake_at)
            scheduler.sleep(max(0, wake_at - scheduler.now))
            worker = self.fleet.any()
            scheduler.wait(worker.submit(worker.recover_all))

    def any_frozen(self) -> bool:
        return any(worker.frozen_until > self.scheduler.now for worker in self.fleet.workers)

    # As the runners' observer.

    def started(self, operation: Operation) -> None:
        """Only ends are counted."""

    def ended(self, operation: Operation) -> None:
        self.faults.counts["taken over"] += operation.fence > 1
        error = operation.outcome.error
        self.log(
            f"{operation.worker} {operation.server}: ends {operation.kind} under fence "
            f"{operation.fence} {error.code if error else ''}"
        )

    # The trace.

    def log_call(self, call: calls.Call) -> None:
        given = call.arguments
        nics = given.request.nics if given.request else [given.nic] if given.nic else ()
        self.ports_of.setdefault(call.server, {}).update(
            (nic.port_id, None) for nic in nics if nic.port_id
        )
        if self.trace is not None:
            self.log(
                f"{call.server}: ASKS {call.kind} {call.key} by {call.deadline:.0f} "
                + self.brief([each for each in vars(given).values() if each and each is not True])
            )

    def log_reply(self, call: calls.Call, reply: HandOff | PortError) -> None:
        if self.trace is not None:
            self.log(f"{call.server}: HEARS {call.kind} {self.brief(reply)}")
