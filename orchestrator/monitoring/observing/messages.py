"""What a conductor sees of a boot in observe mode, and what the ledger keeps of it."""

from dataclasses import dataclass

from flows.model import Request
from flows.model.enums import StrEnum
from flows.model.errors import Fault
from flows.model.record import PortRecord


class Moment(StrEnum):
    REQUESTED = "requested"
    CLAIMED = "claimed"  # A compute has room for the server, and makes its ports next.
    FAILED = "failed"  # One build has failed, on one host.
    SERVED = "served"


class Cause(StrEnum):
    """Why a build has failed on a host, if we would not have sent it there."""

    FULL_RACK = "full_rack"
    WRONG_RACK = "wrong_rack"
    DEAD_AGENT = "dead_agent"


@dataclass(frozen=True, kw_only=True)
class Seen:
    moment: Moment
    servers: tuple[str, ...]  # Only a request can have several.
    request: Request | None = None  # The first server's.
    at: float | None = None  # When the request arrived.
    host: str = ""  # For a failure, no host means the one that has last claimed the server.


@dataclass(frozen=True, kw_only=True)
class Prediction:
    request: Request
    ports: tuple[PortRecord, ...] = ()
    refusal: Fault | None = None
    left_to_nova: bool = False
    too_late: bool = False  # The cloud may have changed since the request, as by Nova's own work.
    adds_guarantee: bool = False  # We would claim a network's QoS guarantee. Stock Nova does not.


@dataclass(frozen=True, kw_only=True)
class Observation:
    server: str
    moment: Moment
    at: float
    host: str = ""
    prediction: Prediction | None = None
    cause: Cause | None = None
