"""Update a restored, old or empty ledger to match the cloud. Only the ledger is changed.

Nova's servers are left out. Nova's database is their record, and the ledger has only their history.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from flows.checks import validation
from flows.model import HandOff, State, markers
from flows.model.enums import StrEnum
from flows.model.errors import Code, PortError
from flows.model.resources import Port
from orchestrator.clients.inventory import Inventory, read_each
from orchestrator.rpc.client import Client
from orchestrator.store.rows import is_damaged
from orchestrator.tools.audit.ownership import named_server


class Kind(StrEnum):
    UNRECORDED = "UNRECORDED"
    OUTDATED = "OUTDATED"
    UNLISTED_PORT = "UNLISTED_PORT"


class Result(StrEnum):
    PLANNED = "planned"
    ADOPTED = "adopted"
    FORGOTTEN = "forgotten"
    BUSY = "busy"
    MANUAL = "manual"
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class Subject:
    """Everything that the ledger and the cloud report about one server."""

    id: str
    record: HandOff | None
    named: Sequence[Port]  # The ports that name the server in their device_id or description.

    @property
    def live(self) -> HandOff | None:
        return self.record if self.record and self.record.state is not State.RELEASED else None

    @property
    def caller(self) -> str:
        """The server's caller. It is "" if neither the ledger nor a port names one."""
        if self.live:
            return self.live.caller
        owners = {port.device_owner for port in self.named}
        ours = sorted(each for each in owners if each.startswith(markers.OWNER_PREFIX))
        return ours[0].removeprefix(markers.OWNER_PREFIX) if ours else ""

    @property
    def ports(self) -> list[Port]:
        """The server's own ports. Anyone can set a device_id, so the project must match."""
        project = self.live.request.project_id if self.live else None
        return [
            each for each in self.named if _is_given(each) and project in (None, each.project_id)
        ]

    @property
    def host(self) -> str | None:
        if self.live and not self.ports:
            return self.live.host
        return next((port.host for port in self.ports if port.host), None)


@dataclass(frozen=True, kw_only=True)
class Difference:
    kind: Kind
    subject: Subject
    cloud: str
    result: Result = Result.PLANNED
    detail: str = ""

    @property
    def ledger(self) -> str:
        if not (record := self.subject.record):
            return "no record"
        return _describe(record.state, record.host, [each.port for each in record.ports])

    @property
    def remains(self) -> bool:
        return self.result in (Result.PLANNED, Result.MANUAL, Result.FAILED)


class Reconciler:
    def __init__(self, cloud: Inventory, ledger: Client) -> None:
        self._cloud, self._ledger = cloud, ledger

    def differences(self) -> list[Difference]:
        """Return the differences. Raise if Neutron or the service does not answer."""
        records = {each.server: each for each in self._ledger.list_servers()}
        named = defaultdict(list)
        for port in self._cloud.ports.ports():
            if key := _server_of(port):
                named[key].append(port)
        subjects, found = [], []
        for key in sorted({*records, *named}):
            record = records.get(key)
            subject = Subject(id=key, record=record, named=named[key])
            if record and is_damaged(record):
                found.append(_damaged(subject, record.undecided))
            else:
                subjects.append(subject)
        # The lists were read at different times, so each difference must be checked again.
        suspects = [each for each in subjects if any(_compare(each))]
        found += [each for some in read_each(self._examine, suspects) for each in some]
        return found

    def apply(self, planned: Difference) -> list[Difference]:
        """Read the server again, and adopt it. Return no rows if its record is now correct."""
        found = self._examine(planned.subject)
        return [
            self._adopt(each) if each.result is Result.PLANNED else each
            for each in found
            if each.kind is not Kind.UNLISTED_PORT
        ]

    def _examine(self, suspect: Subject) -> list[Difference]:
        key = suspect.id
        running = self._ledger.list_operations(key, running=True)
        subject = Subject(
            id=key,
            record=self._record(suspect),
            named=[
                port
                for query in ({"device_id": key}, {"description": markers.description(key)})
                for port in self._cloud.ports.ports(query)
                if _server_of(port) == key and bool(port.device_id) == ("device_id" in query)
            ],
        )
        found = list(_compare(subject))
        activity = f"{running[0].kind} is running" if running else found and _activity(subject)
        if activity:
            return [replace(each, result=Result.BUSY, detail=activity) for each in found]
        return [_refine(each) for each in found]

    def _record(self, suspect: Subject) -> HandOff | None:
        try:
            now = self._ledger.show(suspect.id)
        except PortError as error:
            if error.code is not Code.SERVER_NOT_FOUND:
                raise
            return None
        # `show` reads the ports from Neutron, and so hides those that only the record has.
        listed = suspect.record
        return replace(now, ports=listed.ports) if listed and listed.state is now.state else now

    def _adopt(self, found: Difference) -> Difference:
        subject = found.subject
        try:
            record = replace(self._ledger, caller=subject.caller).adopt(subject.id)
        except PortError as error:
            if error.retryable:
                raise
            return replace(found, result=Result.FAILED, detail=error.message)
        if record.state is State.RELEASED and not subject.ports:
            return replace(found, result=Result.FORGOTTEN)
        if _matches_cloud(replace(subject, record=record)):
            return replace(found, result=Result.ADOPTED)
        return replace(
            found,
            result=Result.FAILED,
            detail="the record still differs from the cloud; see `portctl show`",
        )


