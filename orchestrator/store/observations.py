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
        with contextlib.suppress(Duplicate):
            self._database.write(observations.insert().values(row))

    def of(self, server: str, kind: type[T]) -> list[T]:
        """Oldest first."""
        query = observations.select().filter_by(server_id=server)
        return self._load(query.order_by(observations.c.at), kind)

    def page(self, since: float, after: str, kind: type[T]) -> list[T]:
        """The rows of the next servers, in the order of their ids."""
        server = observations.c.server_id
        later = observations.c.at >= since, server > after
        next_servers = sa.select(server).where(*later).distinct().order_by(server).limit(PAGE)
        last = max((each for (each,) in self._database.read(next_servers)), default=after)
        query = observations.select().where(*later, server <= last)
        return self._load(query.order_by(server), kind)

    def purge(self, before: float) -> None:
        self._database.write(observations.delete().where(observations.c.at < before))

    def _load(self, query: sa.Executable, kind: type[T]) -> list[T]:
        return [
            documents.load(row.facts, kind, f"observation of server {row.server_id}")
            for row in self._database.read(query)
        ]
