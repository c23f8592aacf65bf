"""The operations: one row each, and at most one running for a server."""

import contextlib
from dataclasses import fields, replace
from typing import Any

import sqlalchemy as sa

from flows.model import NOVA, State, Step
from flows.model.errors import Code, Fault, PortError
from flows.model.record import Standing
from flows.runtime.gateways import System
from orchestrator.store import documents, ledger
from orchestrator.store.database import Database, Duplicate, Row
from orchestrator.store.lease import LEASE_SECONDS, Lease
from orchestrator.store.rows import Operation, Outcome, ports_used
from orchestrator.store.schema import is_set, operations, ports, reports, servers
from orchestrator.store.standing import Heartbeat

PURGE_BATCH = 500
UNREPORTED_SECONDS = 3600.0  # A caller has at least this long to learn that its hold has expired.
IMPLAUSIBLE_LEASE = 60.0  # A longer lease comes from a wrong clock, and must not block its server.
# The fence of a call that was refused for its deadline. History leaves such calls out.
NEVER_RAN = 0

_FAILED = '"error":{"code":"'  # In a stored outcome, before the code.
_RENAMED = {"key": "call_key", "server": "server_id"}
_COLUMNS = {each.name: _RENAMED.get(each.name, each.name) for each in fields(Operation)}

_INSERT = operations.insert()
_SELECT = sa.select(operations)
_VALUE = sa.bindparam("value", type_=sa.String)
_BY_ID = _SELECT.where(operations.c.id == _VALUE)
_BY_KEY = _SELECT.where(operations.c.call_key == _VALUE)
_BY_SERVER = _SELECT.where(operations.c.running_on == _VALUE)


def _parse(row: Row) -> Operation:
    outcome: Outcome | None = None
    try:
        steps = documents.load(row.steps, tuple[Step, ...], f"history of operation {row.id}")
    except PortError as error:  # History is not needed to finish the work.
        steps = (
            Step(at=row.started_at, name="history", result=error.code.value, detail=error.message),
        )
    if row.ended_at is not None:
        try:
            outcome = documents.load(row.outcome or "", Outcome, f"outcome of operation {row.id}")
        except PortError as error:
            outcome = Outcome(error=Fault(Code.MISCONFIGURED.value, error.message))
    stored = {name: getattr(row, column) for name, column in _COLUMNS.items()}
    return replace(Operation(**stored), steps=steps, outcome=outcome)


def _row(operation: Operation) -> dict[str, Any]:
    return {column: getattr(operation, name) for name, column in _COLUMNS.items()} | {
        "running_on": None if operation.outcome else operation.server,
        "steps": documents.dump(operation.steps),
        "outcome": operation.outcome and documents.dump(operation.outcome),
    }


def is_leased(operation: Operation, now: float) -> bool:
    return now <= (operation.lease_until or 0.0) <= now + IMPLAUSIBLE_LEASE


def _began_in(standing: Standing, row: Any) -> Any:
    """Whether the operation began in the current epoch.

    `row` is a row, or the table's columns to get an SQL condition. Format 0001 stored no epoch.
    """
    unstamped = (row.epoch == None) & (row.started_at >= standing.serving_since)  # noqa: E711
    return (row.epoch == standing.epoch) | unstamped


