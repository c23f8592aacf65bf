"""The computes' reports of the hand-off version that they accept. Each report expires."""

import contextlib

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
        self._database = database

    def put(self, caller: str, name: str, version: int, expires_at: float) -> None:
        values = {"version": version, "expires_at": expires_at}
        # A duplicate is the same report, arriving at another worker.
        with contextlib.suppress(Duplicate), self._database.transaction() as connection:
            if not connection.execute(
                reports.update()
                .values(values)
                .where(reports.c.caller == caller, reports.c.name == name)
            ).rowcount:
                connection.execute(reports.insert().values(caller=caller, name=name, **values))

    def current(self, caller: str, now: float, *, below: int = 2**31 - 1) -> dict[str, int]:
        with self._database.transaction() as connection:
            rows = connection.execute(_BELOW, {"caller": caller, "below": below, "now": now})
            return {row.name: row.version for row in rows}
