"""CPU of a one-NIC allocate over RPC, beside the same graph on TaskFlow's SQL backend."""

import contextlib
import functools
import json
import statistics
import tempfile
import time
from typing import Any
from unittest import mock

from oslo_serialization import jsonutils
from taskflow import engines
from taskflow.persistence import backends, models

from benchmarks.engine import bus, report
from benchmarks.engine.measure import Options, interleave, milliseconds, ratios, spread
from benchmarks.engine.rig import CALLER, Meter, Rig, ledger
from flows import allocate
from flows.model import State
from flows.runtime.scratch_ledger import ScratchLedger
from orchestrator.conductor.calls import Context

LIMIT = 0.1
BATCH = 10  # Of ours to one of the baseline, so that both take about as long.


def _on_sql_backend(rig: Rig, backend: Any) -> None:
    """The graph alone: the baseline pays for no RPC, no journal and no ledger."""
    request = rig.request()
    run = rig.worker.runner.new_run(
        ScratchLedger(),
        Context(request_id=f"req-{request.server}"),
        operation_id=request.server,
        server=request.server,
        caller=CALLER,
        deadline=time.time() + 600,
    )
    flow, book = allocate.allocate(), models.LogBook(request.server)
    # Tasks pass live objects on. The backend stores none of them, which flatters it.
    with mock.patch.object(jsonutils, "dumps", functools.partial(json.dumps, default=lambda _: "")):
        engine = engines.load(flow, book=book, backend=backend, engine="serial")
        engine.storage.inject({"run": run, "request": request}, transient=True)
        engine.run()
    if run.record.state is not State.COMMITTED:
        raise RuntimeError("the baseline did not allocate")


def run(options: Options) -> bool:
    with contextlib.ExitStack() as stack:
        rig = Rig(stack.enter_context(ledger()))
        client = stack.enter_context(bus.serving(rig.endpoint, CALLER))
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        backend = backends.fetch({"connection": f"sqlite:///{directory}/taskflow.sqlite"})
        stack.callback(backend.close)
        backend.get_connection().upgrade()
        with backend.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # As the ledger has.
        sides = {
            "ours, over RPC": (lambda: client.allocate(rig.request()), BATCH),
            "ours, no bus": (lambda: rig.client.allocate(rig.request()), BATCH),
            "TaskFlow's SQL backend": (lambda: _on_sql_backend(rig, backend), 1),
        }

        def sample(name: str) -> float:
            action, count = sides[name]
            return milliseconds(lambda: [action() for _ in range(count)], time.process_time) / count

        samples = interleave(
            {name: functools.partial(sample, name) for name in sides}, options.rounds(20)
        )
        base, rows = samples["TaskFlow's SQL backend"], []
        for name, (action, _) in sides.items():
            meter = Meter(backend.engine if samples[name] is base else rig.database.engine)
            action()
            times, shares = spread(samples[name]), spread(ratios(samples[name], base), 3)
            rows.append((name, times, shares, meter.commits, meter.statements))
    report.table(("", "CPU, ms", "ratio", "commits", "statements"), rows)
    ratio = statistics.median(ratios(samples["ours, over RPC"], base))
    return report.verdicts(("the ratio over RPC", ratio, LIMIT))
