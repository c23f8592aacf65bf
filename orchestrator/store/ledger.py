"""The servers' records. Only an operation's lease may change one: see `lease.py`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from flows.model import Request, State
from flows.model.errors import PortError
from flows.model.record import Record
from orchestrator.store import documents
from orchestrator.store.database import Database, Row
from orchestrator.store.rows import PortUse
from orchestrator.store.schema import is_set, ports, reservations, servers

BATCH = 500

_SERVER = sa.bindparam("server", type_=sa.String)
_HOLD = sa.bindparam("hold", type_=sa.Double)
_READ = sa.select(servers.c.id, servers.c.record, servers.c.hold_until)
_READ_ONE = _READ.where(servers.c.id == _SERVER)
_HAS_DEBTS = is_set(servers.c.debt_due)
_INSERT = servers.insert()
_UPDATE = (
    servers.update()
    .where(servers.c.id == _SERVER)
    .values(
        # The caller may have renewed the hold since this record was read.
        hold_until=sa.case((servers.c.hold_until > _HOLD, servers.c.hold_until), else_=_HOLD)
    )
)
_DELETE = servers.delete().where(servers.c.id == _SERVER)
_UNRESERVE = reservations.delete().where(reservations.c.server_id == _SERVER)
_PORTS_OF = sa.select(ports.c.port_id).where(ports.c.server_id == _SERVER)
_ADD_PORTS = ports.insert()
_USES = ports.select().where(ports.c.port_id.in_(sa.bindparam("ids"))).order_by(ports.c.added_at)


def read_row(connection: sa.Connection, server: str) -> "Row | None":
    return connection.execute(_READ_ONE, {"server": server}).first()


def parse(row: Row) -> Record:
    record = documents.load(row.record, Record, f"record of server {row.id}")
    return replace(record, hold_until=row.hold_until)


def _parse_or_mark(row: Row) -> Record:
    """For a damaged record, return what the other columns say, with the damage as `undecided`."""
    try:
        return parse(row)
    except PortError as error:
        return Record(
            request=Request(server=row.id, project_id=""),
            caller=row.caller,
            state=next((each for each in State if each == row.state), State.COMMITTED),
            undecided=error.message,
            failure=error.fault,
        )


def _ports_in(record: Record | None) -> dict[str, bool]:
    """Map each port's id to whether we created it. A port that we only follow has no `added_by`."""
    entries = (*record.ports, *(debt.port for debt in record.debts if debt.port)) if record else ()
    return {entry.seen.id: entry.owned and bool(entry.added_by) for entry in entries if entry.seen}


def write(
    connection: sa.Connection, old: Record | None, new: Record, now: float, *, final: bool
) -> None:
    """Replace `old`. This is safe to repeat."""
    key = {"server": new.server}
    if final and new.spent:
        connection.execute(_DELETE, key)
    else:
        values: dict[str, Any] = {
            "caller": new.caller,
            "state": new.state.value,
            "record": documents.dump(new),
            "debt_due": min((debt.due for debt in new.debts), default=None),
            "changed_at": now,
            "owed": sum(not debt.paid for debt in new.debts),
        }
        if not (old and old.undecided and new.undecided):
            values["undecided_at"] = now if new.undecided else None
        if not connection.execute(_UPDATE, {**key, "hold": new.hold_until, **values}).rowcount:
            connection.execute(_INSERT, {"id": new.server, "hold_until": new.hold_until, **values})
    if (reserved := new.reserved_ports) != (old.reserved_ports if old else set()):
        connection.execute(_UNRESERVE, key)
        if reserved:
            connection.execute(
                reservations.insert(),
                [{"port_id": port_id, "server_id": new.server} for port_id in sorted(reserved)],
            )
    if (has := _ports_in(new)).keys() - _ports_in(old).keys():
        add_ports(connection, new.server, has, now)


def add_ports(
    connection: sa.Connection, server: str, made_by_us: Mapping[str, bool], now: float
) -> None:
    """Note that the server has had these ports. A port that is listed already stays as it is."""
    listed = set(connection.execute(_PORTS_OF, {"server": server}).scalars())
    if added := [
        {"server_id": server, "port_id": port_id, "made_by_us": made, "added_at": now}
        for port_id, made in made_by_us.items()
        if port_id not in listed
    ]:
        connection.execute(_ADD_PORTS, added)


class Ledger:
    """Reads the records, and makes the writes that need no lease."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, server: str) -> Record | None:
        return next(map(parse, self._database.read(_READ_ONE, server=server)), None)

    def page(self, after: str = "", limit: int = BATCH) -> list[Record]:
        """Live servers, and released ones that owe something or are undecided, in order of id."""
        query = _READ.add_columns(servers.c.caller, servers.c.state).where(
            servers.c.id > after,
            sa.or_(
                servers.c.state != State.RELEASED.value,
                servers.c.owed > 0,
                servers.c.undecided_at.is_not(None),
            ),
        )
        rows = self._database.read(query.order_by(servers.c.id).limit(limit))
        return [_parse_or_mark(row) for row in rows]

    def reserved(self, port_ids: Collection[str], *, but_for: str) -> list[str]:
        of_others = reservations.select().where(reservations.c.server_id != but_for)
        rows = self._database.read(of_others.where(reservations.c.port_id.in_(port_ids)))
        return [row.port_id for row in rows]

    def uses(self, port_ids: Sequence[str]) -> list[PortUse]:
        """Which servers have had these ports, and whether we made them."""
        return [
            PortUse(port_id=row.port_id, server=row.server_id, made_by_us=row.made_by_us)
            for start in range(0, len(port_ids), BATCH)
            for row in self._database.read(_USES, ids=port_ids[start : start + BATCH])
        ]

    def renew(self, caller: str, server_ids: Sequence[str], until: float) -> None:
        named = servers.update().filter_by(caller=caller).where(servers.c.id.in_(server_ids))
        self._database.write(named.where(servers.c.hold_until < until).values(hold_until=until))

    def due(
        self, now: float, *, every_debt: bool = False, limit: int | None = BATCH
    ) -> dict[str, str]:
        """The servers with a lapsed hold or a debt that is due, and their callers."""
        columns = sa.select(servers.c.id, servers.c.caller).limit(limit)
        lapsed = (servers.c.hold_until < now) & (servers.c.state != State.RELEASED.value)
        owing = _HAS_DEBTS if every_debt else servers.c.debt_due <= now
        with self._database.transaction() as connection:
            rows = [  # Without the order, a planner may prefer a scan to the index.
                *connection.execute(columns.where(lapsed).order_by(servers.c.hold_until)),
                *connection.execute(columns.where(owing).order_by(servers.c.debt_due)),
            ]
        return {row.id: row.caller for row in rows}

    def postpone(self, server: str, until: float) -> None:
        """Delay the next attempt on a record that cannot be read."""
        times = servers.c.hold_until, servers.c.debt_due
        later = {column: sa.case((column.is_not(None), until)) for column in times}
        self._database.write(servers.update().filter_by(id=server).values(later))

    def debts(self) -> int:
        """Return the number of unpaid debts."""
        [(owed,)] = self._database.read(sa.select(sa.func.sum(servers.c.owed)).where(_HAS_DEBTS))
        return int(owed or 0)