def _activity(subject: Subject) -> str | None:
    """A caller cannot be asked. If its hold has lapsed, the record is undecided."""
    if not (record := subject.live):
        return None
    if len({port.host for port in subject.ports}) > 1:
        return "its ports are bound on different hosts"
    if record.undecided:
        return None
    if record.move_id:
        return "moving"
    return None if _is_committed(record) else "building"


def _refine(found: Difference) -> Difference:
    record = found.subject.live
    if (
        found.kind is Kind.OUTDATED
        and record
        and not (found.subject.ports or _is_committed(record))
    ):
        advice = "ask the server's caller whether it runs, and release it if it does not"
        return replace(found, result=Result.MANUAL, detail=advice)
    return found


def _is_given(port: Port) -> bool:
    return bool(port.device_id) and markers.is_given(port, port.device_id)


def _server_of(port: Port) -> str | None:
    """Return the server that the port names, or None if that is not a valid server id."""
    key = named_server(port)
    try:
        return key if validation.server(key) == key else None
    except PortError:
        return None


def _compare(subject: Subject) -> Iterator[Difference]:
    """Compare the record with the cloud, assuming that no work on the server is in progress."""
    record = subject.live
    shown = _describe("in Neutron", subject.host, subject.ports)
    if record and not _matches_cloud(subject):
        yield Difference(kind=Kind.OUTDATED, subject=subject, cloud=shown)
    elif not subject.record and subject.caller and subject.ports:
        yield Difference(kind=Kind.UNRECORDED, subject=subject, cloud=shown)
    # A record does not list the ports that are still being created or deleted for it.
    if not (subject.record and (subject.record.debts or record and not _is_committed(record))):
        listed = {each.port.id for each in record.ports} if record else set()
        for port in subject.named:
            novas = port.device_id and not subject.caller  # Its conductor frees a reserved port.
            if not (_is_given(port) or novas or port.id in listed):
                yield Difference(
                    kind=Kind.UNLISTED_PORT,
                    subject=subject,
                    cloud=f"port {port.id} was created for the server, but is not attached",
                    result=Result.MANUAL,
                    detail=f"openstack port delete {port.id}  # if nobody needs it",
                )


def _damaged(subject: Subject, damage: str) -> Difference:
    cloud = "not compared"
    return Difference(
        kind=Kind.OUTDATED, subject=subject, cloud=cloud, result=Result.MANUAL, detail=damage
    )


def _is_committed(record: HandOff) -> bool:
    return record.state is State.COMMITTED


def _matches_cloud(subject: Subject) -> bool:
    record = subject.live
    return bool(
        record
        and _is_committed(record)
        and not record.undecided
        and record.host == subject.host
        and {each.port.id for each in record.ports} == {port.id for port in subject.ports}
    )


def _describe(state: str, host: str | None, ports: Sequence[Port]) -> str:
    ids = ", ".join(sorted(port.id for port in ports))
    return f"{state} on {host or 'no host'}, with {f'ports {ids}' if ids else 'no port'}"
