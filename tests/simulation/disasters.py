"""Rare faults that make the records lie. Each can strike at any write or transaction."""

import contextlib
from typing import TYPE_CHECKING

from flows.model.errors import PortError
from orchestrator.store import schema
from orchestrator.store.standing import LONGEST_GAP, Heartbeat

if TYPE_CHECKING:
    from tests.simulation.episode import Episode
    from tests.simulation.workers import Worker

KINDS = (
    "ledger rolled back",
    "ledger emptied",
    "wrong clock",
    "all workers down",
)
SKEWS = (2, 8, 25, 45, 3000, 30000)


class Disasters:
    """Half of all episodes have none, so that there the oracle can be at its strictest."""

    def __init__(self, episode: "Episode", *, possible: bool) -> None:
        self._episode, self._scheduler = episode, episode.scheduler
        chance = self._chance = episode.chance
        kinds = chance.sample(KINDS, chance.randint(1, 2))
        kinds = [KINDS[0], *kinds] if chance.random() < 0.5 else kinds
        self.kinds = kinds if possible and chance.random() < 0.5 else []
        self.struck = False
        self.losses = 0  # How often the ledger has lost commits.
        self.ledger_away_until = self.workers_away_until = 0.0
        self._backups: list[bytes] = []
        self._heartbeat = self._new_heartbeat()

    def _new_heartbeat(self) -> Heartbeat:
        return Heartbeat(self._episode.database, self, self._episode.settings.hold_seconds)

    def now(self) -> float:
        return self._scheduler.now

    def serve(self) -> None:
        """The heartbeat of a worker whose clock is right."""
        if self.now() > max(self.ledger_away_until, self.workers_away_until):
            self._heartbeat.beat()

    def committed(self) -> None:
        if KINDS[0] in self.kinds and self._chance.random() < 0.1:
            self._backups.append(self._sqlite().serialize())
            if len(self._backups) > 12:
                del self._backups[self._chance.randrange(12)]

    def threaten(self, worker: "Worker") -> None:
        if self.kinds and self._chance.random() < 0.003:
            kind = self._chance.choice(self.kinds)
            self.struck = True
            self._episode.log(f"DISASTER: {kind}")
            self._episode.faults.counts[kind] += 1
            if kind.startswith("ledger"):
                self._lose_commits(kind)
            elif kind == "wrong clock":
                self._episode.oracle.clocks_agree = False
                worker.submit(self._skew, worker)
            else:
                self.workers_away_until = self.now() + self._chance.uniform(31, 90)
                for each in self._episode.fleet.workers:
                    each.dead = True

    def _sqlite(self):
        with self._episode.database.engine.connect() as connection:
            return connection.connection.driver_connection

    def _lose_commits(self, kind: str) -> None:
        """A restore takes some seconds, in which the ledger does not answer.

        A fail-over takes no time, and the workers that saw the lost commits die with it.
        """
        fails_over = kind == KINDS[0] and bool(self._backups) and self._chance.random() < 0.3
        if fails_over:
            self._sqlite().deserialize(self._backups[-1])
            with self._episode.database.transaction() as connection:  # Another server wrote it.
                connection.execute(schema.service.update().values(id=2))
            self._heartbeat = self._new_heartbeat()
            for each in self._episode.fleet.workers:
                each.dead = True
            self._episode.faults.counts["fail-over"] += 1
        elif kind == KINDS[0] and self._backups:
            self._sqlite().deserialize(self._chance.choice(self._backups))
        else:
            with self._episode.database.transaction() as connection:
                for table in schema.METADATA.sorted_tables:
                    connection.execute(table.delete())
        self.losses += 1
        if not fails_over:
            self.ledger_away_until = self.now() + self._chance.uniform(LONGEST_GAP + 1, 40)
        self._episode.oracle.ledger_lost_commits()

    def _skew(self, worker: "Worker") -> None:
        if any(each.skew and not each.dead for each in self._episode.fleet.workers):
            return
        chance = self._chance
        worker.skew = chance.choice((-1, 1)) * chance.choice(SKEWS)
        self._episode.log(f"the clock of {worker.name} is wrong by {worker.skew} s")
        for _ in range(chance.randint(2, 20)):
            with contextlib.suppress(PortError):
                worker.runner.heartbeat.beat()
            worker.pause(3)
        worker.skew = 0
