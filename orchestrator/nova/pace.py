"""How many boots Neutron and the port service can take at once. This imports none of Nova.

The time of a write says little, because it may wait for one slow network or backend. A ping is
about no network, so it is slow only when a service's workers are all busy. More boots would then
only wait inside that service. So a conductor times a ping before it lets more boots run.
"""

import math
import threading
import time
from collections.abc import Callable

from flows.model.errors import PortError

FEWEST = 4
"""So many boots always run, with no ping."""
QUICK_SECONDS = 0.2
PAUSE_SECONDS = 1.0  # Between a slow answer and the next ping.
PATIENCE_IN_PINGS = 5
"""If no ping is quick, the boots may not be the cause. A boot then waits only for as long as this
many pings take, which is less than the time of the reads that it saves over stock Nova."""


class Pace:
    """Hold `changed` to call `admits`. It is notified after each ping."""

    def __init__(
        self,
        ping: Callable[[], object],
        changed: threading.Condition,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._ping, self._changed, self._clock = ping, changed, clock
        self._limit, self._pinging, self._next_ping_at = FEWEST, False, -math.inf
        self._patience = math.inf
        self._was_quick = False

    def admits(self, running: int, ahead: int, waited: float) -> bool:
        """Whether a boot may begin. `ahead` counts the boots that are before it in the queue."""
        self._limit = max(FEWEST, min(self._limit, 2 * running))  # Only a limit in use is proven.
        if running + ahead < FEWEST and not waited:  # What an earlier burst has shown is old.
            self._patience, self._was_quick = math.inf, False
        if running + ahead < self._limit:
            return True
        if not self._pinging and self._clock() >= self._next_ping_at:
            self._pinging = True
            threading.Thread(target=self._time_a_ping, args=(self._clock(),), daemon=True).start()
        return waited >= self._patience

    def _time_a_ping(self, began: float) -> None:
        seconds = None
        try:
            self._ping()
            seconds = self._clock() - began
        except PortError:
            pass
        finally:
            with self._changed:
                self._learn(seconds)
                self._changed.notify_all()

    def _learn(self, seconds: float | None) -> None:
        self._pinging = False
        if seconds is not None and seconds <= QUICK_SECONDS:
            self._limit += self._limit // 2
            self._patience, self._was_quick = math.inf, True
            return
        self._limit, self._next_ping_at = self._limit // 2, self._clock() + PAUSE_SECONDS
        if seconds is None:  # In an outage each boot goes on without the service.
            self._patience = 0.0
        else:
            self._patience = math.inf if self._was_quick else PATIENCE_IN_PINGS * seconds
