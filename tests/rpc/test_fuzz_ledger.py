"""A damaged row gives a clear error for its own server, and stops no other."""

import json

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from flows.model import MoveRequest
from flows.model.errors import Code
from orchestrator.store import schema
from tests.lifecycle.rig import outcome, refused
from tests.rpc.mutations import broken, seeded
from tests.store.fixtures import make, snapshot

DOCUMENTS = [
    schema.servers.c.record,
    schema.servers.c.record,
    schema.operations.c.arguments,
    schema.operations.c.steps,
    schema.operations.c.outcome,
]


def rewrite(rig, column, server, change):
    table = column.table
    key = table.c.id if table is schema.servers else table.c.server_id
    with rig.database.transaction() as connection:
        rows = connection.execute(sa.select(table.c.id, column).where(key == server)).all()
        row_id, text = rows[-1]
        connection.execute(
            table.update().where(table.c.id == row_id).values({column: change(text)})
        )


def use(rig, server, first):
    """All that an operator would try. Recovery's outcomes are in the journal."""
    client = rig.client
    calls = [
        lambda: client.show(server),
        lambda: client.reschedule(server),
        lambda: client.move(server, MoveRequest()),
        lambda: client.finish_move(server),
        lambda: client.commit(server),
        lambda: rig.wait(31),
        lambda: client.release(server),
    ]
    rig.clock.sleep(7)
    for call in (
        *calls[first:],
        *calls[:first],
        lambda: list(client.list_servers()),
    ):
        outcome(call)
    return [each.outcome.error for each in client.list_operations() if each.outcome]


def keep_only(rig, *servers):
    with rig.database.transaction() as connection:
        connection.execute(schema.servers.delete().where(schema.servers.c.id.not_in(servers)))
        connection.execute(
            schema.operations.delete().where(schema.operations.c.server_id.not_in(servers))
        )


SERVERS = [
    "running",
    "moved",
    "moving",
    "releasing",
    "attaching",
    "blocked",
    "owing",
    "held",
    "creating",
    "binding",
]


@pytest.mark.slow
@seeded(200)
@given(st.sampled_from(SERVERS), st.sampled_from(DOCUMENTS), st.integers(0, 6), st.data())
def test_a_damaged_document_never_ends_in_a_defect(server, column, first, data):
    def damage(text):
        document = json.loads(text or "[]") or [None]
        text = json.dumps(broken(data, document))
        return text[: data.draw(st.sampled_from([None] * 9 + [0, len(text) // 2]))]

    rig = snapshot.load(make.NAME)
    keep_only(rig, server)
    rewrite(rig, column, server, damage)
    errors = use(rig, server, first)
    assert "INTERNAL" not in [each.code for each in errors if each]
    assert "INTERNAL" not in [each["code"] for each in rig.faults]
    assert rig.client.list_operations(running=True) == []


def test_a_damaged_record_is_named_and_the_others_carry_on():
    rig = snapshot.load(make.NAME)
    rewrite(rig, schema.servers.c.record, "held", lambda text: text[:50])
    assert rig.wait(31).taken_over == 5
    assert rig.wait(1).settled == 0
    with refused(Code.MISCONFIGURED, "held", "damaged"):
        rig.client.release("held")
    assert "running" in [each.server for each in rig.client.list_servers()]
    assert rig.client.release("running").debts == ()
