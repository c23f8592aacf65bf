"""One reading of the ledger: who belongs to the fleet, and which stage Nova's requests get."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from typing_extensions import Self

from flows.model import HAND_OFF_VERSION, NOVA, Stage
from flows.runtime.gateways import System
from orchestrator.clients.survey import NovaService
from orchestrator.conductor import gate
from orchestrator.conductor.calls import GateStatus, Holdback
from orchestrator.conductor.fleet import conductors, workers
from orchestrator.conductor.fleet.conductors import EARLIER_REPORT, Cell, Process
from orchestrator.conductor.fleet.messages import EARLIER, STOCK, Member, Role
from orchestrator.conductor.fleet.workers import WorkerRow
from orchestrator.store.members import Members, ledger_time
from orchestrator.store.reports import Reports

UNKNOWN = "unknown"


@dataclass(frozen=True)
class ComputeRow:
    release: str
    seen_at: float


COMPUTES = Members("compute", ComputeRow)


@dataclass(frozen=True)
class Roster:
    now: float
    workers: dict[str, WorkerRow]
    processes: Sequence[Process]  # Oldest report first.
    cells: dict[str, Cell]
    reports: dict[str, int]

    @classmethod
    def read(cls, reports: Reports, system: System) -> Self:
        current = reports.current(NOVA, system.now())
        with reports.database.transaction() as connection:
            now = ledger_time(connection, system)
            return cls(
                now,
                workers.listed(connection, now),
                sorted(conductors.PROCESSES.all(connection).values(), key=lambda p: p.seen_at),
                conductors.live_cells(connection, now),
                current,
            )

    @property
    def live_workers(self) -> dict[str, WorkerRow]:
        return {name: row for name, row in self.workers.items() if row.is_live(self.now)}

    @property
    def live_processes(self) -> list[Process]:
        return [each for each in self.processes if each.is_live(self.now)]

    @property
    def earlier_hosts(self) -> set[str]:
        """The hosts that run a conductor of the first release."""
        names = (name for name in self.reports if " (cell " not in name)
        return {n.removeprefix(EARLIER_REPORT) for n in names if n.startswith(EARLIER_REPORT)}

    @property
    def has_census(self) -> bool:
        return bool(self.cells and self.live_processes)

    def in_force(self, status: GateStatus, *, has_nova: bool) -> GateStatus:
        """Add to one worker's gate what keeps requests from it, and what other workers allow."""
        more = []
        if not self.live_workers:
            reason = "no worker serves from this ledger"
            more.append(Holdback(name="port-conductor", stage=Stage.COMPUTE, reason=reason))
        if has_nova and not (self.has_census or self.earlier_hosts):
            reason = "no port-nova-conductor that takes boots has reported"
            more.append(Holdback(name="port-nova-conductor", stage=Stage.COMPUTE, reason=reason))
        for name, row in self.live_workers.items():
            more += [
                replace(each, reason=f"{each.reason} on worker {name}")
                for each in row.holdbacks
                if each not in status.holdbacks
            ]
        return gate.status_of([*status.holdbacks, *more])

    def worker_members(self) -> Iterator[Member]:
        cell_of = self._cells_of_services()
        for name, row in self.workers.items():
            served = {cell_of.get(p.service) for p in self.processes if p.bus == row.bus}
            yield Member(
                role=Role.WORKER,
                name=name,
                version=row.release,
                cell=", ".join(sorted(filter(None, served))) or None,
                stage=gate.status_of(row.holdbacks).stage,
                up=row.is_live(self.now),
                last_report=row.seen_at,
            )

    def conductor_members(self, in_nova: Sequence[NovaService]) -> Iterator[Member]:
        """Nova's API names no cell, so its list is used only if no conductor gives us one."""
        hosts = set()
        for cell in sorted(self.cells.values(), key=lambda each: each.name):
            for service in sorted(cell.services, key=lambda each: each.host):
                hosts.add(service.host)
                if service.stock:
                    yield _stock_conductor(service.host, cell.name, service.up)
                else:
                    yield self._our_conductor(service.id, service.host, cell.name, service.up)
        listed = self._cells_of_services()
        for key, host in {p.service: p.host for p in self.live_processes}.items():
            if key not in listed:
                hosts.add(host)
                yield self._our_conductor(key, host, None, True)
        for host in sorted(self.earlier_hosts - hosts):
            yield self._our_conductor("", host, None, True)
        known = hosts | self.earlier_hosts
        for each in () if self.has_census else in_nova:
            if each.binary == "nova-conductor" and each.host not in known:
                yield _stock_conductor(each.host, None, each.up)

    def _our_conductor(self, service: str, host: str, cell: str | None, up: bool) -> Member:
        ever = [each for each in self.processes if each.service == service]
        live = [each for each in ever if each.is_live(self.now)]
        if live or (ever and host not in self.earlier_hosts):
            version = ", ".join(sorted({each.release for each in live or ever[-1:]}))
            held = any(each.holdbacks for each in live)
        else:
            version, ever = EARLIER, []
            held = any(
                name.endswith(conductors.SETTING_REPORT + host) and allowed < HAND_OFF_VERSION
                for name, allowed in self.reports.items()
            )
        return Member(
            role=Role.CONDUCTOR,
            name=host,
            version=version,
            cell=cell,
            stage=Stage.COMPUTE if held else Stage.BIND,
            up=up or bool(live),
            last_report=ever[-1].seen_at if ever else None,
        )

    def compute_members(
        self, in_nova: Sequence[NovaService], rows: dict[str, ComputeRow], cell_of: dict[str, str]
    ) -> Iterator[Member]:
        upgraded = {
            name: version
            for name, version in self.reports.items()
            if not (conductors.SETTING_REPORT in name or name.startswith(gate.STOCK_CONDUCTOR))
        }
        up = {each.host: each.up for each in in_nova if each.binary == "nova-compute"}
        for host in sorted(up.keys() | upgraded.keys()):
            row = rows.get(host)
            if host in upgraded:
                version = row.release if row else EARLIER
            else:
                version = STOCK if up[host] else UNKNOWN
            yield Member(
                role=Role.COMPUTE,
                name=host,
                version=version,
                cell=cell_of.get(host),
                stage=gate.stage_of(upgraded.get(host, HAND_OFF_VERSION)),
                up=up.get(host, True),
                last_report=row.seen_at if row else None,
            )

    def _cells_of_services(self) -> dict[str, str]:
        return {each.id: cell.name for cell in self.cells.values() for each in cell.services}


def _stock_conductor(host: str, cell: str | None, up: bool) -> Member:
    version = STOCK if up else UNKNOWN
    return Member(
        role=Role.CONDUCTOR, name=host, version=version, cell=cell, stage=Stage.COMPUTE, up=up
    )
