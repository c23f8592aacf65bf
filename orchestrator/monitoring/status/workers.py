"""Each worker's row in the ledger, which it writes every few seconds."""

import contextlib
import socket
import threading
from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sa

from flows.model.errors import Code, Fault, PortError
from flows.runtime.gateways import System
from orchestrator.conductor.calls import Holdback
from orchestrator.monitoring.nova import release
from orchestrator.store.database import Database
from orchestrator.store.members import Members, ledger_time

WRITE_SECONDS = 3.0
LIVE_SECONDS = 12.0
KEPT_SECONDS = 600.0  # How long a process that died without a word is still listed.


@dataclass(frozen=True, kw_only=True)
class Account:
    """The result of a login with the worker's credentials."""

    error: Fault | None = None
    roles: tuple[str, ...] | None = None  # None if Keystone has not said.

    @property
    def refused(self) -> bool:
        return self.error is not None and self.error.code == Code.CREDENTIALS_REFUSED


@dataclass(frozen=True, kw_only=True)
class WorkerRow:
    host: str
    release: str
    bus: str
    started_at: float
    seen_at: float
    bus_answers: bool
    holdbacks: tuple[Holdback, ...]
    account: Account

    def is_live(self, now: float) -> bool:
        return now - self.seen_at <= LIVE_SECONDS


WORKERS = Members("worker", WorkerRow)


def listed(connection: sa.Connection, now: float) -> dict[str, WorkerRow]:
    """The live workers, and those that died lately and were not started again."""
    rows = WORKERS.all(connection)

    def replaced(old: WorkerRow) -> bool:
        return now - old.seen_at > WRITE_SECONDS + 1 and any(
            (new.host, new.bus) == (old.host, old.bus) and new.started_at >= old.seen_at
            for new in rows.values()
            if new is not old and new.seen_at > old.seen_at
        )

    return {
        name: row
        for name, row in sorted(rows.items())
        if now - row.seen_at <= KEPT_SECONDS and not replaced(row)
    }


class Presence:
    """This worker's own row. All its times are by the ledger's clock."""

    def __init__(self, database: Database, system: System, name: str) -> None:
        self._database, self._system, self._name = database, system, name
        self.bus, self.bus_answers, self.account = "", False, Account()
        self._last: WorkerRow | None = None
        self._lock, self._left = threading.Lock(), False

    @property
    def is_overdue(self) -> bool:
        """Whether this worker serves, and has not written its first row yet."""
        return bool(self.bus) and self._last is None

    def write(self, holdbacks: Iterable[Holdback]) -> None:
        with self._lock:
            if self._left:
                return
            with self._database.transaction() as connection:
                now, last = ledger_time(connection, self._system), self._last
                row = WorkerRow(
                    host=socket.gethostname(),
                    release=release(),
                    bus=self.bus,
                    started_at=last.started_at if last else now,
                    seen_at=now,
                    bus_answers=self.bus_answers,
                    holdbacks=tuple(holdbacks),
                    account=self.account,
                )
                WORKERS.put(connection, self._name, row)
                if last is None:
                    for name, other in WORKERS.all(connection).items():
                        if now - other.seen_at > KEPT_SECONDS:
                            WORKERS.remove(connection, name)
            self._last = row

    def leave(self) -> None:
        with self._lock, contextlib.suppress(PortError):
            self._left = True
            if self._last:
                with self._database.transaction() as connection:
                    WORKERS.remove(connection, self._name)
