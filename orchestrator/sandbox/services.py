"""Serve one unmodified OpenStack API on an inherited socket: ``-m ...services NAME FD``.

The working directory is the sandbox's. Each service has its own process because Keystone and
Neutron both own the global oslo.config object; their imports are local for the same reason.
"""

import contextlib
import json
import logging
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sqlalchemy.pool
from cryptography.fernet import Fernet
from werkzeug.serving import make_server

from orchestrator.sandbox.agents import Agents

# oslo.db opens every SQLite transaction with a plain BEGIN. One that reads and then writes fails
# at once if another thread wrote in between, whatever the busy timeout, so we use a lock.
DATABASE_LOCK = threading.Lock()
HEARTBEAT_SECONDS = 60


def keystone() -> Any:
    import keystone.server
    from keystone.cmd.bootstrap import Bootstrapper
    from keystone.common.sql import upgrades
    from keystone.server.flask import application, core

    Path("keys").mkdir()
    for index in "01":
        Path("keys", index).write_bytes(Fernet.generate_key())
    keystone.server.configure(config_files=["keystone.conf"])
    upgrades.offline_sync_database_to_version()
    bootstrapper = Bootstrapper()  # Also loads the backends, which can happen only once.
    vars(bootstrapper).update(json.loads(Path("bootstrap.json").read_text()))
    bootstrapper.bootstrap()
    return core.setup_app_middleware(application.application_factory("public"))


def placement() -> Any:
    from placement.wsgi import init_application

    return init_application()


def neutron() -> Any:
    import neutron.server
    from neutron.db.migration.models import head
    from neutron.server import api
    from neutron_lib.db import api as db_api
    from neutron_lib.plugins import directory

    def create_schema_and_load() -> Any:
        head.get_metadata().create_all(db_api.CONTEXT_WRITER.get_engine())
        return api.api_server()

    app = neutron.server.boot_server(create_schema_and_load, prog="neutron-api")
    # The bandwidth reporter writes to the database from a thread of its own.
    reporter = directory.get_plugin("placement_report")._batch_notifier
    reporter.callback = with_database_lock(reporter.callback)
    agents = Agents(Path.cwd())
    threading.Thread(target=keep_alive, args=[agents], daemon=True).start()

    def with_current_agents(*request: Any) -> Any:
        agents.follow_files()
        return app(*request)

    return with_current_agents


def keep_alive(agents: Agents) -> None:
    while True:
        time.sleep(HEARTBEAT_SECONDS)
        try:
            with DATABASE_LOCK:
                agents.send_heartbeats()
        except Exception:
            logging.getLogger(__name__).exception("A heartbeat of the simulated agents failed.")


def with_database_lock(function: Callable[..., Any]) -> Callable[..., Any]:
    def locked(*arguments: Any) -> Any:
        with DATABASE_LOCK:
            return function(*arguments)

    return locked


def exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main() -> None:
    name, fd = sys.argv[1:]
    del sys.argv[1:]  # The services parse the command line as their own.
    threading.Thread(target=exit_with_parent, daemon=True).start()
    with contextlib.closing(sqlite3.connect(f"{name}.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
    # oslo.db would open the file anew for every transaction, which doubles the time of a call.
    vars(sqlalchemy.pool)["NullPool"] = sqlalchemy.pool.QueuePool
    app = {"keystone": keystone, "placement": placement, "neutron": neutron}[name]()
    make_server("127.0.0.1", 0, with_database_lock(app), threaded=True, fd=int(fd)).serve_forever()


if __name__ == "__main__":
    main()
