"""How many boots Neutron and the port service can take at once. This imports none of Nova.

The time of a write says little, because it may wait for one slow network or backend. A ping is
about no network, so it is slow only when a service is far away, or its workers are all busy. In a
busy service more boots would only wait. So a conductor times a ping before it lets more boots run.
"""

import math
import threading
import time
from collections.abc import Callable

from flows.model.errors import PortError

FEWEST = 4
"""So many boots always run, with no ping."""
QUICK_SECONDS = 0.2
STEADY = 0.1
"""The time in a queue changes from one ping to the next. A delay that changes by less than this
share is distance, which more boots do not make longer."""
PAUSES = (0.0, 1.0, 2.0, 4.0)  # Before the next ping, after each further slow answer.
VERY_SLOW_SECONDS = 1.0
PATIENCE_IN_PINGS = 5
"""If every ping is very slow, the boots may not be the cause. A boot then waits only for as long as
this many pings take, which is less than the time of the reads that it saves over stock Nova."""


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
        self._forget()

    def _forget(self) -> None:
        self._patience = self._quickest = self._previous = math.inf
        self._slow_answers = 0

    def admits(self, running: int, ahead: int, waited: float) -> bool:
        """Whether a boot may begin. `ahead` counts the boots that are before it in the queue."""
        self._limit = max(FEWEST, min(self._limit, 2 * running))  # Only a limit in use is proven.
        if running + ahead < FEWEST and not waited:  # What an earlier burst has shown is old.
            self._forget()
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
        if seconds is None:  # In an outage each boot goes on without the service.
            self._limit, self._patience = FEWEST, 0.0
            self._next_ping_at = self._clock() + PAUSES[1]
            return
        steady = abs(seconds - self._previous) <= STEADY * seconds
        self._previous, self._quickest = seconds, min(self._quickest, seconds)
        very_slow = self._quickest > VERY_SLOW_SECONDS
        self._patience = PATIENCE_IN_PINGS * seconds if very_slow else math.inf
        if seconds <= QUICK_SECONDS or steady:
            self._limit, self._slow_answers = self._limit + self._limit // 2, 0
        else:
            self._next_ping_at = self._clock() + PAUSES[min(self._slow_answers, len(PAUSES) - 1)]
            self._limit, self._slow_answers = self._limit // 2, self._slow_answers + 1
