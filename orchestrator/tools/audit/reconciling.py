"""Update a restored, old or empty ledger to match the cloud.

Nova's servers are left out. Nova's database is their record, and the ledger has only their history.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from flows.checks import validation
from flows.model import State, markers
from flows.model.enums import StrEnum
from flows.model.errors import Code, PortError
from flows.model.record import Record
from flows.model.resources import Port
from flows.reconcile import record_drift
from flows.reconcile.apply import apply
from flows.reconcile.facts import Facts, Trees, Work
from flows.reconcile.findings import Action, Finding, Kind
from flows.reconcile.plan import plan
from orchestrator.clients.inventory import Inventory, read_each
from orchestrator.rpc.client import Client
from orchestrator.store.rows import is_damaged

KINDS = (Kind.UNRECORDED, Kind.OUTDATED, Kind.UNLISTED_PORT, Kind.UNLISTED_ALLOCATION)


class Result(StrEnum):
    PLANNED = "planned"
    ADOPTED = "adopted"
    FORGOTTEN = "forgotten"
    DELETED = "deleted"
    BUSY = "busy"
    MANUAL = "manual"
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class Difference:
    facts: Facts
    finding: Finding
    result: Result
    detail: str = ""

    @property
    def caller(self) -> str:
        return _caller(self.facts.record, self.facts.ports)

    @property
    def ledger(self) -> str:
        if not (record := self.facts.record):
            return "no record"
        return record_drift.describe(record.state, record.host, record.seen_ports)

    @property
    def remains(self) -> bool:
        return self.result in (Result.PLANNED, Result.MANUAL, Result.FAILED)


class Reconciler:
    def __init__(self, cloud: Inventory, ledger: Client) -> None:
        self._cloud, self._ledger = cloud, ledger

    def differences(self) -> list[Difference]:
        """Return the differences. Raise if a service does not answer."""
        records = {each.server: each for each in self._ledger.list_records()}
        named = defaultdict(list)
        for port in self._cloud.ports.ports():
            if key := _server_of(port):
                named[key].append(port)
        listed = [_facts(key, records.get(key), named[key]) for key in sorted({*records, *named})]
        found = [_damaged(each) for each in listed if each.record and is_damaged(each.record)]
        whole = [each for each in listed if not (each.record and is_damaged(each.record))]
        # The lists were read at different times, so each difference must be checked again.
        suspects = [each.server for each in whole if plan(each, KINDS)]
        found += [each for some in read_each(self._examine, suspects) for each in some]
        return found + self._unlisted_allocations({markers.consumer(key) for key in named})

    def _unlisted_allocations(self, with_ports: set[str]) -> list[Difference]:
        """Only a read of each consumer shows its type. A port explains almost all of Nova's."""
        providers = self._cloud.providers.providers()
        consumers = self._cloud.allocations(providers).keys() - with_ports
        for record in self._ledger.list_records():  # Each is stored before its claim is made.
            consumers -= {record.consumer, *record.claims}
            consumers -= {each for debt in record.debts for each in debt.consumers}
        trees = Trees(names={key: each.name for key, each in providers.items()})
        return [
            _difference(facts, finding)
            for held in read_each(self._cloud.placement.allocation, sorted(consumers))
            for facts in [Facts(server=held.consumer, allocation=held, trees=trees)]
            for finding in plan(facts, KINDS)
        ]

    def apply(self, planned: Difference) -> list[Difference]:
        """Read the server again, and take the action. Return no rows if the difference is gone."""
        found = self._examine(planned.facts.server)
        same = [each for each in found if each.finding.id == planned.finding.id]
        return [self._apply(each) if each.result is Result.PLANNED else each for each in same]

    def _examine(self, key: str) -> list[Difference]:
        running = self._ledger.list_operations(key, running=True)
        record = self._ledger.get_record(key)
        named = [
            port
            for query in ({"device_id": key}, {"description": markers.description(key)})
            for port in self._cloud.ports.ports(query)
            if _server_of(port) == key and bool(port.device_id) == ("device_id" in query)
        ]
        facts = _facts(key, record, named)
        found = [_difference(facts, finding) for finding in plan(facts, KINDS)]
        if activity := f"{running[0].kind} is running" if running else _activity(facts):
            return [replace(each, result=Result.BUSY, detail=activity) for each in found]
        return found

    def _apply(self, found: Difference) -> Difference:
        server = found.facts.server
        try:
            if found.finding.action is Action.DELETE_PORT:
                apply(self._cloud.run(server, found.caller), found.facts, found.finding)
                return replace(found, result=Result.DELETED)
            # Only a worker can write a record. It asks the reconciler again, under its lease.
            adopted = replace(self._ledger, caller=found.caller).adopt(server)
        except PortError as error:
            if error.retryable and error.code is not Code.CONCURRENT_UPDATE:
                raise
            return replace(found, result=Result.FAILED, detail=error.message)
        if any(each.finding.action is Action.ADOPT for each in self._examine(server)):
            detail = "the record still differs from the cloud; see `portctl show`"
            return replace(found, result=Result.FAILED, detail=detail)
        gone = adopted.state is State.RELEASED
        return replace(found, result=Result.FORGOTTEN if gone else Result.ADOPTED)


def _caller(record: Record | None, ports: Sequence[Port]) -> str:
    """The server's caller. It is "" if neither the ledger nor a port names one."""
    if record and record.live:
        return record.caller
    owners = (port.device_owner for port in ports)
    ours = sorted(each for each in owners if each.startswith(markers.OWNER_PREFIX))
    return ours[0].removeprefix(markers.OWNER_PREFIX) if ours else ""


def _facts(key: str, record: Record | None, named: Sequence[Port]) -> Facts:
    """Anyone can set a device_id, so the project must match. Nova's ports are its sweep's."""
    project = record.request.project_id if record and record.live else ""
    is_ours = bool(_caller(record, named))
    ports = (p for p in named if project in ("", p.project_id) and (is_ours or not p.device_id))
    return Facts(server=key, record=record, ports=tuple(ports), work=Work(kind=record_drift.SURVEY))


def _difference(facts: Facts, finding: Finding) -> Difference:
    result = Result.MANUAL if finding.kept else Result.PLANNED
    return Difference(facts=facts, finding=finding, result=result, detail=finding.kept)


def _damaged(facts: Facts) -> Difference:
    assert facts.record
    return _difference(
        facts,
        Finding(
            kind=Kind.OUTDATED,
            server=facts.server,
            expected="",
            actual="not compared",
            action=Action.ADOPT,
            kept=facts.record.undecided,
        ),
    )


def _activity(facts: Facts) -> str | None:
    """A caller cannot be asked. If its hold has lapsed, the record is undecided."""
    if not ((record := facts.record) and record.live):
        return None
    if len({port.host for port in facts.ports if markers.is_given(port, facts.server)}) > 1:
        return record_drift.SPLIT
    if record.undecided:
        return None
    if record.move:
        return "moving"
    return None if record.state is State.COMMITTED else "building"


def _server_of(port: Port) -> str | None:
    """Return the server that the port names, or None if that is not a valid server id."""
    key = markers.named_server(port)
    try:
        return key if validation.server(key) == key else None
    except PortError:
        return None
