"""The conductor's calls that run no operation. Those that read only the ledger import no graph."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from flows.checks import validation
from flows.model import HAND_OFF_VERSION, HandOff, hand_off
from flows.model.clouds import CloudName
from flows.model.errors import Code, PortError
from flows.model.record import Record
from flows.runtime.gateways import System
from orchestrator.conductor.calls import other_caller
from orchestrator.store.database import Database
from orchestrator.store.journal import Journal
from orchestrator.store.ledger import Ledger
from orchestrator.store.owner import Owner
from orchestrator.store.pause import Pause
from orchestrator.store.reports import Reports
from orchestrator.store.rows import PAGE, CleanupStatus, Operation, PortUse, is_damaged

MAX_IDS = 10_000
LONGEST_REPORT = 3600.0
PACED_REPORTS_PER_SECOND = 10


def _few(what: str, values: Sequence[str]) -> Sequence[str]:
    if len(values) > MAX_IDS:
        raise PortError(
            Code.INVALID_REQUEST,
            f"The call names more than {MAX_IDS} {what}. Split it into smaller calls.",
        )
    return values


def _limit(value: int) -> int:
    return max(1, min(value, PAGE))


def _listed(record: Record) -> HandOff:
    described = hand_off.describe(record, {})
    return replace(described, failure=record.failure) if is_damaged(record) else described


class Queries:
    def __init__(
        self,
        database: Database,
        system: System,
        hold_seconds: float = 30,
        own_cloud: Callable[[], CloudName | None] = lambda: None,
    ) -> None:
        """`own_cloud` names the cloud of the service's account, which an empty ledger cannot."""
        self._own_cloud = own_cloud
        self._ledger, self._journal = Ledger(database), Journal(database, system)
        self._reports, self._system, self._hold_seconds = Reports(database), system, hold_seconds
        self._pause, self._owner = Pause(database, system, hold_seconds), Owner(database)

    def list_servers(self, after: str = "", limit: int = PAGE) -> list[HandOff]:
        return [_listed(record) for record in self.list_records(after, limit)]

    def list_records(self, after: str = "", limit: int = PAGE) -> list[Record]:
        return self._ledger.page(after and validation.server(after), _limit(limit))

    def get_record(self, server: str) -> Record | None:
        return self._ledger.get(validation.server(server))

    def cloud_name(self) -> CloudName | None:
        return self._own_cloud() or self._owner.name()

    def list_operations(
        self,
        server: str | None = None,
        running: bool = False,
        limit: int = 100,
        error: str | None = None,
    ) -> list[Operation]:
        """`error` selects the operations that failed with that code. An empty one selects all."""
        found = self._journal.latest(
            server=None if server is None else validation.server(server),
            running=running,
            limit=_limit(limit),
            error=error and validation.identifier("error code", error),
        )
        return [
            replace(each, outcome=each.outcome and replace(each.outcome, hand_off=None))
            for each in found
        ]

    def get_operation(self, operation_id: str) -> Operation:
        found = self._journal.get(validation.resource_id("operation", operation_id))
        if found is None:
            raise PortError(Code.OPERATION_NOT_FOUND, f"There is no operation {operation_id}.")
        return found

    def cancel_operation(self, operation_id: str) -> Operation:
        self._journal.cancel(self.get_operation(operation_id).id)
        return self.get_operation(operation_id)

    def port_uses(self, port_ids: Sequence[str]) -> list[PortUse]:
        ids = [validation.resource_id("port", each) for each in _few("ports", port_ids)]
        return self._ledger.uses(ids)

    def renew(self, caller: str, servers: Sequence[str]) -> None:
        caller, ids = other_caller(caller), list(map(validation.server, _few("servers", servers)))
        self._ledger.renew(caller, ids, self._system.now() + self._hold_seconds)

    def cleanup_status(self) -> CleanupStatus:
        return self._pause.status()

    def pause_cleanup(self, reason: str = "") -> CleanupStatus:
        self._pause.begin(validation.text("reason", reason or "an operator asked for it"))
        return self._pause.status()

    def resume_cleanup(self) -> CleanupStatus:
        self._pause.end()
        return self._pause.status()

    def report(
        self,
        caller: str,
        name: str,
        version: int = HAND_OFF_VERSION,
        seconds: float = 60.0,
        paced: bool = False,
    ) -> float | None:
        if not (0 <= seconds <= LONGEST_REPORT and 0 <= version < 2**15):
            raise PortError(
                Code.INVALID_REQUEST,
                f"Invalid report: version {version} for {seconds} seconds. The version must be "
                f"from 0 to {2**15 - 1}, and the time from 0 to {LONGEST_REPORT:.0f} seconds.",
            )
        caller, name = other_caller(caller), validation.text("name", name)
        if seconds:
            self._reports.put(caller, name, version, self._system.now() + seconds)
        else:
            self._reports.withdraw(caller, name)
        return self._reports.count(caller) / PACED_REPORTS_PER_SECOND if paced else None

    def extend_reports(self, caller: str, names: Sequence[str], seconds: float) -> None:
        if not (0 <= seconds <= LONGEST_REPORT and len(names) <= MAX_IDS):
            raise PortError(
                Code.INVALID_REQUEST,
                f"Invalid call: it extends {len(names)} reports by {seconds} seconds. Name at most "
                f"{MAX_IDS} reports, and give a time from 0 to {LONGEST_REPORT:.0f} seconds.",
            )
        self._reports.extend(
            other_caller(caller),
            [validation.text("name", name) for name in names],
            self._system.now() + seconds,
        )
