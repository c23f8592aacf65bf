"""A worker's part in `portctl status`: its own row, the counts, and its answer."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace

import sqlalchemy as sa

from flows.model import Stage
from flows.model.errors import Code, PortError
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.survey import Survey
from orchestrator.conductor.calls import Holdback, status_of
from orchestrator.conductor.gate import Gate
from orchestrator.conductor.runner import Runner
from orchestrator.monitoring.status import cloud_checks, service_checks, workers
from orchestrator.monitoring.status.messages import Member, Role, Status
from orchestrator.monitoring.status.workers import Account, Presence, WorkerRow
from orchestrator.store import counts
from orchestrator.store.database import Duplicate
from orchestrator.store.members import ledger_time

LOG = logging.getLogger(__name__)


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
        self.presence.write(self._holdbacks())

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
            LOG.error("%s %s", account.error.message, service_checks.NEW_PASSWORD)
        elif was_refused and not account.error:
            LOG.info("Keystone accepts the account again.")

    def _holdbacks(self) -> list[Holdback]:
        reason = "Keystone refuses the account"
        refusal = Holdback(name="[neutron] password", stage=Stage.COMPUTE, reason=reason)
        return self._gate.own_holdbacks() + ([refusal] if self.presence.account.refused else [])

    def count_fallbacks(self, reasons: Mapping[str, int]) -> None:
        self._write(lambda connection, now: counts.add_fallbacks(connection, reasons, now))

    def report_audit(self, findings: Mapping[str, int]) -> None:
        self._write(lambda connection, now: counts.put_findings(connection, findings, now))

    def _write(self, write: Callable[[sa.Connection, float], None], *, again: bool = True) -> None:
        try:
            with self.database.transaction() as connection:
                write(connection, ledger_time(connection, self._system))
        except Duplicate:  # Another worker has just made the same row.
            if not again:
                raise PortError(Code.CONCURRENT_UPDATE, "Another report came at once.") from None
            self._write(write, again=False)

    def workers(self) -> tuple[dict[str, WorkerRow], dict[str, WorkerRow]]:
        """Return the workers that are listed, and those of them that are live."""
        if self.presence.is_overdue:
            self.announce()
        with self.database.transaction() as connection:
            now = ledger_time(connection, self._system)
            listed = workers.listed(connection, now)
        return listed, {name: row for name, row in listed.items() if row.is_live(now)}

    def status(self) -> Status:
        """Its gate is that of the service's callers, before their computes' reports."""
        self._runner.journal.check_writable()
        self.check_account()
        if self.presence.bus:  # This call has come over that bus.
            self.presence.bus_answers = True
            self.announce()
        cloud, account = self._cloud(), self.presence.account
        usable = cloud and cloud.has_credentials and not account.error
        of_cloud = cloud_checks.run(cloud if usable else None)
        listed, live = self.workers()
        with self.database.transaction() as connection:
            fallbacks = counts.recent_fallbacks(connection, ledger_time(connection, self._system))
        accounts = {name: row.account for name, row in live.items()}
        if not accounts or account.error:  # portctl's account is not the workers'.
            accounts[self._runner.worker] = account
        own = self._holdbacks()
        of_others = [
            replace(each, reason=f"{each.reason} on worker {name}")
            for name, row in live.items()
            for each in row.holdbacks
            if each not in own
        ]
        return replace(
            of_cloud,
            gate=status_of(own + of_others),
            checks=(
                service_checks.ledger(self.database.revision()),
                *service_checks.buses(live),
                *service_checks.worker_rows(listed, live),
                *service_checks.cleanup(self._runner.pause.status()),
                *service_checks.accounts(accounts),
                *of_cloud.checks,
            ),
            members=tuple(
                Member(
                    role=Role.WORKER,
                    name=name,
                    version=row.release,
                    cell=None,
                    stage=status_of(row.holdbacks).stage,
                    up=name in live,
                    last_report=row.seen_at,
                )
                for name, row in listed.items()
            ),
            fallbacks=dict(fallbacks.most_common()),
        )
