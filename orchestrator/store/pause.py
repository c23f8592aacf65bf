"""The operator's pause of background clean-up."""

import sqlalchemy as sa

from flows.runtime.gateways import System
from orchestrator.store.database import Database
from orchestrator.store.rows import CleanupStatus
from orchestrator.store.schema import is_set, servers, service
from orchestrator.store.standing import Heartbeat

_UNDECIDED = sa.select(sa.func.count()).where(is_set(servers.c.undecided_at))
_PAUSE = sa.select(service.c.paused_at, service.c.pause_reason).where(is_set(service.c.paused_at))


class Pause:
    def __init__(self, database: Database, system: System, hold_seconds: float = 30) -> None:
        self._database, self._system = database, system
        self._heartbeat = Heartbeat(database, system, hold_seconds)

    def status(self) -> CleanupStatus:
        [(undecided,)] = self._database.read(_UNDECIDED)
        pause = next(iter(self._database.read(_PAUSE)), None)
        since, reason = pause or (None, "")
        return CleanupStatus(paused=bool(pause), reason=reason, since=since, undecided=undecided)

    def begin(self, reason: str) -> None:
        self._heartbeat.standing()  # This creates the row if it is missing.
        running = service.update().filter_by(paused_at=None)
        self._database.write(running.values(paused_at=self._system.now(), pause_reason=reason))

    def end(self) -> None:
        self._database.write(service.update().values(paused_at=None))
