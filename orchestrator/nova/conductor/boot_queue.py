"""Begin boots in the order of their arrival, if `max_concurrent_boots` limits them.

A stuck boot must not block the others, so a slot lasts only a few seconds, and no wait is endless.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

SLOT_SECONDS = 8.0
MAX_WAIT_SECONDS = 40.0
POLL_SECONDS = 0.5


class BootQueue:
    def __init__(self, slots: int | None, clock: Callable[[], float] = time.monotonic) -> None:
        self._slots, self._clock = slots, clock
        self._changed = threading.Condition()
        self._began: dict[object, float | None] = {}  # In order. None while the boot waits.

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        boot, until = object(), self._clock() + MAX_WAIT_SECONDS
        try:
            with self._changed:
                self._began[boot] = None
                while self._slots and self._ahead(boot) >= self._slots and self._clock() < until:
                    self._changed.wait(POLL_SECONDS)
                self._began[boot] = self._clock()
            yield
        finally:
            with self._changed:
                del self._began[boot]
                self._changed.notify_all()

    def _ahead(self, boot: object) -> int:
        earlier = list(self._began.values())[: list(self._began).index(boot)]
        return sum(began is None or self._clock() < began + SLOT_SECONDS for began in earlier)
