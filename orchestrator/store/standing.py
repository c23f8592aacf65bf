"""Whether the ledger can be trusted, and whether clean-up is paused: one row for all workers.

Each worker that takes calls writes the time there. If the last such time is too long ago, then
either all workers were down or the ledger was restored, and nothing can tell which. A new epoch
begins, and records of earlier ones must be compared with the cloud before they are acted on.
One begins after a fail-over too, because a replica can lack commits that no living worker saw.

Workers whose clocks differ by more than that time have the same effect. portctl with no bus is a
worker only while it runs, so its ledger is seldom trusted, and it lets no hold lapse.
"""

import contextlib
import logging

import sqlalchemy as sa

from flows.model.record import Standing
from flows.runtime.gateways import System
from orchestrator.store.database import Database, Duplicate
from orchestrator.store.schema import operations, service

LOG = logging.getLogger(__name__)

BEAT_SECONDS = 1.0
LONGEST_GAP = 10.0

# A replica has another id than its source, or gets one when it is promoted.
_MYSQL_SERVER = "MOD(@@global.server_id, 2147483648)"
_DATABASE_SERVER = {
    "mysql": _MYSQL_SERVER,
    "mariadb": _MYSQL_SERVER,
    "postgresql": "('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int",
    "sqlite": "1",
}
_READ = {
    dialect: sa.select(service, sa.literal_column(server).label("database_server"))
    for dialect, server in _DATABASE_SERVER.items()
}
_ENDED = sa.select(operations.c.id).where(
    operations.c.id == sa.bindparam("id"), operations.c.ended_at.is_not(None)
)
_BEAT = service.update().values(beats=service.c.beats + 1)


class Heartbeat:
    def __init__(self, database: Database, system: System, hold_seconds: float) -> None:
        self._database, self._system = database, system
        self._longest_gap = min(LONGEST_GAP, hold_seconds / 2)
        self._beats = 0  # The count only rises, unless the ledger has lost commits.
        # A fail-over can lose less than one beat. It then loses this worker's last outcome first.
        self.last_ended: str | None = None

    def beat(self) -> None:
        """Record that this worker is taking calls."""
        last = self.last_ended
        with contextlib.suppress(Duplicate), self._database.transaction() as connection:
            lost = last is not None and not connection.execute(_ENDED, {"id": last}).first()
            self.read(connection, lost=lost)
            connection.execute(_BEAT, {"seen_at": self._system.now()})
        if self.last_ended == last:
            self.last_ended = None

    def standing(self) -> Standing:
        try:
            with self._database.transaction() as connection:
                return self.read(connection)
        except Duplicate:  # Another worker has just made the row.
            return self.standing()

    def read(self, connection: sa.Connection, *, lost: bool = False) -> Standing:
        """Read the standing, and begin a new epoch if one is due."""
        remembered = self._beats
        row = connection.execute(_READ[connection.dialect.name]).first()
        now = self._system.now()
        if row is None:
            values = {"epoch": 1, "beats": remembered, "seen_at": now, "serving_since": now}
            server = sa.text(_DATABASE_SERVER[connection.dialect.name])
            connection.execute(service.insert().values(id=server, **values))
            return Standing(epoch=1, serving_since=now, paused=False)
        paused, gap = row.paused_at is not None, now - row.seen_at
        self._beats = max(self._beats, row.beats)
        lost |= row.beats < remembered
        failed_over = row.id != row.database_server
        if not (lost or failed_over) and abs(gap) <= self._longest_gap:
            return Standing(epoch=row.epoch, serving_since=row.serving_since, paused=paused)
        if gap < -self._longest_gap:
            LOG.warning("Another worker's clock is %.0f s ahead of ours. Correct the clocks.", -gap)
        elif lost:
            LOG.warning("The ledger has lost commits. Run `portctl reconcile`.")
        elif failed_over:
            LOG.warning("Another database server has the ledger now. It may have lost commits.")
        else:
            LOG.info("No worker has served for %.0f s. Callers get time to renew their holds.", gap)
        values = {"epoch": row.epoch + 1, "beats": self._beats + 1, "serving_since": now}
        connection.execute(service.update().values(id=row.database_server, seen_at=now, **values))
        return Standing(epoch=row.epoch + 1, serving_since=now, paused=paused)
