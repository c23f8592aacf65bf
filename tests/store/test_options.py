"""Each option of [database] has its effect, or is reported."""

import contextlib

import pytest
import trustme
from oslo_config import cfg

from flows.model.errors import Code, PortError
from orchestrator import conf as options
from orchestrator.store.database import Database


def ask(url, query="SELECT 1", **settings):
    conf = cfg.ConfigOpts()
    options.register(conf)
    conf([], default_config_files=[], default_config_dirs=[])
    for name, value in {"connection": url, **settings}.items():
        conf.set_override(name, value, "database")
    with contextlib.closing(Database.from_conf(conf)) as opened, opened.transaction() as connection:
        return connection.exec_driver_sql(query).one()[-1]


@pytest.fixture
def tls(server, url):
    """The parameters that make the driver trust only the given file."""
    if not server:
        pytest.skip("SQLite has no connection parameters.")
    return ("ssl_ca={}" if url.startswith("mysql") else "sslmode=verify-full&sslrootcert={}").format


def test_connection_parameters_turn_tls_on(server, url, tls):
    query = "SHOW STATUS LIKE 'Ssl_version'"
    if not url.startswith("mysql"):
        query = "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    assert ask(url, query, connection_parameters=tls(server.cafile)).startswith("TLS")


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda tls, wrong: tls(wrong), "certificate verify failed"),
        (lambda tls, wrong: tls(f"{wrong}.missing"), "No such file|does not exist"),
        (lambda *_: "ssl_cafile=x", "ssl_cafile"),
        (lambda *_: "ssl_ca /etc/hunter2", "NAME=VALUE"),
        (lambda *_: "ssl_ca=", "NAME=VALUE"),
    ],
    ids=["another authority", "missing file", "unknown name", "no equals sign", "no value"],
)
def test_a_wrong_parameter_is_a_configuration_error(url, tls, tmp_path, mistake, said):
    trustme.CA().cert_pem.write_to_path(wrong := tmp_path / "ca.pem")
    with pytest.raises(PortError, match=said) as caught:
        ask(url, connection_parameters=mistake(tls, wrong))
    assert caught.value.code is Code.MISCONFIGURED and "hunter2" not in caught.value.message


def test_galera_is_told_to_wait_for_earlier_writes(url):
    if not url.startswith("mysql"):
        pytest.skip("Only MariaDB has the setting.")
    query = "SELECT CONCAT(@@wsrep_sync_wait, ' ', @@character_set_client)"
    settings = {"mysql_wsrep_sync_wait": 3, "connection_parameters": "?charset=utf8"}
    assert ask(url, query, **settings) == "3 utf8mb4"


def test_an_option_that_the_ledger_does_not_use_is_logged(caplog):
    ask("sqlite://", slave_connection="mysql://me:hunter2@replica/ledger", max_pool_size=3)
    assert caplog.messages == ["[database] slave_connection does not apply to the ledger."]
