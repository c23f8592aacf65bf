"""What `portctl status` shows. This module is quick to import."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from flows.model import Stage
from flows.model.enums import StrEnum
from flows.model.errors import Code, Fault
from orchestrator.conductor.calls import MAX_NAMED, GateStatus, Holdback


class Role(StrEnum):
    WORKER = "worker"
    CONDUCTOR = "conductor"
    COMPUTE = "compute"


STOCK = "stock"
UNKNOWN = "unknown"


@dataclass(frozen=True, kw_only=True)
class Member:
    role: Role
    name: str
    version: str = UNKNOWN
    cell: str | None = None
    stage: Stage | None = None  # The highest that it allows for plain ports, if that is known.
    up: bool = True
    last_report: float | None = None


@dataclass(frozen=True, kw_only=True)
class Account:
    """The result of a login with the worker's credentials."""

    error: Fault | None = None
    roles: tuple[str, ...] | None = None  # None if Keystone has not said.

    @property
    def refused(self) -> bool:
        return self.error is not None and self.error.code == Code.CREDENTIALS_REFUSED


@dataclass(frozen=True, kw_only=True)
class WorkerRow:
    """What a worker has last said of itself. Its times are by the ledger's clock."""

    host: str
    release: str
    bus: str
    started_at: float
    seen_at: float
    bus_answers: bool
    holdbacks: tuple[Holdback, ...]
    account: Account


class Result(StrEnum):
    """From best to worst."""

    SKIP = "skip"
    OK = "ok"
    WARN = "warn"
    FAIL = "FAIL"
    NO_ANSWER = "no answer"


@dataclass(frozen=True)
class Check:
    name: str
    result: Result
    detail: str
    remedy: str = ""


@dataclass(frozen=True, kw_only=True)
class Status:
    gate: GateStatus | None = None  # None if it could not be learned.
    checks: tuple[Check, ...] = ()
    members: tuple[Member, ...] = ()
    fallbacks: dict[str, int] = field(default_factory=dict)
    has_nova: bool = True  # False only if the catalog has said so.
    in_nova: tuple[Member, ...] = ()  # As Nova's API lists them, with no version and no cell.


def some(names: Collection[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(sorted(names)[:MAX_NAMED]) + more


def or_ok(problems: Iterable[Check], name: str, detail: str) -> list[Check]:
    return list(problems) or [Check(name, Result.OK, detail)]
