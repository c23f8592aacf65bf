"""The servers that this conductor is building, whose holds it must keep from lapsing."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator, Sequence

from flows.model.errors import PortError
from orchestrator.nova.link import Link

RENEW_SECONDS = 5.0
ABANDON_SECONDS = 1.0


class Holds:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._lock = threading.Lock()
        self._held: Counter[str] = Counter()  # A reschedule can overtake the end of its boot.
        self._unwanted: set[str] = set()

    @contextlib.contextmanager
    def holding(self, servers: Sequence[str]) -> Iterator[None]:
        with self._lock:
            self._held += Counter(servers)
        try:
            yield
        finally:
            with self._lock:
                self._held -= Counter(servers)

    def abandon_later(self, server: str) -> None:
        """For a server that goes on without us, lest the sweep think its conductor dead."""
        with self._lock:
            self._unwanted.add(server)

    def renew(self) -> None:
        with self._lock:
            servers = sorted({*self._held, *self._unwanted})
        if servers:
            self._link.client().renew(servers)

    def abandon_unwanted(self) -> None:
        with self._lock:
            unwanted = list(self._unwanted)
        for server in unwanted:
            try:
                self._link.client().abandon(server)
            except PortError as error:
                if error.retryable:
                    raise
            with self._lock:
                self._unwanted.discard(server)
