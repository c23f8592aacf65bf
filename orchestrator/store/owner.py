"""The cloud that the ledger belongs to."""

import sqlalchemy as sa

from flows.model.clouds import CloudName
from orchestrator.store.database import Database
from orchestrator.store.schema import cloud, ports, servers


class Owner:
    def __init__(self, database: Database) -> None:
        self._database = database

    def name(self) -> CloudName | None:
        """None while the ledger has had no server, because a first command can name a wrong URL."""
        used = sa.exists().select_from(servers) | sa.exists().select_from(ports)
        rows = self._database.read(cloud.select().where(used, cloud.c.url != ""))
        return CloudName(url=rows[0].url, region=rows[0].region) if rows else None

    def set(self, name: CloudName) -> None:
        self._database.write(self._database.upsert(cloud, {"id": 1, **vars(name)}))

    def forget(self) -> None:
        self.set(CloudName(url=""))

    def is_forgotten(self) -> bool:
        return bool(self._database.read(cloud.select().filter_by(url="")))
