"""The calls that a large cloud sends when it is idle, and for a batch delete.

From the top of the repository: python -m benchmarks.scale
The drop-ins' periodic code calls the real endpoint and ledger, on a virtual clock.
"""

import argparse
import heapq
import itertools
import random
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

from benchmarks.engine import report
from flows.model import NOVA
from orchestrator.conductor.fleet.messages import CellCensus, ServiceRow
from orchestrator.conf import nova as options
from orchestrator.nova import holds, reporting, sweep
from orchestrator.nova.fallbacks import Fallbacks
from orchestrator.nova.verdicts import Finding
from orchestrator.periodic import Periodic
from orchestrator.store.reports import Reports
from tests.doubles import World
from tests.lifecycle.rig import Rig

LIMIT = 50
HEARTBEAT_SECONDS = 10  # Nova's default.
RELEASE_SECONDS = 0.5
DEFAULTS = {option.name: option.default for option in options.OPTIONS}
HOLDBACKS = {"[neutron] auth_type": False, "[upgrade_levels] compute": False}
PROCESSES_ON_A_HOST = 8


@dataclass
class Census:
    service: str
    hosts: list[str]

    def cells(self, *, with_computes: bool) -> tuple[CellCensus, ...]:
        rows = (ServiceRow(id=host, host=host, up=True, silent_seconds=0) for host in self.hosts)
        return (CellCensus(id="cell1", name="cell1", conductors=tuple(rows)),)


class Cloud:
    """Every process starts within the first of its intervals. It is also Nova's databases."""

    def __init__(self, computes: int, conductors: int, workers: int) -> None:
        random.seed(1)
        self.rig, self.calls = Rig(World()), Counter[str]()
        self.rig.clock.on_sleep = lambda: None  # The workers write their own heartbeats.
        self.signatures = {f"compute-{n}": reporting.SIGNATURE for n in range(computes)}
        self.deleted_at: dict[str, float] = {}
        self._timers: list[tuple[float, int, float, Callable[[], None]]] = []
        self._numbers = itertools.count()
        self._direct = self.rig.caller(NOVA)
        self.client = replace(self._direct, send=self._send)
        with mock.patch.object(Periodic, "every", self._every):
            for _ in range(workers):
                self.rig.new_worker().start(recover=False, ping=self.client.ping)
        hosts = [f"conductor-{n // PROCESSES_ON_A_HOST}" for n in range(conductors)]
        self._conductor_hosts = sorted(set(hosts))
        self._conductors = [self._start_conductor(host) for host in hosts]
        self.computes = {host: self._start_compute(host) for host in self.signatures}

    def _send(self, method: str, *rest: Any) -> Mapping[str, Any]:
        self.calls[method] += 1
        reply: Mapping[str, Any] = self._direct.send(method, *rest)
        return reply

    def _start_conductor(self, host: str) -> reporting.ConductorReports:
        held = holds.Holds(lambda: self.client)
        self._every(holds.RENEW_SECONDS, held.renew)
        self._every(holds.TELL_SECONDS, held.tell_service)
        databases: Any = self
        timeout, clock = DEFAULTS["build_start_timeout"], self.rig.clock.now
        self._every(sweep.SECONDS, sweep.Sweep(databases, lambda: self.client, timeout, clock).run)
        reports = reporting.ConductorReports(
            lambda: self.client,
            host,
            DEFAULTS["report_interval"],
            HEARTBEAT_SECONDS,
            lambda: HOLDBACKS,
            Census(host, self._conductor_hosts),
            Fallbacks(),
            clock,
        )
        reports.start(self._every)
        return reports

    def _start_compute(self, host: str) -> reporting.ComputeReports:
        """A host whose signature is taken away runs stock Nova: it only sends heartbeats."""

        def while_upgraded(seconds: float, action: Callable[[], None]) -> None:
            self._every(seconds, lambda: action() if self.signatures[host] else None)

        reports = reporting.ComputeReports(
            lambda: self.client, host, DEFAULTS["report_interval"], signed=True
        )
        reports.start(while_upgraded)
        self._every(
            HEARTBEAT_SECONDS,
            lambda: random.choice(self._conductors).hear(host, self.signatures[host]),
        )
        return reports

    def _every(self, seconds: float, action: Callable[[], None]) -> None:
        self._after(random.uniform(0, seconds), seconds, action)

    def _after(self, pause: float, seconds: float, action: Callable[[], None]) -> None:
        timer = self.rig.clock.now() + pause, next(self._numbers), seconds, action
        heapq.heappush(self._timers, timer)

    def run(self, seconds: float) -> Counter[str]:
        """Returns the calls of that time. An action that calls this lets the others run."""
        clock, before = self.rig.clock, self.calls.copy()
        end = clock.now() + seconds
        while self._timers[0][0] <= end:
            due, _, interval, action = heapq.heappop(self._timers)
            clock.sleep(max(0, due - clock.now()))
            action()
            self._after(interval, interval, action)
        clock.sleep(max(0, end - clock.now()))
        return self.calls - before

    def taken_for_stock(self) -> set[str]:
        current = Reports(self.rig.database).current(NOVA, self.rig.clock.now())
        return self.signatures.keys() - current.keys()

    def ended_lately(self, limit: int) -> list[str]:
        since = self.rig.clock.now() - 3 * sweep.SECONDS
        return [server for server, at in self.deleted_at.items() if at > since][:limit]

    def find(self, servers: Mapping[str, bool]) -> dict[str, Finding]:
        return {server: Finding(deleted=server in self.deleted_at) for server in servers}

    def drop_allocation(self, server: str) -> None:
        self.run(RELEASE_SECONDS)


