"""The brake that pauses background clean-up, at an operator's request or when it does too much."""

import contextlib
import logging

import sqlalchemy as sa

from flows.model import Sign, State
from flows.model.errors import Code, PortError
from flows.runtime.gateways import System
from orchestrator.store.database import Database, Duplicate
from orchestrator.store.rows import CleanupStatus
from orchestrator.store.schema import cleanups, is_set, servers, service
from orchestrator.store.standing import Heartbeat

LOG = logging.getLogger(__name__)

WINDOW_SECONDS = 600.0
PLAUSIBLE_SHARE = 0.01
NOBODY_DELETED = (Sign.LAPSED, Sign.UNUSED, Sign.STOPPED)

_COUNT = sa.select(sa.func.count())


class Brake:
    def __init__(
        self, database: Database, system: System, hold_seconds: float = 30, limit: int = 20
    ) -> None:
        self._database, self._system, self._limit = database, system, limit
        self.heartbeat = Heartbeat(database, system, hold_seconds)

    def status(self) -> CleanupStatus:
        with self._database.transaction() as connection:
            row = connection.execute(sa.select(service)).first()
            undecided = connection.execute(_COUNT.where(is_set(servers.c.undecided_at))).scalar()
        since = row.paused_at if row else None
        return CleanupStatus(
            paused=since is not None,
            reason=row.pause_reason if row and since is not None else "",
            since=since,
            undecided=undecided or 0,
        )

    def pause(self, reason: str, *, tripped: bool = False) -> None:
        self.heartbeat.standing()  # This creates the row if it is missing.
        with self._database.transaction() as connection:
            connection.execute(
                service.update()
                .where(service.c.paused_at.is_(None))
                .values(paused_at=self._system.now(), pause_reason=reason, tripped=tripped)
            )

    def resume(self) -> None:
        """Resume clean-up.

        If it had paused itself, the limit is off for one window, because the operator has seen the
        backlog.
        """
        until = self._system.now() + WINDOW_SECONDS
        with self._database.transaction() as connection:
            connection.execute(
                service.update().where(service.c.tripped == sa.true()).values(unchecked_until=until)
            )
            connection.execute(service.update().values(paused_at=None, tripped=False))

    def permit(self, server: str, sign: Sign) -> None:
        """Raises CLEANUP_PAUSED if clean-up is paused, or if this server is one too many."""
        count = 0
        with contextlib.suppress(Duplicate), self._database.transaction() as connection:
            row = connection.execute(sa.select(service)).first()
            if row and row.paused_at is not None:
                raise _paused(row.pause_reason)
            checked = not (row and (row.unchecked_until or 0) > self._system.now())
            if sign in NOBODY_DELETED and self._limit and checked:
                count = self._count_over_limit(connection, server)
        if count:
            reason = (
                f"it would take the ports of {count} servers that nobody deleted, "
                f"within {WINDOW_SECONDS / 60:.0f} minutes"
            )
            self.pause(reason, tripped=True)
            LOG.error(
                "Clean-up has paused itself, because %s. Check the ledger "
                "with `portctl reconcile`, and then run `portctl cleanup resume`.",
                reason,
            )
            raise _paused(reason)

    def _count_over_limit(self, connection: sa.Connection, server: str) -> int:
        """Count this server against the limit.

        If the limit is exceeded, return how many servers were cleaned up or wait for it. Otherwise
        return 0.
        """
        now = self._system.now()
        connection.execute(
            cleanups.delete().where(
                (cleanups.c.at < now - WINDOW_SECONDS) | (cleanups.c.server_id == server)
            )
        )
        connection.execute(cleanups.insert().values(server_id=server, at=now))
        counted = set(connection.execute(sa.select(cleanups.c.server_id)).scalars())
        lapsed = (servers.c.hold_until < now) & servers.c.state.in_(
            [State.PREPARED.value, State.BOUND.value]
        )
        waiting = sa.select(servers.c.id).where(lapsed).order_by(servers.c.hold_until)
        count = len(counted.union(connection.execute(waiting).scalars()))
        if count <= self._limit:
            return 0
        total = connection.execute(_COUNT.select_from(servers)).scalar() or 0
        return count if count > PLAUSIBLE_SHARE * total else 0


def _paused(reason: str) -> PortError:
    return PortError(
        Code.CLEANUP_PAUSED,
        f"Clean-up is paused: {reason}. Run `portctl cleanup resume` to restart it.",
    )
