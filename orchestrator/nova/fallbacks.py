"""Count the servers that go on without the port service. This module imports none of Nova."""

import threading
from collections import Counter

from flows.model.errors import Code, PortError
from orchestrator.conductor.fleet.messages import Fallback

_REASONS = {
    Code.UNAVAILABLE: Fallback.UNAVAILABLE,
    Code.DEADLINE_EXCEEDED: Fallback.UNAVAILABLE,
    Code.IN_PROGRESS: Fallback.UNAVAILABLE,
    Code.OVERLOADED: Fallback.OVERLOADED,
    Code.CREDENTIALS_REFUSED: Fallback.CREDENTIALS,
    Code.NETWORK_FORBIDDEN: Fallback.POLICY,
    Code.PORT_NOT_FOUND: Fallback.PORT_LOST,
}


class Fallbacks:
    def __init__(self) -> None:
        self._lock, self._counts = threading.Lock(), Counter[str]()

    def count(self, cause: Fallback | PortError, servers: int = 1) -> None:
        if isinstance(cause, PortError):
            cause = _REASONS.get(cause.code, Fallback.ERROR)
        with self._lock:
            self._counts[cause.value] += servers

    def take(self) -> dict[str, int]:
        """The counts since the last call."""
        with self._lock:
            taken, self._counts = self._counts, Counter()
        return dict(taken)
