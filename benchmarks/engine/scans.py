"""SQLite's own count of the work in each request, on a small ledger and on a large one."""

import sqlite3
from collections.abc import Callable, Iterator
from typing import cast

from benchmarks.engine import history, report
from benchmarks.engine.measure import Options
from benchmarks.engine.rig import Rig, ledger
from flows.model import Candidate, MoveRequest, Nic

SIZES = 1000, 100_000
LIMIT = 1.1


def _tour(rig: Rig) -> Iterator[tuple[str, Callable[[], object]]]:
    client, request, other = rig.client, rig.request(), rig.request()
    server = request.server
    yield "dry_run", lambda: client.dry_run(request)
    yield "allocate", lambda: client.allocate(request, key="once")
    yield "a repeated call", lambda: client.allocate(request, key="once")
    yield "show", lambda: client.show(server)
    yield "reschedule", lambda: client.reschedule(server)
    yield "move", lambda: client.move(server, MoveRequest())
    users = rig.world.add_port(rig.project, rig.network).id
    yield "attach", lambda: client.attach(server, Nic(port_id=users))
    yield "detach", lambda: client.detach(server, users)
    yield "prepare", lambda: client.prepare(other)
    yield "renew", lambda: client.renew([other.server])
    yield "bind", lambda: client.bind(other.server, [Candidate(host="host-0")])
    yield "commit", lambda: client.commit(other.server)
    yield "release", lambda: client.release(server)
    yield "a page of servers", lambda: next(client.list_servers())
    yield "operations", client.list_operations
    yield "operations of a server", lambda: client.list_operations(server)
    yield "running operations", lambda: client.list_operations(running=True)
    yield "port_uses", lambda: client.port_uses([users])
    yield "report", lambda: client.report("host-0")
    yield "gate", client.gate
    yield "recover", client.recover
    yield "ping", client.ping


def _steps(size: int) -> dict[str, int]:
    """Instructions of SQLite's virtual machine: a scan takes several for each row."""
    found: dict[str, int] = {}
    with ledger() as database:
        rig = Rig(database)
        history.fill(rig, size)
        with database.engine.connect() as connection:
            raw = cast(sqlite3.Connection, connection.connection.driver_connection)
        for name, action in _tour(rig):
            ticks: list[None] = []
            raw.set_progress_handler(lambda ticks=ticks: ticks.append(None), 1)  # type: ignore[misc]
            action()
            found[name] = len(ticks)
    return found


def run(options: Options) -> bool:
    small, large = map(_steps, SIZES)
    report.table(
        ("request", *(f"steps, {size:,} rows" for size in SIZES)),
        ((name, small[name], large[name]) for name in small),
    )
    worst = max(small, key=lambda name: large[name] / small[name])
    return report.verdicts((f"the worst growth ({worst})", large[worst] / small[worst], LIMIT))
