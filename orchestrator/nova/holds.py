"""Renew the holds of the servers that this conductor is building, so that they do not lapse."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from flows.model.errors import PortError
from orchestrator.rpc.client import Client

RENEW_SECONDS = 5.0
ABANDON_SECONDS = 1.0


class Holds:
    def __init__(self, client: Callable[[], Client]) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._held: Counter[str] = Counter()  # A reschedule can begin before its boot has ended.
        self._to_abandon: set[str] = set()

    @contextlib.contextmanager
    def renewing(self, servers: Sequence[str]) -> Iterator[None]:
        with self._lock:
            self._held += Counter(servers)
        try:
            yield
        finally:
            with self._lock:
                self._held -= Counter(servers)

    def abandon_later(self, server: str) -> None:
        """Its hold is renewed until then, or the sweep would think that its conductor had died."""
        with self._lock:
            self._to_abandon.add(server)

    def renew(self) -> None:
        with self._lock:
            servers = sorted({*self._held, *self._to_abandon})
        if servers:
            self._client().renew(servers)

    def abandon_pending(self) -> None:
        with self._lock:
            servers = list(self._to_abandon)
        for server in servers:
            try:
                self._client().abandon(server)
            except PortError as error:
                if error.retryable:
                    raise
            with self._lock:
                self._to_abandon.discard(server)
