"""Open the database, keep its schema current, and run transactions on it."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self, TypeAlias

import sqlalchemy as sa
from oslo_config import cfg
from oslo_db import exception as db_exception

from flows.errors import Code, PortError
from orchestrator.store import schema

VERSION_TABLE = "port_orchestrator_version"
SQLITE_BUSY_SECONDS = 30
# A worker that stalls inside a transaction holds its operation's row, and so bars a take-over,
# until the server ends the session. This is the length of a lease.
IDLE_TRANSACTION_SECONDS = 6

Row: TypeAlias = "sa.Row[*tuple[Any, ...]]"


class Duplicate(Exception):
    """A unique key was taken."""


def default_connection() -> str:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return f"sqlite:///{state}/port-orchestrator/ledger.sqlite"


class Database:
    def __init__(self, connection: str, **pool_options: Any) -> None:
        try:
            url = sa.make_url(connection)
            self.sqlite = url.get_backend_name() == "sqlite"
            self.engine = _sqlite_engine(url) if self.sqlite else _server_engine(url, pool_options)
        except (sa.exc.ArgumentError, ImportError, ValueError, OSError) as error:
            # The URL may hold a password, and SQLAlchemy's message may repeat the URL.
            cause = error if isinstance(error, ImportError | OSError) else "not a database URL"
            raise PortError(
                Code.MISCONFIGURED, f"[database] connection cannot be used: {cause}."
            ) from None
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._file = url.database if self.sqlite else None
        # SQLite lets one write at a time, and a lock hands over sooner than its busy timeout.
        self._turn = threading.RLock() if self.sqlite else contextlib.nullcontext()

    @classmethod
    def from_conf(cls, conf: cfg.ConfigOpts) -> Self:
        options = conf.database
        return cls(
            options.connection or default_connection(),
            connection_recycle_time=options.connection_recycle_time,
            max_pool_size=options.max_pool_size,
            max_overflow=options.max_overflow,
            pool_timeout=options.pool_timeout,
        )

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Raises `Duplicate`, or UNAVAILABLE if the outcome is a rollback or is not known."""
        try:
            with self._turn, self.engine.begin() as connection:
                if self.sqlite:  # One that reads and then writes would else fail, not wait.
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        except (sa.exc.IntegrityError, db_exception.DBDuplicateEntry) as error:
            raise Duplicate from error
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, db_exception.DBError) as error:
            raise self._unusable(error) from error

    def _unusable(self, error: Exception) -> PortError:
        inner = getattr(error, "inner_exception", None) or error
        cause = str(getattr(inner, "orig", inner)).strip().partition("\n")[0]
        lasting = (
            "not a database",
            "malformed",
            "unable to open",
            "readonly",
            "Access denied",
            "Unknown database",
            "authentication failed",
        )
        if any(words in cause for words in lasting):
            return PortError(Code.MISCONFIGURED, f"The ledger at {self.name} is unusable: {cause}.")
        return PortError(
            Code.UNAVAILABLE,
            "The port service's database cannot be reached.",
            f"{self.name}: {cause}",
        )

    def revision(self) -> str | None:
        with self.transaction() as connection:
            if not sa.inspect(connection).has_table(VERSION_TABLE):
                return None
            found = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
            return str(found) if found else None

    def sync(self) -> None:
        """Migrate to this release's format."""
        from alembic import command, config, util  # Slow to import, and seldom needed.

        settings = config.Config(attributes={"version_table": VERSION_TABLE})
        settings.set_main_option("script_location", "orchestrator.store:migrations")
        with self.transaction() as connection:
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                raise PortError(
                    Code.MISCONFIGURED,
                    f"The ledger at {self.name} was written by a later release: {error}.",
                ) from None

    def require_existing(self) -> None:
        """For work that a new, empty SQLite file would only seem to have done."""
        if self._file and not os.path.exists(self._file):
            raise PortError(
                Code.MISCONFIGURED,
                f"There is no ledger at {self.name}; set [database] connection to the worker's.",
            )

    def ensure_current(self) -> None:
        """SQLite is made and migrated on first use. A shared database waits for its operator."""
        found = self.revision()
        if found == schema.REVISION:
            return
        if not self.sqlite and (found or "") < schema.REVISION:
            raise PortError(
                Code.MISCONFIGURED,
                f"The ledger at {self.name} has format "
                f"{found or 'none'}, not {schema.REVISION}; run `portctl db sync`.",
            )
        self.sync()

    def close(self) -> None:
        self.engine.dispose()


def _server_engine(url: sa.URL, pool_options: dict[str, Any]) -> sa.Engine:
    from oslo_db.sqlalchemy import enginefacade

    if url.get_backend_name() in ("mysql", "mariadb"):
        url = url.update_query_dict({"charset": "utf8mb4"})  # oslo.db's utf8 has no emoji.
    context = enginefacade.transaction_context()
    context.configure(
        connection=url.render_as_string(hide_password=False),
        max_retries=0,
        mysql_sql_mode="TRADITIONAL",
        **pool_options,
    )
    engine: sa.Engine = context.writer.get_engine()

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        with connection.cursor() as cursor:
            for statement in _session_settings(engine.dialect):
                cursor.execute(statement)
        connection.commit()

    return engine


def _session_settings(dialect: sa.Dialect) -> list[str]:
    if dialect.name == "postgresql":
        return [f"SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'"]
    # Repeatable read locks gaps, so that unrelated servers' inserts would deadlock.
    settings = ["SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"]
    if getattr(dialect, "is_mariadb", False):  # MySQL has no such limit.
        settings.append(f"SET SESSION idle_transaction_timeout = {IDLE_TRANSACTION_SECONDS}")
    return settings


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    path = url.database or ":memory:"
    if path != ":memory:":
        Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            path, timeout=SQLITE_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        give_up = time.monotonic() + SQLITE_BUSY_SECONDS
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                return connection
            except sqlite3.Error as error:  # Switching to WAL ignores the busy timeout.
                if "locked" not in str(error) or time.monotonic() > give_up:
                    connection.close()
                    raise
                time.sleep(0.02)

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.StaticPool)
