"""The servers that this conductor is building, whose holds it must keep from lapsing."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator, Sequence

from orchestrator.nova.link import Link

TICK_SECONDS = 1.0
RENEW_TICKS = 5


class Holds:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._lock = threading.Lock()
        self._held: Counter[str] = Counter()  # A reschedule can overtake the end of its boot.
        self._unwanted: set[str] = set()
        self._ticks = 0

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

    def tick(self) -> None:
        self._ticks += 1
        with self._lock:
            unwanted, servers = sorted(self._unwanted), sorted({*self._held, *self._unwanted})
        client = self._link.client()
        if servers and self._ticks % RENEW_TICKS == 0:
            client.renew(servers)
        for server in unwanted[:20]:
            client.abandon(server)
            with self._lock:
                self._unwanted.discard(server)
