"""What the members of the fleet last said of themselves: one JSON document for each."""

import contextlib
from typing import Generic, TypeVar

import msgspec
import sqlalchemy as sa

from flows.runtime.gateways import System
from orchestrator.store.schema import members

T = TypeVar("T")

_MYSQL_CLOCK = "SELECT UNIX_TIMESTAMP() + MICROSECOND(NOW(6)) / 1e6"
_CLOCKS = {
    "mysql": _MYSQL_CLOCK,
    "mariadb": _MYSQL_CLOCK,
    "postgresql": "SELECT extract(epoch FROM clock_timestamp())",
}


def ledger_time(connection: sa.Connection, system: System) -> float:
    """The time by the database's clock, which is the same for every worker."""
    query = _CLOCKS.get(connection.dialect.name)
    return float(connection.exec_driver_sql(query).scalar_one()) if query else system.now()


class Members(Generic[T]):
    """The members of one kind, by name."""

    def __init__(self, kind: str, facts: type[T]) -> None:
        self._kind, self._facts = kind, facts

    def all(self, connection: sa.Connection) -> dict[str, T]:
        found = {}
        for row in connection.execute(sa.select(members).where(members.c.kind == self._kind)):
            with contextlib.suppress(msgspec.DecodeError):  # The next report replaces the row.
                found[row.name] = msgspec.json.decode(row.facts, type=self._facts)
        return found

    def put(self, connection: sa.Connection, name: str, facts: T) -> None:
        """The row stays locked until the transaction ends."""
        text = msgspec.json.encode(facts).decode()
        if not connection.execute(
            members.update().values(facts=text).where(self._named(name))
        ).rowcount:
            connection.execute(members.insert().values(kind=self._kind, name=name, facts=text))

    def remove(self, connection: sa.Connection, name: str) -> None:
        connection.execute(members.delete().where(self._named(name)))

    def _named(self, name: str) -> sa.ColumnElement[bool]:
        return (members.c.kind == self._kind) & (members.c.name == name)
