"""What test_conductor_with_nova.py runs in a process of its own, on Nova's real databases."""

from tests.nova import probes  # noqa: F401, I001 - it imports Nova's command first

import datetime
import threading
import uuid
from unittest import mock

import nova.conf
import oslo_messaging
from nova import context, objects
from nova.conductor import manager
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as main_db
from nova.db.main import models
from oslo_utils import timeutils

from orchestrator.nova import census, conductor
from orchestrator.rpc import wire

CONF = nova.conf.CONF


def count_cells(directory):
    """cell0 is the conductor's own. cell2's database hangs, and cell3's cannot be opened."""
    CONF([], default_config_files=[], default_config_dirs=[])
    CONF.set_override("connection", f"sqlite:///{directory}/api", "api_database")
    CONF.set_override("connection", f"sqlite:///{directory}/cell0", "database")
    oslo_messaging.TransportURL.parse(CONF)  # This registers transport_url.
    main_db.configure(CONF), api_db.configure(CONF)
    for table in api_models.CellMapping, api_models.HostMapping:
        table.__table__.create(api_db.get_engine())
    admin, cells = context.get_admin_context(), {}
    for name in "cell0", "cell1", "cell2", "cell3":
        cells[name] = cell = objects.CellMapping(
            admin,
            uuid=str(uuid.uuid4()),
            name=name,
            transport_url="none:///",
            database_connection=f"sqlite:///{directory}/{name}",
        )
        cell.create()
    objects.HostMapping(admin, host="a1", cell_mapping=cells["cell1"]).create()
    rows = {
        "cell0": [("ctl1", census.BINARY, 0), ("ctl1", "nova-scheduler", 0)],
        "cell1": [
            ("ctl1", census.BINARY, 0),
            ("gone", census.BINARY, 9),
            ("new", census.BINARY, None),
        ],
    }
    for name, services in rows.items():
        with context.target_cell(admin, cells[name]) as inside:
            models.Service.__table__.create(inside.db_connection.writer.get_engine())
            for host, binary, days in services:
                at = None if days is None else timeutils.utcnow() - datetime.timedelta(days)
                times = {"last_seen_up": at, "updated_at": at}
                main_db.service_create(
                    inside, {"uuid": str(uuid.uuid4()), "host": host, "binary": binary, **times}
                )

    hung, freed, read = [], threading.Event(), census._conductors

    def read_or_hang(cell):
        if cell.name == "cell2":
            hung.append(cell)
            freed.wait()
        return read(cell)

    ours = census.Census("ctl1", has_api_database=True)
    ours._databases._failed.add(cells["cell2"].uuid)  # Only that cell gets the short wait.
    with (
        mock.patch.object(census, "_conductors", read_or_hang),
        mock.patch("orchestrator.nova.cells.WAIT_SECONDS", 600),
    ):
        first, second = ours.cells(with_computes=True), ours.cells(with_computes=False)
    freed.set()
    ours._databases._overdue[cells["cell2"].uuid].result()
    return {
        "service": ours.service,
        "first": wire.encode(first),
        "second": wire.encode(second),
        "hung": len(hung),
    }


def shut_down(release):
    """What our manager does when this release of Nova stops it."""
    ours, calls = object.__new__(conductor.ConductorManager), mock.Mock()
    ours.compute_task_mgr, ours._holds = calls.tasks, calls.holds
    ours._service, ours._reports = calls.service, calls.reports
    with mock.patch.object(conductor, "CONF", graceful_shutdown_timeout=60):
        if release < 33:
            ours.cleanup_host()
        elif release == 33:
            with mock.patch.object(manager.ConductorManager, "graceful_shutdown", lambda self: 0):
                ours.graceful_shutdown()
        else:
            with (
                mock.patch.object(manager.ConductorManager, "_wait_for_in_progress_tasks"),
                mock.patch.object(manager.thread_pool_factory, "shutdown_all_executors"),
            ):
                ours.graceful_shutdown(30)
    return [name for name, *_ in calls.mock_calls if name != "service.client"]