def idle(computes: int, conductors: int, workers: int, minutes: int) -> bool:
    cloud = Cloud(computes, conductors, workers)
    print(f"In the first minute, in which everything starts: {cloud.run(60).total()} calls")
    measured, mistaken = [], 0
    for _ in range(minutes):
        measured.append(cloud.run(60))
        mistaken += len(cloud.taken_for_stock())
    total, worst = sum(measured, Counter[str]()), max(measured, key=Counter.total)
    rows = [(name, total[name], worst[name]) for name in sorted(total)]
    report.table(
        ("calls per second", "mean", "busiest minute"),
        [
            (name, f"{calls / minutes / 60:.1f}", f"{most / 60:.1f}")
            for name, calls, most in (*rows, ("all", total.total(), worst.total()))
        ],
    )
    rolled_back = set(itertools.islice(cloud.signatures, 100))
    cloud.signatures |= dict.fromkeys(rolled_back, "")
    cloud.run(60)
    return report.verdicts(
        ("the busiest minute's calls per second", worst.total() / 60, LIMIT),
        ("the count of upgraded computes that were taken for stock", mistaken, 0),
        (
            "the count of wrong reports a minute after a rollback without warning",
            len(rolled_back ^ cloud.taken_for_stock()),
            0,
        ),
    )


def batch_delete(servers: int, conductors: int) -> int:
    """The calls that free the servers, without those that an idle cloud sends as well."""
    cloud = Cloud(0, conductors, workers=1)
    rig, network = cloud.rig, cloud.rig.plain()
    for _ in range(servers):
        server = cloud.client.prepare(rig.request(network)).server
        cloud.client.bind(server, [rig.claim(server, rig.candidate("a1"))])
        cloud.client.commit(server)
        cloud.deleted_at[server] = rig.clock.now()
    calls = cloud.run(30 + 2 * servers * RELEASE_SECONDS)
    if rig.ports():
        raise RuntimeError(f"{len(rig.ports())} ports of deleted servers are left.")
    return calls.total() - sum(calls[name] for name in ("ping", "review", "report_conductor"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = {"computes": 10_000, "conductors": 48, "workers": 8, "minutes": 30, "servers": 50}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    met = idle(given.computes, given.conductors, given.workers, given.minutes)
    one, many = (batch_delete(given.servers, count) for count in (1, given.conductors))
    print(f"Deleting {given.servers} servers: {one} calls with one process, {many} with all")
    return int(not (report.verdicts(("the ratio of those calls", many / one, 1)) and met))


if __name__ == "__main__":
    sys.exit(main())
