"""Open the database, keep its schema current, and run transactions on it."""

import contextlib
import logging
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import sqlalchemy as sa
import tenacity
from oslo_config import cfg
from oslo_db import exception as db_exception
from oslo_db import options as db_options
from typing_extensions import Self

from flows.model.errors import Code, PortError
from flows.runtime.gateways import System
from orchestrator.store import schema
from orchestrator.store.refusals import is_permanent

LOG = logging.getLogger(__name__)

VERSION_TABLE = "port_orchestrator_version"
NOVAS_TABLES = ("instance_extra", "cell_mappings")  # One of a cell, and one of the API database.
SQLITE_BUSY_SECONDS = 30
# A worker that stalls inside a transaction keeps its operation's row locked. No other worker can
# take over until the database server ends that session, so we set its timeout to that of a lease.
IDLE_TRANSACTION_SECONDS = 6
# A statement that waits for a locked table, as during a dump, must not keep its thread for long.
LOCK_SECONDS = 2 * IDLE_TRANSACTION_SECONDS

# The options of [database] that oslo.db gets from us. The ledger sets its own SQL mode and its own
# retries, and never reads from a replica.
ENGINE_OPTIONS = (
    "connection_debug",
    "connection_parameters",
    "connection_recycle_time",
    "connection_trace",
    "max_overflow",
    "max_pool_size",
    "mysql_wsrep_sync_wait",
    "pool_timeout",
)

_MYSQL_CLOCK = "SELECT UNIX_TIMESTAMP() + MICROSECOND(NOW(6)) / 1e6"
_POSTGRESQL_CLOCK = "SELECT extract(epoch FROM clock_timestamp())"

Row: TypeAlias = "sa.Row[*tuple[Any, ...]]"


class Duplicate(Exception):
    """A row with the same unique key already exists."""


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
        # SQLite allows one writer at a time. Our lock wakes the next one sooner than SQLite does.
        self._writer_lock = threading.RLock() if self.sqlite else contextlib.nullcontext()

    @classmethod
    def from_conf(cls, conf: cfg.ConfigOpts) -> Self:
        options = conf.database
        for option in db_options.database_opts:
            unused = option.dest not in ("connection", *ENGINE_OPTIONS)
            if unused and options[option.dest] != option.default:
                LOG.warning("[database] %s does not apply to the ledger.", option.dest)
        return cls(
            options.connection or default_connection(),
            **{name: options[name] for name in ENGINE_OPTIONS},
        )

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Run one transaction.

        Raises `Duplicate`, or `PortError` if it was rolled back or its result is unknown.
        """
        try:
            with self._writer_lock, self.engine.begin() as connection:
                if self.sqlite:  # Otherwise a write after a read fails instead of waiting.
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        except (sa.exc.IntegrityError, db_exception.DBDuplicateEntry) as error:
            raise Duplicate from error
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, db_exception.DBError) as error:
            raise self._port_error(error) from error

    def read(self, query: sa.Executable, **values: object) -> Sequence[Row]:
        with self.transaction() as connection:
            return connection.execute(query, values).all()

    def write(self, *statements: sa.Executable) -> int:
        """Run the statements in one transaction. Returns how many rows they have changed."""
        with self.transaction() as connection:
            return sum(connection.execute(each).rowcount for each in statements)

    def upsert(self, table: sa.Table, row: Mapping[str, Any], **changes: Any) -> sa.Insert:
        """A statement that inserts the row. If its key exists, it replaces or changes that row."""
        from sqlalchemy.dialects import mysql, postgresql, sqlite  # They are slow to import.

        if self.engine.name in ("mysql", "mariadb"):
            return mysql.insert(table).values(row).on_duplicate_key_update(changes or dict(row))
        insert = (sqlite.insert if self.sqlite else postgresql.insert)(table).values(row)
        return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes or row)

    def time(self, system: System) -> float:
        """The time by the database's clock, which is the same for every worker."""
        if self.sqlite:
            return system.now()
        query = _POSTGRESQL_CLOCK if self.engine.name == "postgresql" else _MYSQL_CLOCK
        return float(self.read(sa.text(query))[0][0])

    def _port_error(self, error: Exception) -> PortError:
        inner = getattr(error, "inner_exception", None) or error
        from_driver = getattr(inner, "orig", inner)
        cause = str(from_driver).strip().partition("\n")[0]
        if isinstance(error, db_exception.DBNonExistentDatabase) or is_permanent(from_driver):
            return PortError(
                Code.MISCONFIGURED,
                f"The ledger at {self.name} is unusable: {cause}. Check [database] connection"
                + ("." if self.sqlite else " and the other options of that section."),
            )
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
        from alembic import command, config, util  # Alembic is slow to import.

        settings = config.Config(attributes={"version_table": VERSION_TABLE})
        settings.set_main_option("script_location", "orchestrator.store:migrations")
        with self.transaction() as connection:
            tables = sa.inspect(connection).get_table_names()
            if VERSION_TABLE not in tables and any(each in tables for each in NOVAS_TABLES):
                raise PortError(
                    Code.MISCONFIGURED,
                    f"{self.name} is a database of Nova's. Give the ledger its own database in "
                    "[database] connection.",
                )
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                raise PortError(
                    Code.MISCONFIGURED,
                    f"The ledger at {self.name} was written by a later release: {error}.",
                ) from None

    def ensure_current(self) -> None:
        """Create or migrate SQLite. For a database server, tell the operator to do that."""
        found = self.revision()
        if found == schema.REVISION:
            return
        if not self.sqlite and (found or "") < schema.REVISION:
            raise PortError(
                Code.MISCONFIGURED,
                f"The ledger at {self.name} has format "
                f"{found or 'none'}, but this release needs {schema.REVISION}. "
                "Run `portctl db sync`.",
            )
        self.sync()

    def close(self) -> None:
        # Closing a SQLite connection that another thread is using crashes the interpreter.
        with self._writer_lock:
            self.engine.dispose()


