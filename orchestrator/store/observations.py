"""What observe mode has recorded. A row is written once, so a repeated call changes nothing."""

import contextlib
from typing import Any, TypeVar

import sqlalchemy as sa

from orchestrator.store import documents
from orchestrator.store.database import Database, Duplicate
from orchestrator.store.schema import observations

T = TypeVar("T")

PAGE = 500  # Servers.


class Observations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, server: str, name: str, at: float, facts: object) -> None:
        row = {"server_id": server, "name": name, "at": at, "facts": documents.dump(facts)}
        with contextlib.suppress(Duplicate), self._database.transaction() as connection:
            connection.execute(observations.insert().values(row))

    def of(self, server: str, kind: type[T]) -> list[T]:
        """Oldest first."""
        query = sa.select(observations).filter_by(server_id=server).order_by(observations.c.at)
        with self._database.transaction() as connection:
            return [_load(row, kind) for row in connection.execute(query)]

    def page(self, since: float, after: str, kind: type[T]) -> list[T]:
        """The rows of the next servers, in the order of their ids."""
        server = observations.c.server_id
        later = observations.c.at >= since, server > after
        with self._database.transaction() as connection:
            next_servers = sa.select(server).where(*later).distinct().order_by(server).limit(PAGE)
            last = max(connection.scalars(next_servers), default=after)
            query = sa.select(observations).where(*later, server <= last).order_by(server)
            return [_load(row, kind) for row in connection.execute(query)]

    def purge(self, before: float) -> None:
        with self._database.transaction() as connection:
            connection.execute(observations.delete().where(observations.c.at < before))


def _load(row: sa.Row[Any], kind: type[T]) -> T:
    return documents.load(row.facts, kind, f"observation of server {row.server_id}")
