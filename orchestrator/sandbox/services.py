"""Serve one unmodified OpenStack API on SQLite: ``-m ...services NAME``.

Standard input is the socket to listen on, so requests wait there while the service loads. Each
service has its own process, because each owns the global oslo.config object. Their imports are
local for the same reason.
"""

import json
import logging
import sys
import threading
from pathlib import Path
from typing import Any

from oslo_service import backend
from werkzeug.serving import make_server

from orchestrator.sandbox import sqlite


def keystone() -> Any:
    import keystone.server
    from keystone.cmd.bootstrap import Bootstrapper
    from keystone.common.sql import upgrades
    from keystone.server.flask import application, core

    keystone.server.configure(config_files=["etc/keystone/keystone.conf"])
    upgrades.offline_sync_database_to_version()
    bootstrapper = Bootstrapper()  # Also loads the backends, which can happen only once.
    vars(bootstrapper).update(json.loads(Path("etc/keystone/bootstrap.json").read_text()))
    bootstrapper.bootstrap()
    return core.setup_app_middleware(application.application_factory("public"))


def placement() -> Any:
    from placement.wsgi import init_application

    return init_application()


def glance() -> Any:
    from glance.common import wsgi_app
    from glance.db.sqlalchemy import api, models

    app = wsgi_app.init_app()
    models.BASE.metadata.create_all(api.get_engine())
    return app


def nova() -> Any:
    from nova.wsgi.osapi_compute import application

    return application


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
    directory.get_plugin().start_rpc_listeners()
    if segments := directory.get_plugin("segments"):
        _send_each_event_alone(segments.nova_updater.batch_notifier)
    lock = threading.Lock()

    def one_at_a_time(*request: Any) -> Any:
        """SQLite does not serve its waiting writers in turn, so in a burst some would time out."""
        with lock:
            return app(*request)

    return one_at_a_time


def _send_each_event_alone(notifier: Any) -> None:
    """If Placement refuses one segment's inventory, Neutron drops the rest of that batch.

    A network that is made in the same second would then never reach Placement.
    """
    send = notifier.callback

    def send_each(events: list[Any]) -> None:
        for event in events:
            try:
                send([event])
            except Exception:
                logging.getLogger(__name__).exception("A segment's change was not reported.")

    notifier.callback, notifier.batch_interval = send_each, 0.05


def main() -> None:
    name = sys.argv.pop(1)  # The services parse the command line as their own.
    if name != "nova":  # Nova selects the backend itself.
        backend.init_backend(backend.BackendType.THREADING)
    sqlite.share()
    load = {each.__name__: each for each in (keystone, placement, glance, nova, neutron)}[name]
    make_server("127.0.0.1", 0, load(), threaded=True, fd=sys.stdin.fileno()).serve_forever()


if __name__ == "__main__":
    main()