def _server_engine(url: sa.URL, options: dict[str, Any]) -> sa.Engine:
    from oslo_db.sqlalchemy import enginefacade

    url = _with_parameters(url, options.pop("connection_parameters", None) or "")
    if url.get_backend_name() in ("mysql", "mariadb"):
        url = url.update_query_dict({"charset": "utf8mb4"})  # oslo.db's utf8 has no emoji.
    context = enginefacade.transaction_context()
    context.configure(
        connection=url.render_as_string(hide_password=False),
        max_retries=0,
        mysql_sql_mode="TRADITIONAL",
        **options,
    )
    engine: sa.Engine = context.writer.get_engine()

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: Any, _record: object, args: Any, kwargs: Any) -> Any:
        try:
            return dialect.connect(*args, **kwargs)
        except (OSError, TypeError, ValueError) as error:  # A TLS file, or an unknown parameter.
            raise PortError(
                Code.MISCONFIGURED,
                "A parameter in [database] connection or connection_parameters, or a TLS file that "
                f"it names, cannot be used: {error}.",
            ) from None

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        with connection.cursor() as cursor:
            for statement in _session_settings(engine.dialect):
                cursor.execute(statement)
        connection.commit()

    return engine


def _with_parameters(url: sa.URL, text: str) -> sa.URL:
    """oslo.db would drop what it cannot read, and then connect without TLS."""
    text = text.removeprefix("?")
    pairs = [each.partition("=") for each in text.split("&") if each]
    if not all(name.isidentifier() and value for name, _, value in pairs):
        raise PortError(
            Code.MISCONFIGURED,
            "[database] connection_parameters must be written as NAME=VALUE&NAME=VALUE.",
        )
    return url.update_query_string(text)


def _session_settings(dialect: sa.Dialect) -> list[str]:
    if dialect.name == "postgresql":
        return [
            f"SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'",
            f"SET lock_timeout = '{LOCK_SECONDS}s'",
        ]
    # REPEATABLE READ takes gap locks, on which the inserts for unrelated servers would deadlock.
    settings = [
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
        f"SET SESSION lock_wait_timeout = {LOCK_SECONDS}",
    ]
    if getattr(dialect, "is_mariadb", False):  # MySQL has no such limit.
        settings.append(f"SET SESSION idle_transaction_timeout = {IDLE_TRANSACTION_SECONDS}")
    return settings


@tenacity.retry(
    retry=tenacity.retry_if_exception_message(match=r"database .*is locked"),
    wait=tenacity.wait_fixed(0.02),
    stop=tenacity.stop_after_delay(SQLITE_BUSY_SECONDS),
    reraise=True,
)
def _enable_wal(connection: sqlite3.Connection) -> None:
    """SQLite ignores the busy timeout for this statement, so we retry it."""
    connection.execute("PRAGMA journal_mode = WAL")


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    path = url.database or ":memory:"
    if path != ":memory:":
        Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            path, timeout=SQLITE_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            _enable_wal(connection)
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.StaticPool)
