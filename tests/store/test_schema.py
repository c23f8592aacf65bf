"""Opening a ledger: first use, migration, and ones that cannot be used."""

import contextlib
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic import autogenerate, migration, script

from flows.model.errors import Code
from orchestrator.store import migrations, schema
from orchestrator.store.database import VERSION_TABLE, Database
from tests.lifecycle.rig import PATIENCE, refused

FIRST_USE = """
import sys
import alembic.command
from orchestrator.store.database import Database
from orchestrator.store.reports import Reports
print(flush=True)
sys.stdin.read()
database = Database(sys.argv[1])
database.ensure_current()
Reports(database).put("tests", sys.argv[2], 2, 1.0)
"""


def test_the_migrations_make_the_schema_that_the_code_expects(database):
    with database.transaction() as connection:
        options = {"version_table": VERSION_TABLE, "compare_type": True}
        context = migration.MigrationContext.configure(connection, opts=options)
        assert autogenerate.compare_metadata(context, schema.METADATA) == []
        for table in schema.METADATA.sorted_tables:
            found = sa.inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert found == [column.name for column in table.primary_key]
    assert script.ScriptDirectory(migrations.__path__[0]).get_heads() == [schema.REVISION]
    assert database.revision() == schema.REVISION


def test_sqlite_is_made_on_first_use_and_a_shared_database_waits_for_a_sync(server, tmp_path):
    url = server.new_database("fresh") if server else f"sqlite:///{tmp_path}/new/ledger.sqlite"
    with contextlib.closing(Database(url)) as database:
        if server:
            with refused(Code.MISCONFIGURED, "portctl db sync"):
                database.ensure_current()
            database.sync()
        database.ensure_current()
        assert database.revision() == schema.REVISION


def test_a_later_releases_ledger_is_refused(server, tmp_path):
    url = server.new_database("later") if server else f"sqlite:///{tmp_path}/ledger.sqlite"
    with contextlib.closing(Database(url)) as database:
        database.sync()
        with database.transaction() as connection:
            connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
        with refused(Code.MISCONFIGURED, "later release"):
            database.ensure_current()


def test_many_processes_can_be_the_first_to_use_sqlite(tmp_path):
    url = f"sqlite:///{tmp_path}/state/ledger.sqlite"
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-c", FIRST_USE, url, str(number)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                )
            )
            for number in range(4)
        ]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.close()
        assert [process.wait(PATIENCE) for process in processes] == [0] * 4
    with contextlib.closing(Database(url)) as database, database.transaction() as connection:
        assert len(connection.execute(sa.select(schema.reports)).all()) == 4


def test_a_file_that_is_no_database_is_named(tmp_path):
    (path := tmp_path / "notes.txt").write_text("not a ledger\n" * 100)
    with refused(Code.MISCONFIGURED, str(path)):
        Database(f"sqlite:///{path}").ensure_current()


@pytest.mark.parametrize("url", ["hunter2", "nonsense://user:hunter2@127.0.0.1/ledger"])
def test_a_bad_url_is_refused_without_its_password(url):
    with refused(Code.MISCONFIGURED, "[database] connection") as caught:
        Database(url)
    assert "hunter2" not in repr(caught.value.fault)
