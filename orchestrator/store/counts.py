"""The counts of fallbacks to stock Nova, and of the findings of the last published audit."""

from collections import Counter
from collections.abc import Mapping

from orchestrator.store.database import Database
from orchestrator.store.schema import counts

RECENT_SECONDS = 3600

_TOTAL, _MINUTE, _AUDIT = "fallbacks", "recent_fallbacks", "audit"


def add_fallbacks(database: Database, reason: str, amount: int, now: float) -> None:
    row, more = {"name": reason, "amount": amount}, counts.c.amount + amount
    database.write(
        database.upsert(counts, row | {"subject": _TOTAL, "at": 0}, amount=more),
        database.upsert(counts, row | {"subject": _MINUTE, "at": int(now) // 60 * 60}, amount=more),
        counts.delete().where(counts.c.subject == _MINUTE, counts.c.at < int(now) - RECENT_SECONDS),
    )


def fallbacks(database: Database, hour_before: float | None = None) -> Counter[str]:
    """The count of each reason: of all time, or of the hour before that time."""
    query = counts.select().filter_by(subject=_TOTAL if hour_before is None else _MINUTE)
    sums = Counter[str]()
    for row in database.read(query.where(counts.c.at >= int(hour_before or 0) - RECENT_SECONDS)):
        sums[row.name] += row.amount
    return sums


def put_findings(database: Database, kinds: Mapping[str, int], now: float) -> None:
    rows = (
        {"subject": _AUDIT, "name": name, "at": int(now), "amount": amount}
        for name, amount in sorted(kinds.items())
    )
    database.write(
        counts.delete().filter_by(subject=_AUDIT), *(database.upsert(counts, row) for row in rows)
    )


def findings(database: Database) -> tuple[dict[str, int], int | None]:
    """The count of each kind, and the time of the audit. The time is None if there was none."""
    rows = database.read(counts.select().filter_by(subject=_AUDIT))
    return {row.name: row.amount for row in rows}, max((row.at for row in rows), default=None)
