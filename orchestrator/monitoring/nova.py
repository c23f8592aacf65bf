"""What Nova's drop-ins say of themselves. This module is quick to import.

Every Nova service answers a ping on Nova's bus. If the ping's argument has `KEY`, the reply of
port-nova-conductor has that key too, and the reply of a stock conductor does not.
"""

import functools
from dataclasses import dataclass
from importlib import metadata

from flows.model.enums import StrEnum
from orchestrator.conductor.calls import GateStatus, Holdback
from orchestrator.monitoring.rollout import Rollout

KEY = "port_orchestrator"


@functools.cache
def release() -> str:
    return metadata.version("port-orchestrator")


class Fallback(StrEnum):
    """Why a boot or a move took stock Nova's path."""

    UNAVAILABLE = "unavailable"
    CREDENTIALS = "credentials"
    ERROR = "error"
    PORT_LOST = "port_lost"
    POLICY = "policy"
    STAGE = "stage"
    DEVICE_PROFILE = "device_profile"
    BARE_METAL = "bare_metal"
    NO_PORTS = "no_ports"


@dataclass(frozen=True, kw_only=True)
class Question:
    """The value of `KEY` in the ping's argument."""

    status: bool = False
    processes: tuple[str, ...] = ()  # Which of these processes of the conductor's host have ended?


@dataclass(frozen=True, kw_only=True)
class Settings:
    """One conductor's release and configuration."""

    release: str
    has_api_database: bool
    has_credentials: bool
    holdbacks: tuple[Holdback, ...] = ()  # Those of its own configuration.
    rollout: Rollout = Rollout()
    cleanup_paused: bool = False


@dataclass(frozen=True, kw_only=True)
class Conductor:
    """A row of Nova's. All of a host's conductor processes that use one database share it."""

    id: str
    host: str
    cell: str
    up: bool
    heartbeat_at: float
    answered: bool = False
    settings: Settings | None = None  # None if it is stock, or has not answered.


@dataclass(frozen=True, kw_only=True)
class Compute:
    host: str
    cell: str
    up: bool
    heartbeat_at: float
    release: str | None  # None if it is stock.


@dataclass(frozen=True, kw_only=True)
class NovaStatus:
    gate: GateStatus  # As the conductor that answers applies it.
    conductors: tuple[Conductor, ...]
    computes: tuple[Compute, ...]
    silent_cells: tuple[str, ...] = ()  # Their databases do not answer.


@dataclass(frozen=True, kw_only=True)
class Answer:
    """The value of `KEY` in the ping's reply."""

    settings: Settings
    ended: tuple[str, ...] = ()
    status: NovaStatus | None = None  # Only if it was asked for, and Nova's API database answers.
