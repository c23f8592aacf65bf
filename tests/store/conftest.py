"""`database` and `rig` run a test on SQLite, MariaDB and PostgreSQL."""

import contextlib

import pytest

from orchestrator.store import schema
from orchestrator.store.database import Database
from tests.doubles import World
from tests.lifecycle.rig import Rig
from tests.store import servers


@pytest.fixture(scope="package", params=["sqlite", "mariadb", "postgresql"])
def server(request):
    """None for SQLite."""
    if request.param == "sqlite":
        yield None
    else:
        with servers.running(request.param) as running:
            yield running


@pytest.fixture(scope="package")
def url(server, tmp_path_factory):
    if server is None:
        return f"sqlite:///{tmp_path_factory.mktemp('store')}/ledger.sqlite"
    return server.new_database("ledger")


@pytest.fixture
def database(url):
    with contextlib.closing(Database(url)) as opened:
        opened.sync()
        with opened.transaction() as connection:
            for table in schema.METADATA.sorted_tables:
                connection.execute(table.delete())
        yield opened


@pytest.fixture
def rig(database):
    return Rig(World(), database)
