"""Begin a burst of boots in the order of their arrival, as fast as Neutron can take them.

`max_concurrent_boots` sets a fixed limit instead. A stuck boot must not block the others, so a
slot lasts only a few seconds, and no wait is endless.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from orchestrator.nova.pace import Pace

SLOT_SECONDS = 8.0
MAX_WAIT_SECONDS = 40.0
POLL_SECONDS = 0.5


class BootQueue:
    def __init__(
        self,
        slots: int | None,
        ping: Callable[[], object],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._slots, self._clock = slots, clock
        self._changed = threading.Condition()
        self._pace = Pace(ping, self._changed, clock)
        self._waiting: list[object] = []
        self._began: dict[object, float] = {}

    @contextlib.contextmanager
    def slot(self, before_waiting: Callable[[], None]) -> Iterator[None]:
        """`before_waiting` is called if the boot cannot begin within a moment."""
        boot, arrived = object(), self._clock()

        def admitted() -> bool:
            return self._admit(boot, self._clock() - arrived)

        try:
            with self._changed:
                self._waiting.append(boot)
                begun = self._admit(boot, 0.0) or self._changed.wait_for(admitted, POLL_SECONDS)
            if not begun:
                before_waiting()
                with self._changed:
                    while not admitted():
                        self._changed.wait(POLL_SECONDS)
            yield
        finally:
            with self._changed:
                if self._began.pop(boot, None) is None:
                    self._waiting.remove(boot)
                self._changed.notify_all()

    def _admit(self, boot: object, waited: float) -> bool:
        if waited < MAX_WAIT_SECONDS and not self._has_room(self._waiting.index(boot), waited):
            return False
        self._waiting.remove(boot)
        self._began[boot] = self._clock()
        self._changed.notify_all()
        return True

    def _has_room(self, ahead: int, waited: float) -> bool:
        counted = sum(self._clock() < began + SLOT_SECONDS for began in self._began.values())
        if self._slots is None:
            return self._pace.admits(counted, ahead, waited)
        return not 0 < self._slots <= ahead + counted
