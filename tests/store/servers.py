"""Private MariaDB and PostgreSQL servers, on free loopback ports and in temporary directories."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import sqlalchemy as sa
import trustme

START_SECONDS = 180
TLS_FILE = "server.pem"
# Neither server runs as root without being talked into it.
USER = "nobody" if os.geteuid() == 0 else None


def _program(name, *places):
    found = shutil.which(name) or shutil.which(name, path=os.pathsep.join(map(str, places)))
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return found


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _mariadb(data, port):
    server = _program("mariadbd", "/usr/sbin")
    common = ["--no-defaults", f"--datadir={data}", "--innodb-log-file-size=8M"]
    return (
        [_program("mariadb-install-db"), *common, "--auth-root-authentication-method=normal"],
        [
            server,
            *common,
            "--bind-address=127.0.0.1",
            f"--port={port}",
            f"--socket={data}/socket",
            "--innodb-flush-log-at-trx-commit=2",
            f"--ssl-cert={data.parent}/{TLS_FILE}",
        ],
        f"mysql+pymysql://root@127.0.0.1:{port}/mysql",
        signal.SIGTERM,
    )


def _postgresql(data, port):
    places = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb = Path(_program("initdb", *places)).resolve()
    return (
        [initdb, "-D", data, "-U", "root", "--auth=trust", "--no-sync", "-E", "UTF8", "--locale=C"],
        [
            *(initdb.with_name("postgres"), "-D", data, "-F", "-h127.0.0.1", f"-p{port}"),
            *("-k", data, "--ssl=on"),
            *(f"--ssl_{kind}_file={data.parent}/{TLS_FILE}" for kind in ("cert", "key")),
        ],
        f"postgresql+psycopg2://root@127.0.0.1:{port}/postgres",
        signal.SIGINT,
    )


class Server:
    def __init__(self, kind, directory):
        recipe = {"mariadb": _mariadb, "postgresql": _postgresql}[kind]
        install, self._command, url, self._signal = recipe(directory / "data", _free_port())
        self._directory, self._log = directory, directory / "log"
        self._admin = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        authority, self.cafile = trustme.CA(), directory / "ca.pem"
        authority.cert_pem.write_to_path(self.cafile)
        pem = directory / TLS_FILE
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        pem.chmod(0o600)
        if USER:
            shutil.chown(pem, USER)
        assert self._spawn(install).wait(START_SECONDS) == 0, self._log.read_text()

    def _spawn(self, command):
        with self._log.open("a") as log:
            return subprocess.Popen(
                command,
                user=USER,
                cwd=self._directory,
                env={**os.environ, "TMPDIR": str(self._directory)},
                stdout=log,
                stderr=log,
            )

    def start(self):
        self._process = self._spawn(self._command)
        give_up = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < give_up:
            with contextlib.suppress(sa.exc.OperationalError), self._admin.connect():
                return
            time.sleep(0.1)
        pytest.fail(self._log.read_text())

    def stop(self):
        self._process.send_signal(self._signal)
        self._process.wait(START_SECONDS)

    def fail_over(self):
        """The server comes to look like a replica that has taken the place of its source."""
        command = "SET GLOBAL server_id = 4000000000"
        if self._admin.dialect.name == "postgresql":
            self.stop()
            (self._directory / "data/standby.signal").touch()
            self.start()
            command = "SELECT pg_promote()"
        with self._admin.connect() as connection:
            connection.exec_driver_sql(command)

    def new_database(self, name):
        with self._admin.connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        return self._admin.url.set(database=name).render_as_string()


@contextlib.contextmanager
def running(kind):
    # Not under pytest's directory, which only its owner can enter.
    with tempfile.TemporaryDirectory(prefix=f"{kind}-") as directory:
        if USER:
            shutil.chown(directory, USER)
        server = Server(kind, Path(directory))
        try:
            server.start()
            yield server
        finally:
            server.stop()
