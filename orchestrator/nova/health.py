"""Whether the port service can work. In an outage, requests hardly wait to learn that."""

import contextlib
import threading
import time
from collections.abc import Callable

from flows.model.errors import PortError

FIRST_WAIT_SECONDS = 3.0
WAIT_SECONDS = 1.0  # After a ping has failed.


class Health:
    """One ping at a time runs in the background, and only while the service is in doubt."""

    def __init__(self, ping: Callable[[], object]) -> None:
        self._ping, self._up, self._lock = ping, False, threading.Lock()
        self._pinging: threading.Thread | None = None
        self._wait_seconds, self._wait_until = FIRST_WAIT_SECONDS, 0.0

    def doubt(self) -> None:
        self._up = False

    def is_up(self) -> bool:
        if self._up:
            return True
        with self._lock:
            if not (self._pinging and self._pinging.is_alive()):
                self._wait_until = time.monotonic() + self._wait_seconds
                self._pinging = threading.Thread(target=self._ask, daemon=True)
                self._pinging.start()
        self._pinging.join(self._wait_until - time.monotonic())
        return self._up

    def _ask(self) -> None:
        with contextlib.suppress(PortError):
            self._ping()
            self._up = True
        self._wait_seconds = FIRST_WAIT_SECONDS if self._up else WAIT_SECONDS
