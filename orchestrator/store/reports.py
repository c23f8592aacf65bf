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


class Reports:
    def __init__(self, database: Database) -> None:
        self.database = database

    def put(self, caller: str, name: str, version: int, expires_at: float) -> None:
        values = {"version": version, "expires_at": expires_at}
        update = reports.update().values(values).filter_by(caller=caller, name=name)
        # A duplicate is the same report, arriving at another worker.
        with contextlib.suppress(Duplicate), self.database.transaction() as connection:
            if not connection.execute(update).rowcount:
                connection.execute(reports.insert().values(caller=caller, name=name, **values))

    def withdraw(self, caller: str, name: str) -> None:
        with self.database.transaction() as connection:
            connection.execute(reports.delete().filter_by(caller=caller, name=name))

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
