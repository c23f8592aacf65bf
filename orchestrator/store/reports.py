"""The computes' reports of the hand-off version that they accept. Each report expires."""

import contextlib
from collections.abc import Sequence

import sqlalchemy as sa

from orchestrator.store.database import Database, Duplicate
from orchestrator.store.schema import reports

_BELOW = sa.select(reports.c.name, reports.c.version).where(
    reports.c.caller == sa.bindparam("caller"),
    reports.c.version < sa.bindparam("below"),
    reports.c.expires_at > sa.bindparam("now"),
)


def put(connection: sa.Connection, caller: str, name: str, version: int, expires_at: float) -> None:
    values = {"version": version, "expires_at": expires_at}
    if not connection.execute(
        reports.update().values(values).where(reports.c.caller == caller, reports.c.name == name)
    ).rowcount:
        connection.execute(reports.insert().values(caller=caller, name=name, **values))


def withdraw(connection: sa.Connection, caller: str, name: str) -> None:
    connection.execute(reports.delete().where(reports.c.caller == caller, reports.c.name == name))


def expiries(connection: sa.Connection, caller: str, names: Sequence[str]) -> dict[str, float]:
    """When each of these reports expires, or has expired."""
    query = sa.select(reports).where(reports.c.caller == caller, reports.c.name.in_(names))
    return {row.name: row.expires_at for row in connection.execute(query)}


class Reports:
    def __init__(self, database: Database) -> None:
        self.database = database

    def put(self, caller: str, name: str, version: int, expires_at: float) -> None:
        # A duplicate is the same report, arriving at another worker.
        with contextlib.suppress(Duplicate), self.database.transaction() as connection:
            put(connection, caller, name, version, expires_at)

    def withdraw(self, caller: str, name: str) -> None:
        with self.database.transaction() as connection:
            withdraw(connection, caller, name)

    def extend(self, caller: str, names: Sequence[str], expires_at: float) -> None:
        """A report that has expired counts again. One that was withdrawn does not."""
        with self.database.transaction() as connection:
            connection.execute(
                reports.update()
                .values(expires_at=expires_at)
                .where(
                    reports.c.caller == caller,
                    reports.c.name.in_(names),
                    reports.c.expires_at < expires_at,
                )
            )

    def count(self, caller: str) -> int:
        """Expired reports count too, because their computes may be about to report again."""
        query = sa.select(sa.func.count()).where(reports.c.caller == caller)
        with self.database.transaction() as connection:
            return connection.execute(query).scalar_one()

    def current(self, caller: str, now: float, *, below: int = 2**31 - 1) -> dict[str, int]:
        with self.database.transaction() as connection:
            rows = connection.execute(_BELOW, {"caller": caller, "below": below, "now": now})
            return {row.name: row.version for row in rows}
