"""What observe mode has recorded. A row is written once, so a repeated call changes nothing."""

import contextlib
from typing import TypeVar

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

    def get(self, server: str, name: str, kind: type[T]) -> T | None:
        query = sa.select(observations.c.facts).filter_by(server_id=server, name=str(name))
        with self._database.transaction() as connection:
            text = connection.scalar(query)
        return documents.load(text, kind, f"observation of server {server}") if text else None

    def page(self, since: float, after: str, kind: type[T]) -> list[T]:
        """The rows of the next servers, in the order of their ids."""
        server = observations.c.server_id
        later = observations.c.at >= since, server > after
        with self._database.transaction() as connection:
            next_servers = sa.select(server).where(*later).distinct().order_by(server).limit(PAGE)
            last = max(connection.scalars(next_servers), default=after)
            query = sa.select(observations).where(*later, server <= last).order_by(server)
            rows = connection.execute(query).all()
        return [
            documents.load(row.facts, kind, f"observation of server {row.server_id}")
            for row in rows
        ]

    def purge(self, before: float) -> None:
        with self._database.transaction() as connection:
            connection.execute(observations.delete().where(observations.c.at < before))
