"""Virtual time. Tasks run one at a time, and change places only when they sleep or wait."""

import heapq
import itertools
from collections.abc import Callable
from typing import Any

import greenlet


class Killed(BaseException):
    """Unwinds a task whose process is gone."""


class Task(greenlet.greenlet):
    def __init__(self, scheduler: "Scheduler", function: Callable[[], Any], owner: Any) -> None:
        super().__init__(parent=scheduler.hub)
        self.scheduler, self.function, self.owner = scheduler, function, owner
        self.ticket = 0  # Only the latest wake-up counts.
        self.done = False
        self.result: Any = None
        self.waiter: Task | None = None

    def run(self) -> None:
        try:
            self.result = self.function()
        except Killed:
            pass
        except Exception as error:  # noqa: BLE001
            self.scheduler.fail(error)
        self.done = True
        del self.scheduler.tasks[self]
        if self.waiter is not None:
            self.scheduler.wake(self.waiter, 0)


class Scheduler:
    def __init__(self) -> None:
        self.now = 1000.0
        self.hub = greenlet.getcurrent()
        self.tasks: dict[Task, None] = {}
        self.failure: Exception | None = None
        self._over = False
        self._agenda: list[tuple[float, int, Task]] = []
        self._tickets = itertools.count(1)

    @property
    def owner(self) -> Any:
        """The process that the running task belongs to."""
        return greenlet.getcurrent().owner

    def fail(self, error: Exception) -> None:
        self.failure = self.failure or error

    def spawn(self, function: Callable[[], Any], owner: Any = None, delay: float = 0) -> Task:
        task = Task(self, function, owner)
        self.tasks[task] = None
        self.wake(task, delay)
        return task

    def wake(self, task: Task, delay: float) -> None:
        task.ticket = next(self._tickets)
        heapq.heappush(self._agenda, (self.now + delay, task.ticket, task))

    def sleep(self, seconds: float) -> None:
        if not self._over:
            self.wake(greenlet.getcurrent(), seconds)
            self.hub.switch()
        if self._over:
            raise Killed

    def wait(self, task: Task, seconds: float = 1e9) -> Any:
        """Its result; None if it was killed or has not ended in time."""
        if not task.done:
            task.waiter = greenlet.getcurrent()
            self.sleep(seconds)
            task.waiter = None
        return task.result

    def run(self, main: Callable[[], Any]) -> None:
        """Until `main` ends or something fails. Then every other task is killed."""
        first = self.spawn(main)
        while not (first.done or self.failure):
            at, ticket, task = heapq.heappop(self._agenda)
            if task.ticket == ticket and not task.done:
                self.now = at
                task.switch()
        self._over, failure = True, self.failure
        for task in list(self.tasks):
            if task:  # It has started.
                task.switch()
        if failure:
            raise failure
