"""A worker's part in `portctl status`: the row that it writes, and its answer."""

import contextlib
import logging
import socket
import threading
from dataclasses import replace

from flows.model import Stage
from flows.model.errors import PortError
from orchestrator.clients.cloud import Cloud
from orchestrator.conductor.calls import Holdback, status_of
from orchestrator.conductor.gate import Gate
from orchestrator.conductor.runner import Runner
from orchestrator.monitoring.nova import release
from orchestrator.monitoring.status import cloud_checks, service_checks
from orchestrator.monitoring.status.messages import Account, Member, Role, Status, WorkerRow
from orchestrator.store import counts, documents
from orchestrator.store.schema import members

LOG = logging.getLogger(__name__)

WRITE_SECONDS = 3.0
LIVE_SECONDS = 12.0
KEPT_SECONDS = 600.0  # How long a process that died without a word is still listed.


class Fleet:
    def __init__(self, runner: Runner, gate: Gate) -> None:
        self._runner, self._gate, self._database = runner, gate, gate.reports.database
        self.bus, self.bus_answers, self.account = "", False, Account()
        self._started_at: float | None = None  # When this worker wrote its first row.
        self._lock, self._left = threading.Lock(), False

    def now(self) -> float:
        return self._database.time(self._runner.system)

    def announce(self) -> None:
        """Write this worker's own row."""
        with self._lock:
            if self._left:
                return
            now = self.now()
            if self._started_at is None:
                rows = self._rows()
                self._remove(*(name for name in rows if now - rows[name].seen_at > KEPT_SECONDS))
            facts = WorkerRow(
                host=socket.gethostname(),
                release=release(),
                bus=self.bus,
                started_at=self._started_at or now,
                seen_at=now,
                bus_answers=self.bus_answers,
                holdbacks=tuple(self._holdbacks()),
                account=self.account,
            )
            row = {"kind": "worker", "name": self._runner.worker, "facts": documents.dump(facts)}
            self._database.write(self._database.upsert(members, row))
            self._started_at = facts.started_at

    def leave(self) -> None:
        with self._lock, contextlib.suppress(PortError):
            self._left = True
            if self._started_at is not None:
                self._remove(self._runner.worker)

    def _remove(self, *names: str) -> None:
        self._database.write(members.delete().where(members.c.name.in_(names)))

    def _rows(self) -> dict[str, WorkerRow]:
        found = {}
        for row in self._database.read(members.select()):
            with contextlib.suppress(PortError):  # That worker's next report replaces the row.
                found[row.name] = documents.load(row.facts, WorkerRow, "worker")
        return found

    def note_account(self, account: Account) -> None:
        was_refused = self.account.refused
        if not (was_refused and account.error):  # An outage of Keystone does not end a refusal.
            self.account = account
        if account.error and account.refused and not was_refused:
            LOG.error("%s %s", account.error.message, service_checks.NEW_PASSWORD)
        elif was_refused and not account.error:
            LOG.info("Keystone accepts the account again.")

    def _holdbacks(self) -> list[Holdback]:
        reason = "Keystone refuses the account"
        refusal = Holdback(name="[neutron] password", stage=Stage.COMPUTE, reason=reason)
        return self._gate.own_holdbacks() + ([refusal] if self.account.refused else [])

    def workers(self) -> tuple[dict[str, WorkerRow], dict[str, WorkerRow]]:
        """Return the workers that are listed, and those of them that are live.

        One that has died lately is listed, unless it was started again.
        """
        if self.bus and self._started_at is None:
            self.announce()
        now, rows = self.now(), self._rows()

        def replaced(old: WorkerRow) -> bool:
            return now - old.seen_at > WRITE_SECONDS + 1 and any(
                (new.host, new.bus) == (old.host, old.bus) and new.started_at >= old.seen_at
                for new in rows.values()
                if new.seen_at > old.seen_at
            )

        listed = {
            name: row
            for name, row in sorted(rows.items())
            if now - row.seen_at <= KEPT_SECONDS and not replaced(row)
        }
        live = {name: row for name, row in listed.items() if now - row.seen_at <= LIVE_SECONDS}
        return listed, live

    def status(self, cloud: Cloud | None) -> Status:
        """Its gate is that of the service's callers, before their computes' reports."""
        if self.bus:  # This call has come over that bus.
            self.bus_answers = True
            self.announce()
        account = self.account
        of_cloud = cloud_checks.run(None if account.error else cloud)
        listed, live = self.workers()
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
                service_checks.ledger(self._database.revision()),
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
                    stage=status_of(row.holdbacks).stage,
                    up=name in live,
                    last_report=row.seen_at,
                )
                for name, row in listed.items()
            ),
            fallbacks=dict(counts.fallbacks(self._database, self.now()).most_common()),
        )
