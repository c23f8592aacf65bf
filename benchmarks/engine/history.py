"""Fill a ledger quickly, with copies of the rows that one real allocation left."""

import uuid

import sqlalchemy as sa

from benchmarks.engine.rig import Rig
from orchestrator.store.schema import operations, ports, reports, servers

BATCH = 5000
FAR = 10**6  # Seconds: no report expires while it is measured.
SERVERS_PER_HOST = 10


def fill(rig: Rig, count: int) -> None:
    """Add this many committed servers, each with its port and operation, and their computes."""
    model = rig.client.allocate(rig.request()).server
    with rig.database.transaction() as connection:
        server, port, operation = (
            connection.execute(sa.select(column.table).where(column == model)).mappings().one()
            for column in (servers.c.id, ports.c.server_id, operations.c.server_id)
        )
        later = server["changed_at"] + FAR
        for start in range(0, count, BATCH):
            ids = [str(uuid.uuid4()) for _ in range(min(BATCH, count - start))]
            copies = {
                servers: [
                    {
                        **server,
                        "id": each,
                        "record": server["record"].replace(model, each),
                    }
                    for each in ids
                ],
                ports: [{**port, "server_id": each, "port_id": each} for each in ids],
                operations: [
                    {**operation, "id": each, "call_key": each, "server_id": each} for each in ids
                ],
                reports: [
                    {"caller": server["caller"], "name": each, "version": 2, "expires_at": later}
                    for each in ids[::SERVERS_PER_HOST]
                ],
            }
            for table, rows in copies.items():
                connection.execute(table.insert(), rows)
