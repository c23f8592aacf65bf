"""The engine's CPU, memory and calls for one boot, as the request and the cloud grow."""

import contextlib
import functools
import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.engine import history, report
from benchmarks.engine.measure import Options, interleave, milliseconds, ratios, spread
from benchmarks.engine.rig import Meter, Rig, ledger
from flows.model import Candidate, Request
from tests.doubles import Call

# The sizes; what stays fixed; and whether the job itself, by its input, grows with the size.
DIMENSIONS: dict[str, tuple[tuple[int, ...], dict[str, int], bool]] = {
    "nics": ((1, 4, 16), {}, True),
    "segments": ((10, 100, 1000), {"hosts": 1000}, True),
    "hosts": ((100, 1000, 10_000), {"segments": 10}, False),
    "rows": ((1000, 10_000, 100_000), {}, False),
}
FLAT = 1.5  # What noise, deeper indexes and a fuller page of candidates may add.
# The real gateways answer these from a cache, with no call.
CACHED = {"networks", "physical_networks", "segment_aggregate", "supports"}


def _allocate(rig: Rig, request: Request) -> None:
    rig.client.allocate(request)


def _with_own_scheduler(rig: Rig, request: Request) -> None:
    rig.client.prepare(request)
    rig.client.bind(request.server, [Candidate(host="host-0")])
    rig.client.commit(request.server)


WAYS = {"allocate": _allocate, "prepare, bind, commit": _with_own_scheduler}


class Case:
    def __init__(self, rig: Rig, nics: int) -> None:
        self._rig, self._nics = rig, nics
        self._calls: list[tuple[str, float]] = []
        rig.world.hook = self._timed

    def _timed(self, call: Call) -> Any:
        began = time.thread_time()
        try:
            return call.run()
        finally:
            if [] not in call.args:  # An empty list of ids makes no call.
                self._calls.append((call.method, time.thread_time() - began))

    @contextlib.contextmanager
    def _boot(self, way: str) -> Iterator[Callable[[], None]]:
        request = self._rig.request(self._nics)
        self._calls.clear()
        yield functools.partial(WAYS[way], self._rig, request)
        self._rig.client.release(request.server)

    def cpu(self, way: str) -> float:
        """Milliseconds, less those of the doubles, which stand in for other machines."""
        with self._boot(way) as boot:
            taken = milliseconds(boot, time.process_time)
            return taken - 1000 * sum(seconds for _, seconds in self._calls)

    def counts(self, way: str) -> tuple[int, int, int]:
        """Peak KiB, calls to Neutron and Placement, and SQL statements."""
        meter = Meter(self._rig.database.engine)
        with self._boot(way) as boot:
            tracemalloc.start()
            boot()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            calls = sum(method not in CACHED for method, _ in self._calls)
            return peak // 1024, calls, meter.statements


def _case(stack: contextlib.ExitStack, nics: int = 1, rows: int = 0, **cloud: int) -> Case:
    rig = Rig(stack.enter_context(ledger()), **cloud)
    history.fill(rig, rows)
    return Case(rig, nics)


def _measure(dimension: str, rounds: int) -> bool:
    sizes, fixed, job_grows = DIMENSIONS[dimension]
    rows, verdicts = [], []
    with contextlib.ExitStack() as stack:
        cases = {size: _case(stack, **fixed, **{dimension: size}) for size in sizes}
        gc.collect()
        gc.freeze()  # The doubles' objects are not the engine's to collect.
        stack.callback(gc.unfreeze)
        for way in WAYS:
            times = interleave(
                {size: functools.partial(case.cpu, way) for size, case in cases.items()}, rounds, 2
            )
            counts = {size: case.counts(way) for size, case in cases.items()}
            first, last = sizes[0], sizes[-1]
            for size in sizes:
                growth = spread(ratios(times[size], times[first]), 2)
                rows.append((way, size, spread(times[size]), growth, *counts[size]))
            verdicts += [
                (
                    f"{way}: growth in CPU",
                    statistics.median(ratios(times[last], times[first])),
                    last / first if job_grows else FLAT,
                ),
                (
                    f"{way}: growth in memory",
                    counts[last][0] / counts[first][0],
                    last / first if job_grows else FLAT,
                ),
                (
                    f"{way}: growth in calls",
                    counts[last][1] / counts[first][1],
                    last / first if dimension == "nics" else 1,
                ),
            ]
    report.table(("", dimension, "CPU, ms", "ratio", "peak KiB", "calls", "statements"), rows)
    return report.verdicts(*verdicts)


def run(options: Options) -> bool:
    met = [_measure(dimension, options.rounds(30)) for dimension in DIMENSIONS]
    return all(met)
