"""One worker's right to run one operation, and through it to write one server's record."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
import tenacity

from flows.model import Step
from flows.model.errors import Code, LeaseLost, PortError
from flows.model.record import Record, Standing
from flows.runtime.gateways import System
from orchestrator.store import documents, ledger
from orchestrator.store.database import Database, Duplicate, Row
from orchestrator.store.rows import Operation, Outcome
from orchestrator.store.schema import operations
from orchestrator.store.standing import Heartbeat

LOG = logging.getLogger(__name__)

LEASE_SECONDS = 6.0
RENEW_SECONDS = 2.0
MAX_STEPS = 2000

_MINE = sa.and_(
    operations.c.id == sa.bindparam("mine"),
    operations.c.fence == sa.bindparam("my_fence"),
    operations.c.ended_at.is_(None),
)
_WRITE = operations.update().where(_MINE)
_WRITE_UNLESS_CANCELLED = _WRITE.where(operations.c.cancelled == sa.false())
_ERASE = operations.delete().where(_MINE)


class Lease:
    """The `flows.runtime.gateways.Ledger` of a running operation.

    Every write first updates the operation's row under its fencing number, in the same
    transaction, so a worker that has been replaced can change nothing.
    """

    def __init__(
        self,
        database: Database,
        system: System,
        heartbeat: Heartbeat,
        operation: Operation,
        row: "Row | None",
        standing: Standing,
    ) -> None:
        self._database, self._system, self._heartbeat = database, system, heartbeat
        self.operation, self.standing = operation, standing
        self.began_in_this_epoch = True
        self.cancelled = operation.cancelled
        self.steps = list(operation.steps)
        self.damage: PortError | None = None
        self._until = operation.lease_until or 0.0
        self._lost = self._ended = False
        self._lock = threading.RLock()
        self.record: Record | None = None
        try:
            self.record = ledger.parse(row) if row else None
        except PortError as error:
            self.damage = error
        self._stored = self.record

    def cancel(self) -> None:
        self.cancelled = True

    def check(self) -> None:
        if self._lost:
            raise LeaseLost(self.operation.id)
        if self._system.now() > self._until - RENEW_SECONDS:  # We were stalled, or renewals fail.
            self._write_with_retries(self._fence)

    def renew(self) -> None:
        """Extend the lease, and learn of a cancellation. A write does both anyway."""
        if self._lock.acquire(blocking=False):
            try:
                if not (self._lost or self._ended):
                    self._write_once(self._fence)
            finally:
                self._lock.release()

    def note(self, step: Step) -> None:
        if len(self.steps) < MAX_STEPS:
            self.steps.append(step)

    def store_later(self, record: Record) -> None:
        self.record = record

    def store_now(self, record: Record) -> None:
        def write(connection: sa.Connection) -> None:
            self._fence(connection, steps=documents.dump(self.steps))
            self._write(connection, record, final=False)

        try:
            self._write_with_retries(write)
        except Duplicate:
            wanted = sorted(record.reserved_ports)
            taken = ledger.Ledger(self._database).reserved(wanted, but_for=record.server) or wanted
            raise PortError(Code.PORT_IN_USE, f"Port {', '.join(taken)} is in use.") from None
        self.record = self._stored = record

    def finish(self, outcome: Outcome, *, erase: bool = False) -> Operation:
        """Store the last record and the outcome together. `erase` leaves no journal row."""
        now = self._system.now()

        def write(connection: sa.Connection) -> None:
            self._fence(
                connection,
                steps=documents.dump(self.steps),
                ended_at=None if erase else now,
                lease_until=None,
                running_on=None,
                outcome=documents.dump(outcome),
            )
            if self.record and (self.record is not self._stored or self.record.spent):
                self._write(connection, self.record, final=True)
            if erase:
                connection.execute(_ERASE, self._key)

        try:
            self._write_with_retries(write)
        # Only a change from `store_later` can clash here. Drop it, because it can be read again.
        except Duplicate:
            self.record = self._stored
            self._write_with_retries(write)
        self._ended = True
        if not erase:
            self._heartbeat.last_ended = self.operation.id
        return replace(
            self.operation, ended_at=now, lease_until=None, outcome=outcome, steps=tuple(self.steps)
        )

    def _write(self, connection: sa.Connection, record: Record, *, final: bool) -> None:
        ledger.write(connection, self._stored, record, self._system.now(), final=final)

    @property
    def _key(self) -> dict[str, Any]:
        return {"mine": self.operation.id, "my_fence": self.operation.fence}

    def _fence(self, connection: sa.Connection, **values: Any) -> None:
        values = {**self._key, "lease_until": self._system.now() + LEASE_SECONDS, **values}
        if connection.execute(_WRITE_UNLESS_CANCELLED, values).rowcount:
            return
        if not connection.execute(_WRITE, values).rowcount:
            self._lost = True
            raise LeaseLost(self.operation.id)
        self.cancelled = True

    def _write_once(self, write: Callable[[sa.Connection], None]) -> None:
        until = self._system.now() + LEASE_SECONDS
        with self._database.transaction() as connection:
            write(connection)
        self._until = until

    def _write_with_retries(self, write: Callable[[sa.Connection], None]) -> None:
        """Retry the write until the lease ends. Another worker can then take the operation over."""

        def attempt() -> None:
            if self._lost:
                raise LeaseLost(self.operation.id)
            try:
                self._write_once(write)
            except PortError as error:
                self._lost = self._system.now() > self._until
                if self._lost:
                    LOG.warning("A write to the ledger failed: %s %s", error.message, error.detail)
                raise

        with self._lock:
            tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(PortError),
                wait=lambda _state: 0.05 + self._system.random() / 4,
                sleep=self._system.sleep,
            )(attempt)
