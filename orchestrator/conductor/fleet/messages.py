"""What the drop-ins report, and what `portctl status` is told. This module is quick to import."""

import functools
from dataclasses import dataclass, field
from importlib import metadata

from flows.model import Stage
from flows.model.enums import StrEnum
from orchestrator.conductor.calls import GateStatus
from orchestrator.monitoring.rollout import Rollout


@functools.cache
def release() -> str:
    return metadata.version("port-orchestrator")


class Fallback(StrEnum):
    """Why a boot or a move went on without the port service."""

    UNAVAILABLE = "unavailable"
    OVERLOADED = "overloaded"
    CREDENTIALS = "credentials"
    ERROR = "error"
    PORT_LOST = "port_lost"
    POLICY = "policy"
    STAGE = "stage"
    DEVICE_PROFILE = "device_profile"
    BARE_METAL = "bare_metal"
    NO_PORTS = "no_ports"


@dataclass(frozen=True, kw_only=True)
class ServiceRow:
    """A nova-conductor in Nova's database. All of a host's processes in one cell share a row."""

    id: str
    host: str
    up: bool
    silent_seconds: float  # The time since its last heartbeat.


@dataclass(frozen=True, kw_only=True)
class CellCensus:
    id: str
    name: str
    conductors: tuple[ServiceRow, ...] | None  # None if the cell's database does not answer.
    computes: tuple[str, ...] | None = None  # These are sent only when the service asks for them.


@dataclass(frozen=True, kw_only=True)
class ConductorReport:
    """What one process of port-nova-conductor says at each interval."""

    process: str
    service: str  # The id of its row in Nova's database.
    host: str
    release: str
    seconds: float  # How long the report lasts.
    holdbacks: tuple[str, ...] = ()  # The settings of nova.conf that keep the stage at `compute`.
    cells: tuple[CellCensus, ...] | None = None  # None if it cannot read Nova's API database.
    fallbacks: dict[str, int] = field(default_factory=dict)
    batch: int = 0  # It rises with each new set of `fallbacks`, so that a repeat is counted once.
    clock_ahead: float = 0.0  # Of the ledger's clock, as measured at the last report.
    leaving: bool = False


@dataclass(frozen=True, kw_only=True)
class Receipt:
    now: float  # By the ledger's clock.
    wants_computes: bool = False
    rollout: Rollout = Rollout()


class Role(StrEnum):
    WORKER = "worker"
    CONDUCTOR = "conductor"
    COMPUTE = "compute"


STOCK = "stock"
EARLIER = "earlier"  # The version of a drop-in that does not report its version.


@dataclass(frozen=True, kw_only=True)
class Member:
    role: Role
    name: str
    version: str
    cell: str | None
    stage: Stage  # The highest stage that it allows for plain ports.
    up: bool = True
    last_report: float | None = None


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
    gate: GateStatus | None  # None if no worker answers.
    checks: tuple[Check, ...]
    members: tuple[Member, ...] = ()
    fallbacks: dict[str, int] = field(default_factory=dict)
