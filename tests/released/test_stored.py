"""What the release stored opens whole, and what is stored now has the release's names.

In `frozen/documents.json`, `full` has no field at its default, `bare` has only the fields that
need a value or hold an object, and `defaults` is what the release read from `bare`.
"""

import dataclasses
import json
import math
import sys

import msgspec
import pytest
import sqlalchemy as sa

from orchestrator.api import Code, MoveKind, MoveRequest, Nic, Sighting
from orchestrator.store import schema
from tests.doubles import Sub, World
from tests.lifecycle.rig import VCPU, Rig, binds_on, die, outcome
from tests.released import frozen, lost

DOCUMENTS = frozen("documents")
SET_BY_COMMIT = ("state", "hold_until", "written_by")


@pytest.fixture
def rig():
    return Rig(World(), seed=0)


def committed(rig, record):
    """Store this record in place of a real one, and have a commit load and rewrite it."""
    server = record["request"]["server"]
    rig.client.prepare(rig.request(rig.plain(), server=server))
    with rig.database.transaction() as connection:
        connection.execute(schema.servers.update().values(record=json.dumps(record)))
    rig.client.commit(server)
    with rig.database.transaction() as connection:
        rewritten = json.loads(connection.execute(sa.select(schema.servers.c.record)).scalar_one())
    assert rewritten["state"] == "committed"
    return rewritten


def test_every_field_of_a_record_survives_a_rewrite(rig):
    record = DOCUMENTS["record"]["full"]
    kept = {name: value for name, value in record.items() if name not in SET_BY_COMMIT}
    assert lost(kept, committed(rig, record)) == []


def stored_class(names):
    """The product's dataclass with all these fields, whatever it is called and wherever it is."""
    found = {
        each
        for name, module in sys.modules.copy().items()
        if name.startswith(("flows.", "orchestrator."))
        for each in vars(module).values()
        if isinstance(each, type) and dataclasses.is_dataclass(each)
        if set(names) <= {field.name for field in dataclasses.fields(each)}
    }
    assert len(found) == 1, f"Exactly one dataclass must have all these fields: {list(names)}"
    return found.pop()


@pytest.mark.parametrize("name", ["record", "arguments"])
@pytest.mark.parametrize(("stored", "expected"), [("full", "full"), ("bare", "defaults")])
def test_every_field_of_a_record_and_of_arguments_is_read(name, stored, expected):
    forms = DOCUMENTS[name]
    read = msgspec.convert(forms[stored], stored_class(forms["full"]))
    assert lost(forms[expected], as_json(read)) == []


def as_json(value):
    return json.loads(json.dumps(dataclasses.asdict(value)))


@pytest.mark.parametrize(("stored", "expected"), [("full", "full"), ("bare", "defaults")])
def test_every_field_of_an_outcome_and_of_a_step_is_read(rig, stored, expected):
    rig.boot(rig.plain())
    columns = {name: json.dumps(DOCUMENTS[name][stored]) for name in ("outcome", "steps")}
    with rig.database.transaction() as connection:
        connection.execute(schema.operations.update().values(columns))
    read = as_json(rig.client.get_operation(rig.client.list_operations()[0].id))
    assert lost({name: DOCUMENTS[name][expected] for name in columns}, read) == []


def live_through_everything(rig):
    """Every kind of operation, with the failures that add steps of their own."""
    world, client = rig.world, rig.client
    net = rig.routed(a=[Sub("10.1.0.0/24", size=8)], qos_policy_id=world.add_policy(1000))
    plain = rig.plain()

    def request(server, *nics, hosts=("a1", "a2")):
        return rig.request(*nics, server=server, hosts=hosts, resources=VCPU)

    world.refuse("update_port", Code.BINDING_FAILED, when=binds_on("a1"))
    client.allocate(request("web", net, rig.port(plain), hosts=("a1", "a2", "b1")))
    client.reschedule("web")
    added = client.attach("web", Nic(network_id=plain.id), ["default"]).ports[-1].port
    client.detach("web", added.id)
    outcome(client.move, "web", MoveRequest(hosts=("a1",)))
    client.move("web", MoveRequest(kind=MoveKind.LIVE, hosts=("b2",)))
    for end in client.abort_move, client.finish_move:
        client.prepare_move("web", MoveRequest(hosts=("b1",)))
        client.bind_move("web")
        end("web")
    client.move("web", MoveRequest(kind=MoveKind.SHELVE))
    client.move("web", MoveRequest(kind=MoveKind.UNSHELVE), finish=False)
    client.finish_move("web")
    client.release("web")

    for _ in range(2):
        ports = client.prepare(request("db", plain)).ports
    client.bind("db", [rig.candidate("a1")])
    client.commit("db")
    client.follow("db", Sighting(host="a1", ports={ports[0].port.id: True}))
    world.refuse("delete_port", times=math.inf)
    client.release("db")
    world.heal()

    client.prepare(request("unwanted", plain))
    client.abandon("unwanted")
    world.after("create_port", die)
    rig.crash(client.allocate, request("orphan", plain))
    rig.wait(0)
    rig.client.prepare(request("forgotten", plain))
    for _ in range(120):
        rig.wait(1)


def journal(rig):
    """By kind: its steps' names, its stored arguments, and the names in its stored documents."""
    with rig.database.transaction() as connection:
        rows = connection.execute(sa.select(schema.operations)).all()
    kinds = {}
    for row in rows:
        seen = kinds.setdefault(row.kind, {"steps": {}, "fields": {}})
        seen["steps"] |= {step["name"]: True for step in json.loads(row.steps)}
        seen["fields"] |= dict.fromkeys(paths(json.loads(row.arguments), "arguments"), True)
        seen["fields"] |= dict.fromkeys(paths(json.loads(row.steps), "steps"), True)
        seen["fields"] |= dict.fromkeys(paths(json.loads(row.outcome), "outcome"), True)
    return kinds


def paths(value, path, depth=2):
    """The deeper objects are public dataclasses, whose fields `documents.json` holds."""
    if isinstance(value, list):
        for each in value:
            yield from paths(each, path, depth)
    elif isinstance(value, dict) and depth:
        for name, each in value.items():
            yield f"{path}.{name}"
            yield from paths(each, f"{path}.{name}", depth - 1)


def test_operations_keep_their_kinds_step_names_and_stored_fields(rig):
    live_through_everything(rig)
    assert lost(frozen("journal"), journal(rig)) == []


def tables(rig):
    with rig.database.transaction() as connection:
        found = sa.inspect(connection)
        return {
            table: {
                "columns": {
                    each["name"]: {key: str(each[key]) for key in ("type", "nullable", "default")}
                    for each in found.get_columns(table)
                },
                "key": found.get_pk_constraint(table)["constrained_columns"],
                "unique": sorted(
                    each["column_names"] for each in found.get_unique_constraints(table)
                ),
            }
            for table in found.get_table_names()
        }


def test_tables_keep_their_columns_and_need_no_value_that_the_release_does_not_give(rig):
    old, new = frozen("tables"), tables(rig)
    assert lost(old, new) == ["/servers/columns/review_at"]  # Format 0004 has dropped it.
    for table in old:
        for name in new[table]["columns"].keys() - old[table]["columns"].keys():
            column = new[table]["columns"][name]
            assert column["nullable"] == "True" or column["default"] != "None", (table, name)
