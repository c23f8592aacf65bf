"""Keep only the history of Nova's servers, and drop what served Nova alone.

Every worker must be stopped. MariaDB commits at each change of a table, so a migration that was
interrupted can be run again. The documents are read as plain JSON, in the format of 0003.
"""

import json
import time
import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

NOVA = "nova"
BATCH = 500
DROPPED = {"servers": ("review_at", "launched", "taken_until"), "operations": ("awaited_until",)}

Json = dict[str, Any]


def upgrade() -> None:
    connection, now = op.get_bind(), time.time()
    tables = sa.MetaData()
    names = "servers", "operations", "reservations", "reports", "members"
    servers, operations, reservations, reports, members = (
        sa.Table(name, tables, autoload_with=connection) for name in names
    )
    stopped = _failure("CANCELLED", "The operation was ended by an upgrade of the ledger.")
    connection.execute(
        operations.update()
        .where(operations.c.caller == NOVA, operations.c.ended_at.is_(None))
        .values(ended_at=now, running_on=None, lease_until=None, outcome=_dump(stopped))
    )
    novas = servers.c.caller == NOVA
    of_nova = reservations.c.server_id.in_(sa.select(servers.c.id).where(novas))
    connection.execute(reservations.delete().where(of_nova))
    connection.execute(reports.delete().where(reports.c.caller == NOVA))
    connection.execute(members.delete())

    last_start = sa.select(sa.func.max(operations.c.started_at))
    last_start = last_start.where(operations.c.server_id == servers.c.id)
    page = sa.select(servers, last_start.scalar_subquery().label("last_start")).where(novas)
    page, after = page.order_by(servers.c.id).limit(BATCH), ""
    while rows := connection.execute(page.where(servers.c.id > after)).all():
        after, ended = rows[-1].id, []
        if history := [_last_operation(row) for row in rows if row.state != "released"]:
            connection.execute(operations.insert(), history)
        for row in rows:
            if owing := _only_deletions(row.record):
                connection.execute(servers.update().where(servers.c.id == row.id).values(owing))
            else:
                ended.append(row.id)
        connection.execute(servers.delete().where(servers.c.id.in_(ended)))

    if any(index.name == "servers_review" for index in servers.indexes):
        op.drop_index("servers_review", "servers")
    for table in servers, operations:
        with op.batch_alter_table(table.name) as batch:
            for column in DROPPED[table.name]:
                if column in table.c:
                    batch.drop_column(column)


def _dump(outcome: Json) -> str:
    """The search for failed operations expects no spaces."""
    return json.dumps(outcome, separators=(",", ":"))


def _failure(code: str, message: str) -> Json:
    return {"hand_off": None, "error": {"code": code, "message": message, "detail": ""}}


def _last_operation(row: Any) -> Json:
    """A row of history that says what the record said."""
    at, key = float(max(row.changed_at, row.last_start or 0)) + 0.001, str(uuid.uuid4())
    arguments: Json = {}
    try:
        outcome, steps = _describe(json.loads(row.record), at)
    except (ValueError, LookupError, TypeError, AttributeError):
        outcome = _failure("MISCONFIGURED", "The record was damaged. The arguments have its text.")
        steps, arguments = [], {"record": row.record}
    return {
        "id": key,
        "call_key": key,
        "server_id": row.id,
        "kind": "upgrade",
        "caller": NOVA,
        "request_id": f"req-{key}",
        "graph_version": 1,
        "arguments": json.dumps(arguments),
        "worker": "portctl db sync",
        "fence": 1,
        "deadline": at,
        "cancelled": False,
        "started_at": at,
        "ended_at": at,
        "steps": json.dumps(steps),
        "outcome": _dump(outcome),
    }


def _describe(record: Json, at: float) -> tuple[Json, list[Json]]:
    entries = [each for each in record.get("ports", ()) if each.get("seen")]
    copied = "request", "caller", "state", "stage", "stage_reason", "placed", "undecided"
    hand_off = {"state": "prepared", "stage": "bind"} | _only(record, *copied)
    hand_off["ports"] = [
        {"port": each["seen"], **_only(each, "owned", "tag", "floating_ips", "guessed")}
        for each in entries
    ]
    steps = [
        {
            "at": at,
            "name": "record",
            "host": (record.get("placed") or {}).get("host"),
            "port": each["seen"]["id"],
            "network": each["network_id"],
            "addresses": [ip["ip_address"] for ip in each["seen"].get("fixed_ips", ())],
        }
        for each in entries
    ]
    return {"hand_off": hand_off, "error": None}, steps


def _only(document: Json, *names: str) -> Json:
    return {name: document[name] for name in names if name in document}


def _only_deletions(text: str) -> Json | None:
    """The row of a released record that owes only the deletion of ports. None if it owes none."""
    try:
        record = json.loads(text)
        debts = [each for each in record.get("debts", ()) if _is_safe_deletion(each, record)]
        if not debts:
            return None
        released = _only(record, "request", "caller", "stage", "epoch") | {"state": "released"}
        return {
            "state": "released",
            "record": json.dumps(released | {"debts": debts}),
            "debt_due": min(each["due"] for each in debts),
            "owed": len(debts),
            "hold_until": None,
            "undecided_at": None,
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _is_safe_deletion(debt: Json, record: Json) -> bool:
    """Whether the debt deletes a port of ours that the server no longer has."""
    port = debt.get("port")
    if not (port and port["owned"]) or debt.get("paid") or debt.get("undecided"):
        return False
    return not any(
        (each["network_id"], each["mac_address"]) == (port["network_id"], port["mac_address"])
        for each in record.get("ports", ())
    )
