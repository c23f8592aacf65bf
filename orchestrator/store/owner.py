"""The cloud that the ledger belongs to."""

import contextlib

import sqlalchemy as sa

from flows.model.clouds import CloudName
from orchestrator.store.database import Database, Duplicate
from orchestrator.store.schema import cloud, ports, servers


class Owner:
    def __init__(self, database: Database) -> None:
        self._database = database

    def name(self) -> CloudName | None:
        """None while the ledger has had no server, because a first command can name a wrong URL."""
        with self._database.transaction() as connection:
            row = connection.execute(sa.select(cloud)).first()
            used = (
                connection.execute(sa.select(1).select_from(t).limit(1)) for t in (servers, ports)
            )
            in_force = row and any(each.first() for each in used)
        return CloudName(url=row.url, region=row.region) if row and in_force else None

    def set(self, name: CloudName) -> None:
        with contextlib.suppress(Duplicate), self._database.transaction() as connection:
            if not connection.execute(cloud.update().values(vars(name))).rowcount:
                connection.execute(cloud.insert().values(id=1, **vars(name)))

    def forget(self) -> None:
        with self._database.transaction() as connection:
            connection.execute(cloud.delete())
