"""The counts of fallbacks to stock Nova, and of the findings of the last published audit."""

from collections import Counter
from collections.abc import Mapping

import sqlalchemy as sa

from orchestrator.store.schema import counts

RECENT_SECONDS = 3600

_TOTAL, _MINUTE, _AUDIT = "fallbacks", "recent_fallbacks", "audit"


def add_fallbacks(connection: sa.Connection, reasons: Mapping[str, int], now: float) -> None:
    if not reasons:
        return
    for subject, at in (_TOTAL, 0), (_MINUTE, int(now) // 60 * 60):
        for name, amount in sorted(reasons.items()):
            key = {"subject": subject, "name": name, "at": at}
            add = counts.update().values(amount=counts.c.amount + amount).filter_by(**key)
            if not connection.execute(add).rowcount:
                connection.execute(counts.insert().values(amount=amount, **key))
    old = counts.c.at < int(now) - RECENT_SECONDS
    connection.execute(counts.delete().where(counts.c.subject == _MINUTE, old))


def all_fallbacks(connection: sa.Connection) -> Counter[str]:
    return _sums(connection, _TOTAL, 0)


def recent_fallbacks(connection: sa.Connection, now: float) -> Counter[str]:
    return _sums(connection, _MINUTE, int(now) - RECENT_SECONDS)


def put_findings(connection: sa.Connection, kinds: Mapping[str, int], now: float) -> None:
    connection.execute(counts.delete().where(counts.c.subject == _AUDIT))
    for name, amount in sorted(kinds.items()):
        row = {"subject": _AUDIT, "name": name, "at": int(now), "amount": amount}
        connection.execute(counts.insert().values(row))


def findings(connection: sa.Connection) -> tuple[dict[str, int], int | None]:
    """The count of each kind, and the time of the audit. The time is None if there was none."""
    rows = connection.execute(sa.select(counts).where(counts.c.subject == _AUDIT)).all()
    return {row.name: row.amount for row in rows}, max((row.at for row in rows), default=None)


def _sums(connection: sa.Connection, subject: str, since: int) -> Counter[str]:
    sums = Counter[str]()
    query = sa.select(counts).where(counts.c.subject == subject, counts.c.at >= since)
    for row in connection.execute(query):
        sums[row.name] += row.amount
    return sums
