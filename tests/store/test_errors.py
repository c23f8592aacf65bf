"""An error that the operator must fix is told from one that passes."""

import contextlib
import sqlite3
import threading

import pytest
import sqlalchemy as sa

from flows.model.errors import Code, PortError
from orchestrator.store.database import Database


def error_of(url):
    with contextlib.closing(Database(url)) as database, pytest.raises(PortError) as caught:
        database.sync()
    return caught.value


def test_a_database_that_cannot_be_opened_is_a_configuration_error(server, url, tmp_path):
    wrong = sa.make_url(url).set(database="missing" if server else str(tmp_path))
    assert error_of(wrong.render_as_string(hide_password=False)).code is Code.MISCONFIGURED


def test_a_file_that_is_not_a_database_is_a_configuration_error(tmp_path):
    (tmp_path / "notes").write_text("These are notes. " * 100)
    assert error_of(f"sqlite:///{tmp_path}/notes").code is Code.MISCONFIGURED


def test_a_refused_account_is_a_configuration_error(server, url):
    if not url.startswith("mysql"):
        pytest.skip("Only the MariaDB server of the tests checks passwords.")
    wrong = sa.make_url(url).set(username="nobody", password="hunter2")
    error = error_of(wrong.render_as_string(hide_password=False))
    assert error.code is Code.MISCONFIGURED and "hunter2" not in error.message


def test_sqlite_waits_for_another_writer_before_it_switches_to_wal(tmp_path):
    other = sqlite3.connect(tmp_path / "ledger", isolation_level=None, check_same_thread=False)
    other.execute("BEGIN IMMEDIATE")
    threading.Timer(0.2, other.close).start()
    with (
        contextlib.closing(Database(f"sqlite:///{tmp_path}/ledger")) as database,
        database.transaction() as connection,
    ):
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_closing_sqlite_lets_another_threads_transaction_finish(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/ledger")
    closer = threading.Thread(target=database.close)
    with database.transaction() as connection:
        closer.start()
        closer.join(0.2)
        assert connection.exec_driver_sql("SELECT 1").scalar() == 1
    closer.join()
