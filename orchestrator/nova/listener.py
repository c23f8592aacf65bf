"""Tell port-conductor what has happened, if one listens. No request waits for this, or fails by it.

Each message is a call, and not a cast, so that it expires on the bus if nobody takes it.
"""

import functools
import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from nova import rpc

from flows.model.errors import Code, PortError
from orchestrator.monitoring.nova import Fallback
from orchestrator.rpc import wire
from orchestrator.rpc.sender import Sender

LOG = logging.getLogger(__name__)

THREADS = 4
MAX_WAITING = 1000
SECONDS = 10.0  # A message waits for this long to be sent, and then for its reply.

_REASONS = {
    Code.UNAVAILABLE: Fallback.UNAVAILABLE,
    Code.DEADLINE_EXCEEDED: Fallback.UNAVAILABLE,
    Code.CREDENTIALS_REFUSED: Fallback.CREDENTIALS,
    Code.NETWORK_FORBIDDEN: Fallback.POLICY,
    Code.PORT_NOT_FOUND: Fallback.PORT_LOST,
}


class Listener:
    def __init__(self) -> None:
        self._begin()

    def _begin(self) -> None:
        self._places = threading.Semaphore(MAX_WAITING)
        self._pool = ThreadPoolExecutor(THREADS, "port-listener")

    @functools.cached_property
    def _send(self) -> Sender:  # Created late, because Nova forks after it creates a manager.
        return Sender(rpc.TRANSPORT)

    def count_fallback(self, cause: Fallback | PortError, servers: int = 1) -> None:
        reason = _REASONS.get(cause.code, Fallback.ERROR) if isinstance(cause, PortError) else cause
        self.tell("fallback", lambda: {"reason": reason, "servers": servers})

    def tell(self, method: str, arguments: Callable[[], Mapping[str, Any] | None]) -> None:
        """`arguments` is called in the background. If it returns None, nothing is sent."""
        places, until = self._places, time.monotonic() + SECONDS

        def deliver() -> None:
            try:
                if time.monotonic() < until and (values := arguments()):
                    self._send(method, {}, wire.encode(values), SECONDS)
            except PortError as error:
                LOG.debug("No port-conductor took the message %s. %s", method, error.message)
            except Exception:
                LOG.exception("The message %s was not sent. No request is affected.", method)
            finally:
                places.release()

        if places.acquire(blocking=False):
            self._pool.submit(deliver)

    def stop(self) -> None:
        """Drop what is waiting. Under eventlet, SIGHUP starts the manager again."""
        pool = self._pool
        self._begin()
        pool.shutdown(wait=False, cancel_futures=True)
