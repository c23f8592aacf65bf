"""The clock, random numbers and threads: the `flows.runtime.gateways.System` of a service."""

import contextvars
import random
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from oslo_context import context

T = TypeVar("T")
R = TypeVar("R")


def in_background(call: Callable[[], R]) -> Future[R]:
    """For a call that may hang. Unlike a pool's thread, this one does not delay the exit."""
    answer: Future[R] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer


class RealSystem:
    def __init__(self, fan_out: int = 4) -> None:
        self._fan_out = fan_out
        self._random = random.SystemRandom()  # Forked workers must not draw the same ids.

    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def random(self) -> float:
        return self._random.random()

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        if len(items) < 2:
            return [function(item) for item in items]
        current = context.get_current()  # The threads must log the same request id.
        with ThreadPoolExecutor(
            min(self._fan_out, len(items)), initializer=current.update_store if current else None
        ) as pool:
            futures = [
                pool.submit(contextvars.copy_context().run, function, item) for item in items
            ]
        return [future.result() for future in futures]
