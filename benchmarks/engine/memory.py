"""A worker's memory over 10,000 operations, sent over RPC, some of them failing."""

import contextlib
import gc
import itertools
import resource
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.engine import bus, report
from benchmarks.engine.measure import Options
from benchmarks.engine.rig import CALLER, Rig, ledger
from flows.model import MoveRequest
from flows.model.errors import PortError
from orchestrator.rpc.client import Client

OPERATIONS = 10_000
READINGS = 5
LIMIT = 1.05


def _operations(rig: Rig, client: Client) -> Iterator[Callable[[], object]]:
    def refused() -> None:
        with contextlib.suppress(PortError):
            client.allocate(replace(rig.request(), hosts=("no-such-host",)))
            raise RuntimeError("a server was put on a host that does not exist")

    while True:
        request = rig.request(nics=2)
        yield partial(client.allocate, request)
        yield partial(client.reschedule, request.server)
        yield partial(client.move, request.server, MoveRequest())
        yield partial(client.release, request.server)
        yield refused


def _reading() -> tuple[float, int]:
    """Resident MiB, and the blocks that Python has allocated."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 2**20, sys.getallocatedblocks()


def run(options: Options) -> bool:
    share, readings = options.rounds(OPERATIONS // READINGS), {}
    with ledger() as database:
        rig = Rig(database)
        rig.world.logging = False
        with bus.serving(rig.endpoint, CALLER) as client:
            operations = _operations(rig, client)
            for number in range(1, READINGS + 1):
                for operation in itertools.islice(operations, share):
                    operation()
                readings[number * share] = _reading()
    report.table(
        ("operations", "resident, MiB", "blocks"),
        ((count, f"{size:.1f}", blocks) for count, (size, blocks) in readings.items()),
    )
    first, *_, last = readings.values()
    return report.verdicts(
        ("the growth in resident memory", last[0] / first[0], LIMIT),
        ("the growth in blocks", last[1] / first[1], LIMIT),
    )
