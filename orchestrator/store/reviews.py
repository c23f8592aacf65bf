"""Which servers a caller should compare with its own records, and which process does so."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from flows.model import hand_off
from flows.model.errors import PortError
from orchestrator.store.database import Database, Row
from orchestrator.store.ledger import BATCH, FIRST_REVIEW, LAST_REVIEW, parse
from orchestrator.store.rows import Review
from orchestrator.store.schema import servers

TAKEN_SECONDS = 20.0

_READ = sa.select(
    servers.c.id, servers.c.record, servers.c.hold_until, servers.c.changed_at, servers.c.launched
)
_REVIEWED = servers.c.review_at.is_not(None)


class Reviews:
    def __init__(self, database: Database) -> None:
        self._database = database

    def mark_launched(self, caller: str, server_ids: Sequence[str]) -> None:
        with self._database.transaction() as connection:
            connection.execute(
                servers.update()
                .values(launched=True)
                .where(servers.c.id.in_(server_ids), servers.c.caller == caller)
            )

    def due(self, caller: str, now: float, also: Sequence[str]) -> list[Row]:
        """The servers that are due and those that are named, whoever else has been given them."""
        with self._database.transaction() as connection:
            rows = _due(connection, _READ.where(servers.c.caller == caller), now, also)
            _finish(connection, caller, now, [row.id for row in rows])
        return rows

    def take(
        self, caller: str, now: float, also: Sequence[str], finished: Sequence[str]
    ) -> list[Row]:
        """As `due`, but no other process gets these servers until they are `finished`.

        They stay due, so another process takes them after `TAKEN_SECONDS` if this one dies.
        """
        free = servers.c.taken_until.is_(None) | (servers.c.taken_until <= now)
        until = now + TAKEN_SECONDS
        with self._database.transaction() as connection:
            _finish(connection, caller, now, finished)
            wanted = _due(connection, _READ.where(servers.c.caller == caller, free), now, also)
            if not wanted:
                return []
            chosen = servers.c.id.in_([row.id for row in wanted])
            connection.execute(
                servers.update()
                .where(chosen, free, _REVIEWED)
                .values(taken_until=until, review_at=now)
            )
            # Another worker may have taken some of them since they were read.
            mine = sa.select(servers.c.id).where(chosen, servers.c.taken_until == until)
            taken = set(connection.execute(mine).scalars())
        return [row for row in wanted if row.id in taken]

    def describe(
        self, caller: str, rows: Sequence[Row], now: float, epoch: int, lapsed_before: float
    ) -> list[Review]:
        """A damaged record is left for its next review. Any operation on it reports the damage."""
        found, damaged = [], []
        for row in rows:
            try:
                record = parse(row)
            except PortError:
                damaged.append(row.id)
                continue
            found.append(
                Review(
                    hand_off=hand_off.describe(record, {}),
                    idle_seconds=now - row.changed_at,
                    lapsed=row.hold_until is not None and row.hold_until < lapsed_before,
                    move_seconds=now - record.move.opened_at if record.move else 0.0,
                    outdated=record.epoch != epoch,
                    launched=bool(row.launched),
                    guessed=any(entry.guessed for entry in record.ports),
                )
            )
        if damaged:
            with self._database.transaction() as connection:
                _finish(connection, caller, now, damaged)
        return found


def _due(
    connection: sa.Connection, query: "sa.Select[Any]", now: float, also: Sequence[str]
) -> list[Row]:
    oldest = query.where(servers.c.review_at <= now).order_by(servers.c.review_at).limit(BATCH)
    rows = list(connection.execute(oldest))
    if also:
        rows += connection.execute(query.where(servers.c.id.in_(also), _REVIEWED))
    return list({row.id: row for row in rows}.values())


def _finish(connection: sa.Connection, caller: str, now: float, server_ids: Sequence[str]) -> None:
    """Each server is due again after a quarter of its idle time, unless it changed meanwhile."""
    if not server_ids:
        return
    quarter = (now - servers.c.changed_at) / 4
    pause = sa.case(
        (quarter < FIRST_REVIEW, FIRST_REVIEW), (quarter > LAST_REVIEW, LAST_REVIEW), else_=quarter
    )
    changed = servers.c.review_at + TAKEN_SECONDS > servers.c.taken_until
    connection.execute(
        servers.update()
        .where(servers.c.id.in_(server_ids), servers.c.caller == caller)
        .ordered_values(  # MariaDB reads the new value of a column that it has already set.
            ("review_at", sa.case((changed, servers.c.review_at), (_REVIEWED, now + pause))),
            ("taken_until", None),
        )
    )
