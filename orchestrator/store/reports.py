"""The computes' reports of the hand-off version that they accept. Each report expires."""

from collections.abc import Sequence

import sqlalchemy as sa

from orchestrator.store.database import Database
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
        row = {"caller": caller, "name": name, "version": version, "expires_at": expires_at}
        self.database.write(self.database.upsert(reports, row))

    def withdraw(self, caller: str, name: str) -> None:
        self.database.write(reports.delete().filter_by(caller=caller, name=name))

    def extend(self, caller: str, names: Sequence[str], expires_at: float) -> None:
        """A report that has expired counts again. One that was withdrawn does not."""
        named = reports.update().filter_by(caller=caller).where(reports.c.name.in_(names))
        sooner = named.where(reports.c.expires_at < expires_at)
        self.database.write(sooner.values(expires_at=expires_at))

    def count(self, caller: str) -> int:
        """Expired reports count too, because their computes may be about to report again."""
        query = sa.select(sa.func.count()).where(reports.c.caller == caller)
        return int(self.database.read(query)[0][0])

    def current(self, caller: str, now: float, *, below: int) -> dict[str, int]:
        rows = self.database.read(_BELOW, caller=caller, below=below, now=now)
        return {row.name: row.version for row in rows}
