"""Allocations a second by 1, 2 and 4 worker processes on one database."""

import contextlib
import functools
import logging
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

from benchmarks.engine import report
from benchmarks.engine.measure import Options, interleave, ratios, spread
from benchmarks.engine.rig import Rig, ledger

WORKERS = 1, 2, 4
IN_FLIGHT = 8, 32  # For each worker. 32 is the default of [conductor] max_operations.
BOOTS_EACH = 4
LATENCY = {
    "candidates": 0.02,
    "replace": 0.03,
    "free_addresses": 0.025,
    "create_port": 0.15,
    "update_port": 0.25,
}
"""Seconds, near what the `sandbox` section finds. The double never slows under load."""


def _work(url: str, pipe: Connection) -> None:
    """One worker with its callers and its own copy of the doubles. Each message is one burst."""
    logging.disable(logging.WARNING)
    with ledger(url) as database:
        rig = Rig(database)
        for method, seconds in LATENCY.items():
            rig.world.slow(seconds, method)
        rig.worker.start()

        def boot(_: int) -> None:
            rig.client.allocate(rig.request())

        while threads := pipe.recv():
            began = time.process_time()
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(boot, range(threads * BOOTS_EACH)))
            pipe.send(time.process_time() - began)
        rig.worker.stop()


def _burst(pipes: Sequence[Connection], threads: int) -> tuple[float, float]:
    """Allocations a second, and milliseconds of the workers' CPU for each."""
    began, boots = time.perf_counter(), len(pipes) * threads * BOOTS_EACH
    for pipe in pipes:
        pipe.send(threads)
    cpu = sum(pipe.recv() for pipe in pipes)
    return boots / (time.perf_counter() - began), 1000 * cpu / boots


def run(options: Options) -> bool:
    rows = []
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        url = options.database or f"sqlite:///{directory}/ledger.sqlite"
        dialect = stack.enter_context(ledger(url)).engine.dialect.name
        context, pipes = multiprocessing.get_context("spawn"), []
        for _ in range(max(WORKERS)):
            ours, theirs = context.Pipe()
            process = context.Process(target=_work, args=(url, theirs), daemon=True)
            process.start()
            theirs.close()
            stack.callback(process.join)
            stack.callback(ours.send, 0)
            pipes.append(ours)
        _burst(pipes, 2)
        for threads in IN_FLIGHT:
            samples = interleave(
                {count: functools.partial(_burst, pipes[:count], threads) for count in WORKERS},
                options.rounds(3),
                warm_up=0,
            )
            rates = {count: [rate for rate, _ in samples[count]] for count in WORKERS}
            rows += [
                (
                    threads,
                    count,
                    spread(rates[count]),
                    spread(ratios(rates[count], rates[1]), 2),
                    f"{statistics.median(cpu for _, cpu in samples[count]):.1f}",
                )
                for count in WORKERS
            ]
    print(f"On {dialect}; the doubles make each allocation wait {sum(LATENCY.values()):.3f} s.")
    report.table(("in flight, each", "workers", "a second", "ratio", "CPU each, ms"), rows)
    return True
