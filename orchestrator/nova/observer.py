"""In observe mode, tell the port service of each boot. No boot waits for this, or fails by it.

This module imports none of Nova.
"""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from flows.model.errors import PortError
from orchestrator.monitoring.observing.messages import Seen

LOG = logging.getLogger(__name__)

THREADS = 4
MAX_WAITING = 1000


class Observer:
    def __init__(self, send: Callable[[Seen], None]) -> None:
        self._send, self._places = send, threading.Semaphore(MAX_WAITING)
        self._pool = ThreadPoolExecutor(THREADS, "port-observer")

    def tell(
        self, describe: Callable[[], Seen | None], only_if: Callable[[], bool] = lambda: True
    ) -> None:
        """`describe` runs at once, since Nova goes on changing its objects. `only_if` may wait."""
        try:
            if (seen := describe()) and self._places.acquire(blocking=False):
                self._pool.submit(self._deliver, seen, only_if)
        except Exception:
            LOG.exception("A boot could not be observed. The boot itself is not affected.")

    def _deliver(self, seen: Seen, only_if: Callable[[], bool]) -> None:
        try:
            if only_if():
                self._send(seen)
        except PortError as error:
            LOG.info("Server %s is missing from the report. %s", seen.servers[0], error.message)
        except Exception:
            LOG.exception("Server %s could not be observed.", seen.servers[0])
        finally:
            self._places.release()

    def stop(self) -> None:
        """Drop what is waiting. Under eventlet, SIGHUP starts the conductor again."""
        pool, self._pool = self._pool, ThreadPoolExecutor(THREADS, "port-observer")
        self._places = threading.Semaphore(MAX_WAITING)
        pool.shutdown(wait=False, cancel_futures=True)
