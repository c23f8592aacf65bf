"""Time the sweep's queries on a small and a large copy of Nova's tables, and count the rows read.

Four servers in five are deleted, and one in twenty has no host. Their changes span a year.
"""

import argparse
import datetime
import sys
import time
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent / "acceptance"))

from harness import cloud  # noqa: E402
from nova import config, context, objects  # noqa: E402
from nova.db.api import api as api_db  # noqa: E402
from nova.db.main import api as db  # noqa: E402
from oslo_utils import timeutils  # noqa: E402

objects.register_all()

from orchestrator.nova import marks  # noqa: E402
from orchestrator.nova.sweep import rows  # noqa: E402

COPY = "sweep_time"
TABLES = {
    "nova_cell1": "instances instance_info_caches instance_system_metadata instance_faults "
    "migrations",
    "nova_api": "instance_mappings cell_mappings build_requests",
}


def fill(cursor, size):
    for source, names in TABLES.items():
        for name in names.split():
            cursor.execute(f"create or replace table {name} like {source}.{name}")
    each, uuid = f"from seq_1_to_{size}", "concat(lpad(seq, 8, 0), '-0000-4000-8000-000000000000')"
    at = f"utc_timestamp() - interval ({size} - seq) * 365 * 86400 / {size} second"
    gone, no_host = "seq % 5", "seq % 100 < 5"
    for statement in (
        "instances (id, uuid, project_id, created_at, updated_at, launched_at, deleted, deleted_at,"
        f" vm_state, host) select seq, {uuid}, seq % 500, {at}, {at}, if({no_host}, null, {at}),"
        f" if({gone}, seq, 0), if({gone}, {at}, null),"
        f" if({gone}, 'deleted', if({no_host}, 'shelved_offloaded', 'active')),"
        f" if({no_host}, null, concat('host', seq % 5000)) {each}",
        "instance_info_caches (instance_uuid, network_info, deleted)"
        f" select {uuid}, '[]', 0 {each}",
        *(
            f"instance_system_metadata (instance_uuid, `key`, value, deleted)"
            f" select {uuid}, '{key}', '{value}', 0 {each}"
            for key, value in ((marks.KEY, "bind"), (marks.OWNER, ""))
        ),
        "migrations (instance_uuid, status, updated_at, deleted)"
        f" select {uuid}, 'completed', {at}, 0 {each} where seq % 4 = 0",
        "instance_mappings (instance_uuid, project_id, updated_at, queued_for_delete, cell_id)"
        f" select {uuid}, seq % 500, {at}, {gone} > 0, if(seq % 1000 = 1, null, 1) {each}",
    ):
        cursor.execute(f"insert into {statement}")
    cursor.execute("analyze table " + ", ".join(" ".join(TABLES.values()).split()))


def rows_read(cursor):
    cursor.execute("show table_statistics")
    return sum(row[2] for row in cursor.fetchall() if row[0] == COPY)


def measure(cursor):
    admin, now = context.get_admin_context(), timeutils.utcnow()
    recent, month = now - datetime.timedelta(seconds=30), now - datetime.timedelta(days=30)
    some = [f"{n:08}-0000-4000-8000-000000000000" for n in range(1, 101)]
    queries = {
        "each second: changes": lambda: rows.changes(admin, recent),
        "each second: deleted_before_scheduling": lambda: rows.deleted_before_scheduling(recent),
        "each round: waiting_for_build": lambda: rows.waiting_for_build(admin),
        "each round: being_scheduled": rows.being_scheduled,
        "100 servers: read": lambda: rows.read(admin, some),
        "100 servers: cells_of": lambda: rows.cells_of(some),
        "a turn's start: with_ports_left": lambda: rows.with_ports_left(admin, month),
    }
    for name, query in queries.items():
        best = float("inf")
        for _ in range(3):
            before, began = rows_read(cursor), time.perf_counter()
            with db.get_context_manager(admin).reader.using(admin):
                query()
            best = min(best, time.perf_counter() - began)
        yield name, best * 1000, rows_read(cursor) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[5000, 500_000])
    sizes = parser.parse_args().sizes
    config.parse_args(["nova"], [cloud.conf("nova")], False, False)
    for module, group in (db, "database"), (api_db, "api_database"):
        url = config.CONF[group].connection.rpartition("/")[0]
        config.CONF.set_override("connection", f"{url}/{COPY}", group)
        module.configure(config.CONF)
    with closing(cloud.connect("nova_api")) as connection, connection.cursor() as cursor:
        cursor.execute("set global userstat = 1")
        cursor.execute(f"create or replace database {COPY}")
        try:
            cursor.execute(f"use {COPY}")
            for size in sizes:
                fill(cursor, size)
                for name, milliseconds, count in measure(cursor):
                    print(f"{size:>8} {name:40} {milliseconds:8.1f} ms {count:>8} rows", flush=True)
        finally:
            cursor.execute(f"drop database {COPY}")


if __name__ == "__main__":
    main()