class Journal:
    def __init__(self, database: Database, system: System, hold_seconds: float = 30) -> None:
        self._database, self._system = database, system
        self.heartbeat = Heartbeat(database, system, hold_seconds)

    def begin(self, operation: Operation) -> Lease | None:
        """Begin the operation. Return None if its key is taken or its server is busy."""
        operation = replace(operation, lease_until=self._system.now() + LEASE_SECONDS)
        try:
            with self._database.transaction() as connection:
                standing = self.heartbeat.read(connection)
                connection.execute(_INSERT, _row(operation) | {"epoch": standing.epoch})
                row = ledger.read_row(connection, operation.server)
        except Duplicate:
            return None
        return Lease(self._database, self._system, self.heartbeat, operation, row, standing)

    def refuse(self, operation: Operation, fault: Fault) -> bool:
        """Store the operation as failed without running. Return False if its key is taken."""
        now, outcome = operation.started_at, Outcome(error=fault)
        refused = replace(operation, ended_at=now, fence=NEVER_RAN, outcome=outcome)
        with contextlib.suppress(Duplicate):
            self._database.write(_INSERT.values(_row(refused)))
            return True
        return False

    def add_ended(self, operation: Operation, *, again: bool = True) -> bool:
        """Store an operation that has no record here. Return False if it is stored already."""
        server, used = operation.server, ports_used(operation)
        try:
            with self._database.transaction() as connection:
                connection.execute(_INSERT, _row(operation))
                ledger.add_ports(connection, server, used, operation.started_at)
                # A later operation of the server may have arrived first.
                if made := [port for port, made_by_us in used.items() if made_by_us]:
                    of_server = ports.update().where(ports.c.server_id == server)
                    connection.execute(
                        of_server.where(ports.c.port_id.in_(made)).values(made_by_us=True)
                    )
        except Duplicate:  # Either the operation, or a port that another one has just added.
            return again and self.add_ended(operation, again=False)
        return True

    def forget_refusal(self, operation: Operation, deadline: float) -> bool:
        """Forget a refusal for a deadline, so that the call can be sent with another deadline."""
        if operation.fence != NEVER_RAN or operation.deadline == deadline:
            return False
        self._database.write(operations.delete().filter_by(id=operation.id))
        return True

    def take_over(self, operation: Operation, worker: str, deadline: float) -> Lease | None:
        """Return the lease, or None if it has not expired or another worker took it first."""
        self.heartbeat.standing()  # Create the heartbeat's row outside the transaction.
        now = self._system.now()
        with self._database.transaction() as connection:
            won = connection.execute(
                operations.update()
                .where(
                    operations.c.id == operation.id,
                    operations.c.fence == operation.fence,
                    ~operations.c.lease_until.between(now, now + IMPLAUSIBLE_LEASE),
                )
                .values(
                    worker=worker,
                    fence=operation.fence + 1,
                    lease_until=now + LEASE_SECONDS,
                    deadline=deadline,
                )
            ).rowcount
            if not won:
                return None
            taken = connection.execute(_BY_ID, {"value": operation.id}).one()
            standing = self.heartbeat.read(connection)
            row = ledger.read_row(connection, operation.server)
        lease = Lease(self._database, self._system, self.heartbeat, _parse(taken), row, standing)
        lease.began_in_this_epoch = _began_in(standing, taken)
        return lease

    def _all(self, query: sa.Executable, **values: object) -> list[Operation]:
        return [_parse(row) for row in self._database.read(query, **values)]

    def get(self, operation_id: str) -> Operation | None:
        return next(iter(self._all(_BY_ID, value=operation_id)), None)

    def with_key(self, key: str) -> Operation | None:
        return next(iter(self._all(_BY_KEY, value=key)), None)

    def running_on(self, server: str) -> Operation | None:
        return next(iter(self._all(_BY_SERVER, value=server)), None)

    def lapsing(
        self, before: float, limit: int | None = 100, *, standing: Standing | None = None
    ) -> list[Operation]:
        """Return the running operations whose lease ends before the given time.

        With `standing`, an operation of an earlier epoch is left out for as long as its caller may
        repeat the call.
        """
        query = _SELECT.where(operations.c.lease_until < before)
        if standing:
            given_up = operations.c.deadline < before
            query = query.where(_began_in(standing, operations.c) | given_up)
        return self._all(query.order_by(operations.c.lease_until).limit(limit))

    def latest(
        self,
        *,
        server: str | None = None,
        running: bool = False,
        limit: int = 100,
        error: str | None = None,
    ) -> list[Operation]:
        """Return the newest operations, in order from oldest to newest.

        With `error`, return only those that failed with that code, or with any if it is empty.
        """
        # The sum stops the query planner from scanning all history to find the running ones.
        started = operations.c.started_at + 0 if running else operations.c.started_at
        query = _SELECT.order_by(started.desc()).limit(limit)
        if server is not None:
            query = query.where(operations.c.server_id == server)
        if running:
            query = query.where(is_set(operations.c.lease_until))
        if error is not None:
            stored = _FAILED + (error and f'{error}"')
            failed = operations.c.outcome.contains(stored, autoescape=True)
            query = query.where(failed, operations.c.fence != NEVER_RAN)
        return [each for each in reversed(self._all(query)) if each.fence != NEVER_RAN]

    def check_writable(self) -> None:
        """Raise unless an operation could be written. A locked or read-only ledger still reads."""
        tables = operations, servers
        self._database.write(*(each.update().values(caller="").filter_by(id="") for each in tables))

    def cancel(self, operation_id: str) -> None:
        """Cancel the operation. Its worker reverts it after the next write or renewal."""
        running = operations.update().filter_by(id=operation_id, ended_at=None)
        self._database.write(running.values(cancelled=True))

    def purge(self, before: float) -> int:
        """Drop ended operations, and the history of servers that are gone. Returns how many.

        A call can be repeated until its deadline, so its row stays at least that long. The history
        of a server of Nova's stays until its release, because nothing else shows a lost NIC.
        """
        now, count = self._system.now(), 0
        other = operations.alias()
        of_server = sa.exists().where(other.c.server_id == operations.c.server_id)
        later = other.c.started_at >= operations.c.started_at
        # A boot whose bind is left to the compute has only its `prepare`.
        prepared = (other.c.kind == "prepare") & ~other.c.outcome.contains(_FAILED)
        booted = of_server.where(prepared | other.c.kind.in_(["bind", "adopt", "upgrade"]))
        is_running = booted & ~of_server.where(other.c.kind == "release", later)
        old = (
            sa.select(operations.c.id)
            .order_by(operations.c.started_at)
            .limit(PURGE_BATCH)
            .where(
                operations.c.started_at < before,
                operations.c.ended_at < before,
                operations.c.deadline < now,
                (operations.c.caller != NOVA) | ~is_running,
            )
        )
        while ids := [row.id for row in self._database.read(old)]:
            count += self._database.write(operations.delete().where(operations.c.id.in_(ids)))
        self._database.write(
            servers.delete().where(
                servers.c.state == State.RELEASED.value,
                servers.c.debt_due.is_(None),
                servers.c.changed_at < min(before, now - UNREPORTED_SECONDS),
                ~sa.exists().where(operations.c.server_id == servers.c.id),
            ),
            ports.delete().where(
                ports.c.added_at < before,
                ~sa.exists().where(servers.c.id == ports.c.server_id),
                ~sa.exists().where(operations.c.server_id == ports.c.server_id),
            ),
            reports.delete().where(reports.c.expires_at < min(before, now)),
        )
        return count
