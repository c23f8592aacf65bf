"""Which of Nova's conductors are ours and which are stock, from the reports of our own.

A conductor that can read Nova's API database lists the conductors of every cell. One of those is
stock if Nova gets its heartbeats, and it has not reported although it could have. So a conductor
that dies, or whose bus loses its workers, is not taken for stock. One that has never reported is.

The outcome is stored as reports of hand-off version 0, which workers of every release obey.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import sqlalchemy as sa

from flows.model import NOVA
from orchestrator.conductor.fleet import workers
from orchestrator.conductor.fleet.messages import CellCensus, ConductorReport, Receipt
from orchestrator.conductor.gate import STOCK_CONDUCTOR
from orchestrator.store import counts, reports
from orchestrator.store.members import Members

LEAVING_SECONDS = 20.0  # A process that has said goodbye may still send a heartbeat to Nova.
COMPUTES_SECONDS = 300.0  # How often a conductor is asked for the computes of each cell.

SETTING_REPORT = " of nova-conductor on "
EARLIER_REPORT = "[neutron] auth_type" + SETTING_REPORT
"""With a host's name after it, a conductor of the first release sends this in each interval."""


@dataclass(frozen=True, kw_only=True)
class Process:
    service: str
    host: str
    release: str
    bus: str
    seen_at: float
    until: float
    holdbacks: tuple[str, ...]
    batch: int
    clock_ahead: float
    left: bool

    def is_live(self, now: float) -> bool:
        return now < self.until and not self.left


@dataclass(frozen=True, kw_only=True)
class Service:
    id: str
    host: str
    up: bool
    heartbeat_at: float
    stock: bool = False


@dataclass(frozen=True, kw_only=True)
class Cell:
    name: str
    until: float  # The cell is forgotten if no conductor lists it again by this time.
    answered_until: float
    services: tuple[Service, ...]


PROCESSES = Members("conductor", Process)
CELLS = Members("cell", Cell)
COMPUTES_OF_CELLS = Members("cell_computes", tuple[str, ...])
_TURN = Members("turn", float)
_HOLDBACKS = Members("holdbacks", tuple[str, ...])
_COMPUTES_ASKED = Members("computes_asked", float)


def live_cells(connection: sa.Connection, now: float) -> dict[str, Cell]:
    return {key: cell for key, cell in CELLS.all(connection).items() if now < cell.until}


def record(
    connection: sa.Connection, report: ConductorReport, bus: str, now: float, worker_now: float
) -> Receipt:
    """Store a report, and judge every conductor again. `now` is by the ledger's clock."""
    _TURN.put(connection, "", now)  # The lock of this row lets one report in at a time.
    processes = PROCESSES.all(connection)
    last = processes.get(report.process)
    if last is None or report.batch > last.batch:
        counts.add_fallbacks(connection, report.fallbacks, now)
    if not (last and last.left):  # A report can be overtaken by the goodbye.
        processes[report.process] = _process(report, bus, now, last)
        PROCESSES.put(connection, report.process, processes[report.process])

    stored = CELLS.all(connection)
    cells = stored if report.cells is None else _counted(stored, report, now)
    names = [EARLIER_REPORT + each.host for cell in cells.values() for each in cell.services]
    judge = _Judge(
        latest=_latest(processes.values()),
        earlier={
            name.removeprefix(EARLIER_REPORT): until - worker_now + now
            for name, until in reports.expiries(connection, NOVA, names).items()
        },
        workers=tuple(workers.WORKERS.all(connection).values()),
        bus=bus,
        now=now,
        grace=report.seconds,
    )
    cells = {key: judge.cell(cell) for key, cell in cells.items()}
    for key in stored.keys() - cells.keys():
        CELLS.remove(connection, key)
        COMPUTES_OF_CELLS.remove(connection, key)
    for key, cell in cells.items():
        if cell != stored.get(key):
            CELLS.put(connection, key, cell)

    held = _holdbacks(processes.values(), cells.values(), now)
    _publish(connection, {name: until - now + worker_now for name, until in held.items()})
    _forget_old(connection, processes, cells.values(), now)
    return Receipt(now=now, wants_computes=_note_computes(connection, report, now))


def _process(report: ConductorReport, bus: str, now: float, last: Process | None) -> Process:
    return Process(
        service=report.service,
        host=report.host,
        release=report.release,
        bus=bus,
        seen_at=now,
        until=now + (LEAVING_SECONDS if report.leaving else report.seconds),
        holdbacks=report.holdbacks,
        batch=max(report.batch, last.batch if last else 0),
        clock_ahead=report.clock_ahead,
        left=report.leaving,
    )


