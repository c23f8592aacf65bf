"""The operator's pause of background clean-up."""

import sqlalchemy as sa

from flows.runtime.gateways import System
from orchestrator.store.database import Database
from orchestrator.store.rows import CleanupStatus
from orchestrator.store.schema import is_set, servers, service
from orchestrator.store.standing import Heartbeat

_UNDECIDED = sa.select(sa.func.count()).where(is_set(servers.c.undecided_at))


class Pause:
    def __init__(self, database: Database, system: System, hold_seconds: float = 30) -> None:
        self._database, self._system = database, system
        self._heartbeat = Heartbeat(database, system, hold_seconds)

    def status(self) -> CleanupStatus:
        with self._database.transaction() as connection:
            row = connection.execute(sa.select(service)).first()
            undecided = connection.execute(_UNDECIDED).scalar()
        since = row.paused_at if row else None
        return CleanupStatus(
            paused=since is not None,
            reason=row.pause_reason if row and since is not None else "",
            since=since,
            undecided=undecided or 0,
        )

    def begin(self, reason: str) -> None:
        self._heartbeat.standing()  # This creates the row if it is missing.
        with self._database.transaction() as connection:
            connection.execute(
                service.update()
                .where(service.c.paused_at.is_(None))
                .values(paused_at=self._system.now(), pause_reason=reason)
            )

    def end(self) -> None:
        with self._database.transaction() as connection:
            connection.execute(service.update().values(paused_at=None))
