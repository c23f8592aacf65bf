"""What a request or a pass of recovery costs does not grow with the ledger."""

import math
import re
import uuid

import sqlalchemy as sa

from flows.model import MoveRequest
from orchestrator.store import schema
from tests.fleet.rig import ended, tell
from tests.lifecycle.rig import VCPU, die
from tests.store.helpers import rows

FILLER = 3000

SMALL = re.compile(r"(FROM|UPDATE) (service|cloud)\b")  # Each has one row.
GROWING = set(schema.METADATA.sorted_tables) - {
    schema.service,
    schema.cloud,
    schema.members,  # No request reads these three.
    schema.counts,
    schema.observations,
}


def fill(rig):
    """With copies of a running server's rows, since planners rightly scan small tables."""
    net = rig.plain()
    rig.boot(net)
    rig.client.report("a1")
    templates = {table: rows(rig.database, table) for table in GROWING}
    for table, found in templates.items():
        template = found[0]._asdict() if found else {"port_id": "", "server_id": ""}
        unique = template.keys() & {"id", "call_key", "server_id", "port_id", "name"}
        fixed = {"caller": "others"} if "caller" in template else {}
        fixed |= dict.fromkeys(template.keys() & {"arguments", "steps", "outcome"}, "{}")
        copies = [
            template | fixed | {name: str(uuid.uuid4()) for name in unique} for _ in range(FILLER)
        ]
        for start in range(
            0, FILLER, 1000
        ):  # The database ends a transaction that is idle for long.
            with rig.database.transaction() as connection:
                connection.execute(table.insert(), copies[start : start + 1000])
        with rig.database.transaction() as connection:
            word = "TABLE " if connection.dialect.name == "mysql" else ""
            connection.exec_driver_sql(f"ANALYZE {word}{table.name}")


def work(rig):
    net, client = rig.plain(), rig.client
    server = rig.boot(net, rig.port(net), resources=VCPU)
    client.reschedule(server.server, key="k")
    client.reschedule(server.server, key="k")
    client.move(server.server, MoveRequest())
    client.show(server.server)
    client.dry_run(rig.request(rig.port(net)))
    client.renew([client.prepare(rig.request(net)).server])
    client.report("a2")
    client.gate()
    client.port_uses([server.ports[0].port.id])
    client.cancel_operation(client.list_operations(server.server)[0].id)
    client.list_operations(running=True)
    client.ping()
    client.cleanup_status()
    rig.world.refuse("delete_port", times=math.inf)
    client.release(server.server)
    rig.world.after("create_port", die)
    crashed = rig.request(net)
    rig.crash(client.allocate, crashed)
    tell(rig.client, "history", operation=ended())
    rig.client.allocate(crashed)
    rig.wait(31)


def scans(connection, statement, parameters):
    """Walking an index is no scan if a LIMIT ends it, which a filter may keep it from doing."""
    dialect = connection.dialect.name
    explain = "EXPLAIN QUERY PLAN" if dialect == "sqlite" else "EXPLAIN"
    plan = connection.exec_driver_sql(f"{explain} {statement}", parameters).all()
    limited = "LIMIT" in statement and "WHERE" not in statement
    if dialect == "sqlite":
        return [
            r for r in plan if r.detail.startswith("SCAN") and not (limited and "INDEX" in r.detail)
        ]
    if dialect == "postgresql":
        return [row for row in plan if "Seq Scan" in row[0]]
    return [row for row in plan if row.type == "ALL" or (row.type == "index" and not limited)]


def test_no_query_of_a_request_or_of_recovery_scans_a_table(rig):
    fill(rig)
    statements = {}

    def record(_connection, _cursor, statement, parameters, _context, many):
        if re.match("SELECT|UPDATE|DELETE", statement) and not SMALL.search(statement):
            statements[statement] = parameters[0] if many else parameters

    sa.event.listen(rig.database.engine, "before_cursor_execute", record)
    work(rig)
    sa.event.remove(rig.database.engine, "before_cursor_execute", record)
    assert len(statements) > 20
    with rig.database.transaction() as connection:
        found = {each: scans(connection, each, values) for each, values in statements.items()}
        assert scans(connection, "SELECT id FROM servers WHERE owed = 0", ())
    assert {each: plan for each, plan in found.items() if plan} == {}
