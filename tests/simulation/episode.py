"""One seed, from an empty cloud to one at rest."""

import atexit
import contextlib
import functools
import logging
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from flows.model import HandOff
from flows.model.errors import PortError
from flows.model.resources import NewPort, Port, PortChange
from flows.runtime.context import Settings
from orchestrator.conductor import calls
from orchestrator.store import schema
from orchestrator.store.database import Database
from orchestrator.store.ledger import Ledger
from orchestrator.store.rows import Operation
from tests.doubles import Call, World
from tests.lifecycle.rig import serve_since_yesterday, serve_until
from tests.simulation.callers import Life
from tests.simulation.disasters import SKEWS, Disasters
from tests.simulation.faults import LATEST, Faults
from tests.simulation.oracle import Oracle, Violation, require
from tests.simulation.scene import Scene
from tests.simulation.scheduler import Scheduler
from tests.simulation.workers import Fleet, Wire

LONGEST_DRAIN = 2000.0  # Long enough for a blocked debt to be tried again.
LONG_WAIT = 320.0  # A longer wait is skipped.


@functools.cache
def _database() -> Database:
    database = Database("sqlite://")
    atexit.register(database.close)
    database.sync()
    return database


class Episode:
    def __init__(
        self,
        seed: int,
        *,
        crash_at: int | None = None,
        servers: int = 4,
        steps: int = 10,
        tracing: bool = False,
    ) -> None:
        self.seed, self._servers, self._steps = seed, servers, steps
        self.trace: list[str] | None = [] if tracing else None
        self.operations: Counter[str] = Counter()
        self.failures: Counter[object] = Counter()
        self.taken_over = 0
        self.chance = chance = random.Random(seed)
        self.scheduler, self.faults = Scheduler(), Faults(chance, crash_at)
        self.database = _database()
        self.settings = Settings(
            watch_seconds=LATEST + 5, query_aggregates=chance.random() < 0.5, is_a_service=True
        )
        self.world = World(seed, hosts={})
        self.world.logging, self.site = False, self.world.site()
        self.oracle = Oracle(self)
        self.scene = Scene(self)
        self.fleet = Fleet(self, 3)
        self.disasters = Disasters(self, possible=crash_at is None)
        self._quiet_until = 0.0
        self._meddling = 0.0 if crash_at is not None else chance.choice((0, 0.01, 0.03, 0.08))
        self._ports_of: dict[str, dict[str, None]] = {}
        self._wire = Wire(self)
        self.world.hook = self._hook

    def run(self, *scripts: Callable[[Life], object]) -> "Episode":
        """Raises `Violation`. Each script leads one server; by default, chance leads them."""
        with self.database.transaction() as connection:
            for table in schema.METADATA.sorted_tables:
                connection.execute(table.delete())
        serve_since_yesterday(self.database, self.scheduler.now)
        by_chance = [lambda life: life.lead(self._steps)] * self._servers
        try:
            with _defects_reported(self.scheduler):
                self.scheduler.run(lambda: self._main(scripts or by_chance))
        except Exception as error:
            note = f"This was seed {self.seed}; see python -m tests.simulation --help"
            vars(error).setdefault("__notes__", []).append(note)  # Python 3.10 has no add_note.
            raise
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
        self._meddling = 0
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
        self.oracle.judge_rest()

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
                require(self.disasters.struck, "only a disaster leaves a server undecided", shown)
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

    def _hook(self, call: Call) -> Any:
        """Users act when it hurts most: just before the engine reads or writes."""
        if self._meddling and call.request_id and self.chance.random() < self._meddling:
            recent = list(self._ports_of.get(call.request_id, ()))[-4:]
            self.scene.interfere(self.chance.choice(recent) if recent else None)
        return self._wire(call)

    def lost_a_port(self, server: str) -> bool:
        return not self.oracle.lost.isdisjoint(self._ports_of.get(server, ()))

    def any_frozen(self) -> bool:
        return any(worker.frozen_until > self.scheduler.now for worker in self.fleet.workers)

    # As the runners' observer.

    def started(self, operation: Operation) -> None:
        """Only ends are counted."""

    def ended(self, operation: Operation) -> None:
        self.taken_over += operation.fence > 1
        error = operation.outcome.error
        self.log(
            f"{operation.worker} {operation.server}: ends {operation.kind} under fence "
            f"{operation.fence} {error.code if error else ''}"
        )

    # The trace.

    def log(self, line: str) -> None:
        if self.trace is not None:
            short = re.sub(
                r"\b([0-9a-f]{4})[0-9a-f]{4}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", r"#\1", line
            )
            self.trace.append(f"{self.scheduler.now:.3f} {short}")

    def log_write(self, sender: str, call: Call, reply: Any) -> None:
        if isinstance(reply, Port):
            self._ports_of.setdefault(call.request_id, {})[reply.id] = None
        if self.trace is not None:
            self.log(
                f"{sender} {call.request_id}: {call.method}"
                f"({', '.join(map(self._brief, call.args))}) -> {self._brief(reply)}"
            )

    def log_call(self, call: calls.Call) -> None:
        given = call.arguments
        nics = given.request.nics if given.request else [given.nic] if given.nic else ()
        self._ports_of.setdefault(call.server, {}).update(
            (nic.port_id, None) for nic in nics if nic.port_id
        )
        if self.trace is not None:
            self.log(
                f"{call.server}: ASKS {call.kind} {call.key} by {call.deadline:.0f} "
                + self._brief([each for each in vars(given).values() if each and each is not True])
            )

    def log_reply(self, call: calls.Call, reply: HandOff | PortError) -> None:
        if self.trace is not None:
            self.log(f"{call.server}: HEARS {call.kind} {self._brief(reply)}")

    def _brief(self, value: Any) -> str:
        if isinstance(value, PortError):
            return f"{value.code} {value.message}"
        if isinstance(value, Port):
            return (
                f"<{value.id} r{value.revision} {value.device_id}@{value.host} "
                f"{value.vif_type} {[each.ip_address for each in value.fixed_ips]}>"
            )
        if isinstance(value, HandOff):
            return (
                f"{value.state} on {value.host} "
                f"{self._brief([each.port for each in value.ports])} {value.debts or ''}"
            )
        if isinstance(value, NewPort):
            return f"{value.network_id} {self._brief(value.fixed_ips)}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self._brief, value))}]"
        if isinstance(value, dict):
            return (
                "{"
                + ", ".join(
                    f"{self._brief(key)}: {self._brief(each)}" for key, each in value.items()
                )
                + "}"
            )
        if isinstance(value, str):
            return self.world.provider_name(value) if value in self.world.state.providers else value
        if hasattr(value, "__dataclass_fields__"):
            return (
                "("
                + " ".join(
                    f"{name}={self._brief(each)}"
                    for name, each in vars(value).items()
                    if (each or (each == "" and isinstance(value, PortChange)))
                    and name not in ("project_id", "user_id", "rights", "max_stage", "batch_size")
                )
                + ")"
            )
        return str(value)


@contextlib.contextmanager
def _defects_reported(scheduler: Scheduler) -> Iterator[None]:
    """The engine logs a defect and carries on. Lesser records are dropped, for speed."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            scheduler.fail(Violation("the engine has no defect", self.format(record)))

    handler, loggers = Handler(), [logging.getLogger(name) for name in ("flows", "orchestrator")]
    logging.disable(logging.WARNING)
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        for logger in loggers:
            logger.removeHandler(handler)
