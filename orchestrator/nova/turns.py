"""Take a burst of boots a few at a time, in order.

All at once they contend for the same addresses and hosts, repeat each other's work, and all end
late. A boot that is stuck must not hold up the rest, so both a turn and the wait for one run out.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

TURN_SECONDS = 8.0
LONGEST_WAIT = 40.0
LONGEST_LINE = 24  # Each that waits holds one of the 64 threads that also serve the computes.
LOOK_SECONDS = 0.5


class Turns:
    def __init__(self, limit: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._limit, self._clock = limit, clock
        self._changed = threading.Condition()
        self._line: list[object] = []
        self._ends: dict[object, float] = {}

    @contextlib.contextmanager
    def taking(self, before_waiting: Callable[[], None]) -> Iterator[None]:
        me, give_up = object(), self._clock() + LONGEST_WAIT
        try:
            with self._changed:
                self._line.append(me)
                self._changed.notify_all()
                admitted = self._admit(me, give_up)
            if not admitted:
                before_waiting()
                with self._changed:
                    while not self._admit(me, give_up):
                        self._changed.wait(LOOK_SECONDS)
            yield
        finally:
            with self._changed:
                if self._ends.pop(me, None) is None:
                    self._line.remove(me)
                self._changed.notify_all()

    def _admit(self, me: object, give_up: float) -> bool:
        now, place = self._clock(), self._line.index(me)
        full = 0 < self._limit <= place + sum(end > now for end in self._ends.values())
        if full and now < give_up and len(self._line) - place <= LONGEST_LINE:
            return False
        self._line.remove(me)
        self._ends[me] = now + TURN_SECONDS
        return True
