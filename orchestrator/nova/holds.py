"""Renew the holds of the servers that this conductor is building, so that they do not lapse.

A boot that has gone on without the service keeps its hold until the service has been told.
Otherwise the sweep would think that its conductor had died.
"""

import contextlib
import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from flows.model.errors import Code, PortError
from orchestrator.rpc.client import Client

LOG = logging.getLogger(__name__)

RENEW_SECONDS = 5.0
TELL_SECONDS = 1.0
_MAY_PASS = (Code.DEADLINE_EXCEEDED, Code.UNSUPPORTED, Code.CREDENTIALS_REFUSED, Code.MISCONFIGURED)


class Holds:
    def __init__(self, client: Callable[[], Client]) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._held: Counter[str] = Counter()  # A reschedule can begin before its boot has ended.
        self._untold: dict[str, Callable[[], object]] = {}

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
        """The server does not use the ports that were prepared for it."""
        self._untold[server] = lambda: self._client().abandon(server)

    def adopt_later(self, server: str) -> None:
        """The server's build was sent to a compute, but not committed."""
        self._untold[server] = lambda: self._client().adopt(server)

    def renew(self) -> None:
        with self._lock:
            servers = sorted({*self._held, *self._untold.copy()})
        if servers:
            self._client().renew(servers)

    def tell_service(self) -> None:
        for server, tell in self._untold.copy().items():
            try:
                tell()
            except PortError as error:
                if error.retryable or error.code in _MAY_PASS:
                    self._untold[server] = self._untold.pop(server)  # The others go first now.
                    raise
                LOG.warning("Server %s is left to the sweep. %s", server, error.message)
            if self._untold.get(server) is tell:
                del self._untold[server]
