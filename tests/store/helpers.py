import uuid

import sqlalchemy as sa

from flows.runtime.engine import GRAPH_VERSION
from orchestrator.store.rows import Operation


def begin(rig, server="web", key=None):
    return rig.worker.runner.journal.begin(
        Operation(
            id=str(uuid.uuid4()),
            key=key or str(uuid.uuid4()),
            server=server,
            kind="commit",
            caller=rig.client.caller,
            request_id="req-1",
            graph_version=GRAPH_VERSION,
            arguments="{}",
            worker="first",
            deadline=rig.clock.now() + 60,
            started_at=rig.clock.now(),
        )
    )


def rows(database, table):
    with database.transaction() as connection:
        return connection.execute(sa.select(table)).all()


def update(database, table, **values):
    with database.transaction() as connection:
        connection.execute(table.update().values(**values))