def _counted(stored: Mapping[str, Cell], report: ConductorReport, now: float) -> dict[str, Cell]:
    """A cell that does not answer keeps the conductors that it had."""
    until = now + report.seconds

    def update(census: CellCensus) -> Cell:
        old = stored.get(census.id) or Cell(name="", until=0, answered_until=0, services=())
        if census.conductors is None:
            return replace(old, name=census.name, until=until)
        stock = {each.id for each in old.services if each.stock}
        services = tuple(
            Service(
                id=row.id,
                host=row.host,
                up=row.up,
                heartbeat_at=now - row.silent_seconds,
                stock=row.id in stock,
            )
            for row in census.conductors
        )
        return Cell(name=census.name, until=until, answered_until=until, services=services)

    return {census.id: update(census) for census in report.cells or ()}


@dataclass(frozen=True, kw_only=True)
class _Judge:
    latest: Mapping[str, Process]  # By service.
    earlier: Mapping[str, float]  # When each host's report of the first release ends.
    workers: tuple[workers.WorkerRow, ...]
    bus: str
    now: float
    grace: float  # How long a conductor may take to report after its bus is back.

    def cell(self, cell: Cell) -> Cell:
        services = tuple(replace(each, stock=self._is_stock(each)) for each in cell.services)
        return replace(cell, services=services)

    def _is_stock(self, service: Service) -> bool:
        claims = []  # Until when the service was known to be ours, on which bus, and if it left.
        if process := self.latest.get(service.id):
            claims.append((process.until, process.bus, process.left))
        if service.host in self.earlier:
            claims.append((self.earlier[service.host], self.bus, False))
        if not claims:
            return True
        until, bus, left = max(claims)
        if self.now < until:
            return False
        since = workers.serving_since(self.workers, bus, self.now)
        if service.stock or since is None:
            return service.stock
        return service.heartbeat_at > (until if left else max(until, since + self.grace))


def _latest(processes: Iterable[Process]) -> dict[str, Process]:
    """The process of each service whose report lasts longest."""
    return {each.service: each for each in sorted(processes, key=lambda each: each.until)}


def _holdbacks(processes: Iterable[Process], cells: Iterable[Cell], now: float) -> dict[str, float]:
    """The name of each report that holds the stage back, and when it ends."""
    found, cell_of = {}, {}
    for cell in cells:
        for service in cell.services:
            cell_of[service.id] = cell.name
            if service.stock and service.up:
                found[f"{STOCK_CONDUCTOR}{service.host} (cell {cell.name})"] = cell.until
    for process in sorted(processes, key=lambda each: each.until):
        place = f"{process.host} (cell {cell_of.get(process.service, 'unknown')})"
        for setting in () if process.left else process.holdbacks:
            found[f"{setting}{SETTING_REPORT}{place}"] = process.until
    return {name[:255]: until for name, until in found.items() if now < until}


def _publish(connection: sa.Connection, held: Mapping[str, float]) -> None:
    before = set(_HOLDBACKS.all(connection).get("", ()))
    for name in before - held.keys():
        reports.withdraw(connection, NOVA, name)
    for name, until in held.items():
        reports.put(connection, NOVA, name, 0, until)
    if before != held.keys():
        _HOLDBACKS.put(connection, "", tuple(held))


def _forget_old(
    connection: sa.Connection, processes: Mapping[str, Process], cells: Iterable[Cell], now: float
) -> None:
    """The last process of a service stays, as the proof that the service was ours."""
    latest = _latest(processes.values())
    known = {service.id for cell in cells for service in cell.services}
    for name, process in processes.items():
        needed = process.service in known and latest[process.service] is process
        if now > process.until + workers.KEPT_SECONDS and not needed:
            PROCESSES.remove(connection, name)


def _note_computes(connection: sa.Connection, report: ConductorReport, now: float) -> bool:
    """Return whether this conductor must list the computes. The list is long, so only one does."""
    if not report.cells or report.leaving:
        return False
    for census in report.cells:
        if census.computes is not None:
            COMPUTES_OF_CELLS.put(connection, census.id, census.computes)
    if abs(now - _COMPUTES_ASKED.all(connection).get("", 0)) < COMPUTES_SECONDS:
        return False
    _COMPUTES_ASKED.put(connection, "", now)
    return True
