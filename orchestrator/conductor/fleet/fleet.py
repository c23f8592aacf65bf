"""A worker's part in the fleet: it takes reports, writes its own, and answers `portctl status`."""

import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

import sqlalchemy as sa

from flows.checks import validation
from flows.model import NOVA, Stage
from flows.model.errors import Code, PortError
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.survey import NovaService, Survey
from orchestrator.conductor.calls import GateStatus, Holdback
from orchestrator.conductor.fleet import cloud_checks, conductors, fleet_checks, limits
from orchestrator.conductor.fleet.messages import Check, ConductorReport, Receipt, Result, Status
from orchestrator.conductor.fleet.roster import COMPUTES, ComputeRow, Roster
from orchestrator.conductor.fleet.workers import Account, Presence
from orchestrator.conductor.gate import Gate, status_of
from orchestrator.conductor.runner import Runner
from orchestrator.store import counts
from orchestrator.store.database import Duplicate
from orchestrator.store.members import ledger_time

LOG = logging.getLogger(__name__)

T = TypeVar("T")


def log_in(cloud: Cloud) -> Account:
    if not cloud.has_credentials:
        return Account()
    try:
        return Account(roles=Survey(cloud).log_in())
    except PortError as error:
        return Account(error=error.fault)


class Fleet:
    """`cloud` returns the worker's present cloud, or None if it does not use Neutron."""

    def __init__(self, runner: Runner, gate: Gate, cloud: Callable[[], Cloud | None]) -> None:
        self._runner, self._gate, self._cloud = runner, gate, cloud
        self.database, self._system = gate.reports.database, runner.system
        self.presence = Presence(self.database, self._system, runner.worker)

    def announce(self) -> None:
        """Write this worker's own row."""
        base_mac = cloud_checks.mac_prefix(self._runner.settings.base_mac)
        holdbacks = [*self._gate.own_holdbacks(), *self._refusals()]
        self.presence.write(holdbacks, base_mac, self._gate.rollout)

    def check_account(self) -> None:
        if cloud := self._cloud():
            account = log_in(cloud)
            if cloud is self._cloud():  # Or else a reload has brought other credentials meanwhile.
                self.note_account(account)

    def note_account(self, account: Account) -> None:
        was_refused = self.presence.account.refused
        if not (was_refused and account.error):  # An outage of Keystone does not end a refusal.
            self.presence.account = account
        if account.error and account.refused and not was_refused:
            LOG.error("%s %s", account.error.message, fleet_checks.NEW_PASSWORD)
        elif was_refused and not account.error:
            LOG.info("Keystone accepts the account again.")

    def _refusals(self) -> list[Holdback]:
        """Nova takes stock's path after each request that such a worker fails."""
        reason = "Keystone refuses the account"
        refusal = Holdback(name="[neutron] password", stage=Stage.COMPUTE, reason=reason)
        return [refusal] if self.presence.account.refused else []

    def report_conductor(self, report: ConductorReport) -> Receipt:
        limits.check_report(report)
        receipt = self._write(
            lambda connection, now: conductors.record(
                connection, report, self.presence.bus, now, self._system.now()
            )
        )
        return replace(receipt, rollout=self._gate.rollout)

    def report_compute(self, host: str, release: str) -> None:
        host, release = validation.text("name", host), validation.text("release", release)
        self._write(lambda c, now: COMPUTES.put(c, host, ComputeRow(release, now)))

    def report_audit(self, findings: Mapping[str, int]) -> None:
        limits.check_counts("kinds of finding", findings)
        self._write(lambda connection, now: counts.put_findings(connection, findings, now))

    def _write(self, write: Callable[[sa.Connection, float], T], *, again: bool = True) -> T:
        try:
            with self.database.transaction() as connection:
                return write(connection, ledger_time(connection, self._system))
        except Duplicate:  # Another worker has just made the same row.
            if again:
                return self._write(write, again=False)
            raise PortError(Code.CONCURRENT_UPDATE, "Another report came at once.") from None

    def roster(self) -> Roster:
        if self.presence.is_overdue:
            self.announce()
        return Roster.read(self._gate.reports, self._system)

    def in_force(self, roster: Roster) -> GateStatus:
        """The stage that Nova's requests get. Both `status` and the metrics show this one."""
        own = status_of([*self._gate.status(NOVA).holdbacks, *self._refusals()])
        return roster.in_force(own, has_nova=self._has_nova())

    def _has_nova(self) -> bool:
        cloud = self._cloud()
        try:
            return bool(cloud and cloud.has_credentials and cloud.nova().present())
        except PortError:
            return True

    def check_base_mac(self, cloud: Cloud) -> Check:
        def made_by_us(ports: list[str]) -> Collection[str]:
            return {use.port_id for use in self._runner.ledger.uses(ports) if use.made_by_us}

        ours = self._runner.settings.base_mac
        check = partial(cloud_checks.base_mac, Survey(cloud), ours, made_by_us)
        return cloud_checks.attempt("base_mac", "neutron", check)

    def status(self) -> Status:
        self._runner.journal.check_writable()
        self.check_account()
        if self.presence.bus:  # This call has come over that bus.
            self.presence.bus_answers = True
            self.announce()
        in_nova: list[NovaService] = []
        of_cloud, has_nova = self._cloud_checks(in_nova), self._has_nova()
        roster = self.roster()
        with self.database.transaction() as connection:
            computes = COMPUTES.all(connection)
            hosts = conductors.COMPUTES_OF_CELLS.all(connection)
            fallbacks = counts.recent_fallbacks(connection, roster.now)
        cell_of = {host: c.name for key, c in roster.cells.items() for host in hosts.get(key, ())}
        accounts = {name: row.account for name, row in roster.live_workers.items()}
        if not accounts or self.presence.account.error:  # portctl's account is not the workers'.
            accounts[self._runner.worker] = self.presence.account
        gate, of_conductors = self.in_force(roster), list(roster.conductor_members(in_nova))
        return Status(
            gate=gate,
            checks=(
                fleet_checks.ledger(self.database.revision()),
                *fleet_checks.buses(roster),
                *fleet_checks.worker_rows(roster),
                *fleet_checks.accounts(accounts),
                *of_cloud,
                *(
                    fleet_checks.conductor_rows(roster, of_conductors, set(cell_of.values()))
                    if has_nova or of_conductors
                    else ()
                ),
                fleet_checks.clocks(roster),
                *fleet_checks.stage(gate),
                fleet_checks.rollout(roster, self._gate.rollout),
            ),
            members=(
                *roster.worker_members(),
                *of_conductors,
                *roster.compute_members(in_nova, computes, cell_of),
            ),
            fallbacks=dict(fallbacks.most_common()),
        )

    def _cloud_checks(self, in_nova: list[NovaService]) -> list[Check]:
        cloud = self._cloud()
        if not (cloud and cloud.has_credentials) or self.presence.account.error:
            reason = "There is no working account for it."
            names = "neutron", "placement", "nova", "base_mac"
            return [Check(name, Result.SKIP, reason) for name in names]
        survey, attempt = Survey(cloud), cloud_checks.attempt

        def nova() -> Check:
            if not cloud.nova().present():
                return Check("nova", Result.SKIP, "The catalog has no compute service.")
            return cloud_checks.nova(survey, in_nova)

        chosen = partial(cloud_checks.chosen, cloud, self._gate.rollout)
        checks: list[Callable[[], Check]] = [
            partial(attempt, "neutron", "neutron", partial(cloud_checks.neutron, survey)),
            partial(attempt, "placement", "placement", partial(cloud_checks.placement, survey)),
            partial(attempt, "nova", "nova", nova),
            partial(self.check_base_mac, cloud),
        ]
        if self._gate.rollout.projects or self._gate.rollout.networks:
            checks.append(partial(attempt, "rollout", "neutron", chosen))
        return self._system.map(lambda check: check(), checks)
