"""Format 0004 keeps only the history of Nova's servers. The release of 0003 wrote the fixture."""

import contextlib
import sqlite3

import pytest
import sqlalchemy as sa
from alembic import command, config

from flows.model.errors import Code
from orchestrator.store import schema
from orchestrator.store.database import VERSION_TABLE, Database
from tests.lifecycle.rig import refused
from tests.store.fixtures import snapshot

NAME = "nova-0003"
# DETACHED owes the deletion of one port. DELETED owes that, and the return of a user's port.
# The worker of BINDING has died in its bind.
RUNNING, DETACHED, DELETED, GONE, HELD, BINDING = (
    f"00000000-0000-4000-8000-{number:012}" for number in range(1, 7)
)


@pytest.fixture
def old(server, tmp_path, request):
    """The fixture's rows, in a database of format 0003."""
    name = f"old_{abs(hash(request.node.name))}"
    url = server.new_database(name) if server else f"sqlite:///{tmp_path}/ledger"
    settings = config.Config(attributes={"version_table": VERSION_TABLE})
    settings.set_main_option("script_location", "orchestrator.store:migrations")
    with (
        contextlib.closing(Database(url)) as database,
        contextlib.closing(sqlite3.connect(":memory:")) as source,
    ):
        source.executescript((snapshot.HERE / f"{NAME}.sql").read_text())
        source.row_factory = sqlite3.Row
        with database.transaction() as connection:
            settings.attributes["connection"] = connection
            command.upgrade(settings, "0003")
            for name in (each for each in schema.METADATA.tables if each != "cloud"):
                table = sa.Table(name, sa.MetaData(), autoload_with=connection)
                if rows := [dict(row) for row in source.execute(f"SELECT * FROM {name}")]:
                    connection.execute(table.insert(), rows)
        yield database


def migrated(database):
    database.sync()
    return snapshot.load(NAME, database)


def rows(database, table):
    with database.transaction() as connection:
        return connection.execute(sa.select(table)).all()


def test_each_live_record_becomes_the_last_row_of_its_history(old):
    rig = migrated(old)
    found = rig.client.list_operations(RUNNING)
    assert {each.kind for each in found[:-1]} == {"prepare", "bind", "commit"}
    kept = rig.client.get_operation(found[-1].id).outcome.hand_off
    assert (kept.state, kept.host) == ("committed", "a1")
    assert [each.owned for each in kept.ports] == [True, False]
    ports = [each.port.id for each in kept.ports]
    assert [(step.port, step.host) for step in found[-1].steps] == [(key, "a1") for key in ports]
    made = {use.port_id for use in rig.client.port_uses(ports) if use.made_by_us}
    assert made == {ports[0]}
    for server, was_live in {RUNNING: True, HELD: True, GONE: False, DELETED: False}.items():
        assert (rig.client.list_operations(server)[-1].kind == "upgrade") is was_live
    [stopped] = rig.client.list_operations(error="CANCELLED")
    assert (stopped.server, stopped.kind) == (BINDING, "bind")
    assert [row.caller for row in rows(old, schema.reports)] == ["tests"]
    assert rows(old, schema.reservations) == rows(old, schema.members) == []
    assert rig.client.show("other").state == "committed"


@pytest.mark.parametrize("outage", [0, 3600])
def test_recovery_deletes_the_ports_that_were_owed_and_writes_nothing_else(old, outage):
    rig = migrated(old)
    before = {port.id: port for port in rig.ports()}
    with rig.outage(outage):
        pass
    for seconds in 7, 31, 4000:
        assert rig.wait(seconds).taken_over == 0
    gone = [port for key, port in before.items() if rig.world.port(key) is None]
    assert sorted((port.device_id, port.name) for port in gone) == [(DETACHED, ""), (DELETED, "")]
    assert [call.method for call in rig.world.calls if call.write] == ["delete_port"] * 2
    assert len(rig.world.network().ports_of(DETACHED)) == 1
    assert [each.server for each in rig.client.list_servers()] == ["other"]


def test_a_damaged_record_does_not_stop_the_migration_and_its_text_is_kept(old):
    with old.transaction() as connection:
        connection.execute(schema.servers.update().values(record='{"requ').filter_by(id=RUNNING))
    last = migrated(old).client.list_operations(RUNNING)[-1]
    assert (last.kind, last.state, "requ" in last.arguments) == ("upgrade", "failed", True)


def test_a_migration_that_was_interrupted_can_be_run_again(old):
    old.sync()
    done = rows(old, schema.servers), len(rows(old, schema.operations))
    with old.transaction() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '0003'")
    old.sync()
    assert (rows(old, schema.servers), len(rows(old, schema.operations))) == done


def test_no_ledger_is_created_in_a_database_of_novas(tmp_path):
    with contextlib.closing(Database(f"sqlite:///{tmp_path}/nova")) as database:
        with database.transaction() as connection:
            connection.exec_driver_sql("CREATE TABLE instance_extra (id INTEGER)")
        with refused(Code.MISCONFIGURED, "a database of Nova's"):
            database.ensure_current()
        assert database.revision() is None
