"""`max_concurrent_boots`: run a burst of boots a few at a time, in the order of their arrival.

A stuck boot must not block the others, so both a slot and the wait for a slot have a time limit.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

SLOT_SECONDS = 8.0
MAX_WAIT_SECONDS = 40.0
POLL_SECONDS = 0.5


class BootQueue:
    def __init__(self, slots: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._slots, self._clock = slots, clock
        self._changed = threading.Condition()
        self._waiting: list[object] = []
        self._slot_ends: dict[object, float] = {}

    @contextlib.contextmanager
    def slot(self, before_waiting: Callable[[], None]) -> Iterator[None]:
        boot, deadline = object(), self._clock() + MAX_WAIT_SECONDS
        try:
            with self._changed:
                self._waiting.append(boot)
                self._changed.notify_all()
                admitted = self._admit(boot, deadline)
            if not admitted:
                before_waiting()
                with self._changed:
                    while not self._admit(boot, deadline):
                        self._changed.wait(POLL_SECONDS)
            yield
        finally:
            with self._changed:
                if self._slot_ends.pop(boot, None) is None:
                    self._waiting.remove(boot)
                self._changed.notify_all()

    def _admit(self, boot: object, deadline: float) -> bool:
        now, ahead = self._clock(), self._waiting.index(boot)
        full = 0 < self._slots <= ahead + sum(end > now for end in self._slot_ends.values())
        if full and now < deadline:
            return False
        self._waiting.remove(boot)
        self._slot_ends[boot] = now + SLOT_SECONDS
        return True
