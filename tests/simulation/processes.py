"""A process that can freeze and die, and what lies between it and the services."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from flows.model.errors import PortError
from tests.doubles import Call, unavailable
from tests.simulation.faults import LATEST
from tests.simulation.scheduler import Killed

if TYPE_CHECKING:
    from tests.simulation.episode import Episode

SHORTEST_SLEEP = 0.4  # Polling any faster finds nothing more, and takes most of the run.


class Process:
    """It is also the `System` of its runs."""

    longest_stall = LATEST / 3

    def __init__(self, episode: "Episode", name: str) -> None:
        self.episode, self.name = episode, name
        self._scheduler, self._faults = episode.scheduler, episode.faults
        self.random = episode.chance.random
        self.dead = False
        self.frozen_until = 0.0
        self.skew = 0.0

    def now(self) -> float:
        return self._scheduler.now + self.skew

    def sleep(self, seconds: float) -> None:
        self.pause(seconds and max(seconds, SHORTEST_SLEEP))

    def pause(self, seconds: float) -> None:
        if not self.dead:
            self._scheduler.sleep(seconds)
        while self._scheduler.now < self.frozen_until:
            self._scheduler.sleep(self.frozen_until - self._scheduler.now + 1e-6)
        if self.dead:
            raise Killed

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        if len(items) < 2:
            return [function(item) for item in items]

        def outcome(item: Any) -> tuple[Any, Exception | None]:
            try:
                return function(item), None
            except Exception as error:  # noqa: BLE001
                return None, error

        tasks = [self.submit(outcome, item) for item in items]
        outcomes = [self._scheduler.wait(task) for task in tasks]
        self.pause(0)
        for _, error in outcomes:
            if error:
                raise error
        return [result for result, _ in outcomes]

    def submit(self, function: Callable[..., Any], *args: Any) -> Any:
        return self._scheduler.spawn(functools.partial(function, *args), self)

    def hazard(self) -> None:
        """A moment at which to die or freeze, with every thread."""
        if self.dead or self._faults.strikes("crash"):
            self.episode.log(f"{self.name} dies")
            self.dead = True
            raise Killed
        if self._faults.strikes("stall"):
            self.frozen_until = self._scheduler.now + 2 + self.random() * (self.longest_stall - 2)
            self.episode.log(f"{self.name} freezes until {self.frozen_until:.3f}")
            self.pause(0)


class Wire:
    """The world's hook."""

    def __init__(self, episode: "Episode") -> None:
        self._episode = episode
        self._down_until: dict[str, float] = {}
        self._held: dict[str, list[Call]] = defaultdict(list)

    def __call__(self, call: Call) -> Any:
        episode, worker = self._episode, self._episode.scheduler.owner
        if worker is None:
            return call.run()  # A caller's own scheduler.
        faults, clock = episode.faults, episode.scheduler
        sent = clock.now
        worker.pause(0.02 * worker.random())
        if call.write:
            worker.hazard()
            if episode.is_reconciling(call) and faults.strikes("stalled reconciler"):
                episode.log(f"{worker.name} {call.request_id}: stalls before {call.method}")
                episode.oracle.expect_delays(call.request_id)  # A simulated move can be as short.
                worker.pause(faults.delay() * 2)
        if faults.strikes("outage"):
            self._down_until[call.service] = clock.now + faults.delay() * 2
        if clock.now < self._down_until.get(call.service, 0) or faults.strikes("refusal"):
            episode.log(f"{worker.name} {call.request_id}: {call.method} is refused")
            raise unavailable()
        if call.write and faults.strikes("late request"):
            episode.log(f"{worker.name} {call.request_id}: {call.method} is held up")
            episode.oracle.expect_delays(call.request_id)
            self._held[call.request_id].append(call)
            episode.scheduler.spawn(lambda: self._let_go(call), delay=faults.delay() * 2)
            raise unavailable()
        if call.write and faults.strikes("duplicate request"):
            self._arrive(call, "first copy", clock.now - sent > 1)
        reply = self._arrive(call, worker.name, clock.now - sent > 1)
        if call.write:
            # A late request does most harm just after a newer one.
            for held in list(self._held[call.request_id]):
                if worker.random() < 0.15:
                    self._let_go(held)
            worker.hazard()
        worker.pause(faults.delay() if faults.strikes("late reply") else 0.02 * worker.random())
        if faults.strikes("lost reply"):
            episode.log(f"{worker.name} {call.request_id}: the reply to {call.method} is lost")
            raise unavailable()
        if isinstance(reply, PortError):
            raise reply
        return reply

    def _let_go(self, call: Call) -> None:
        held = self._held[call.request_id]
        if any(each is call for each in held):
            held[:] = [each for each in held if each is not call]
            self._arrive(call, "late", True)

    def _arrive(self, call: Call, sender: str, late: bool) -> Any:
        episode = self._episode
        try:
            reply = episode.oracle.witness(call, late=late) if call.write else call.run()
        except PortError as error:
            reply = error
        if call.write:
            episode.log_write(sender, call, reply)
        return reply
