"""Send one call again and again, until it has a result, a final error, or no time left."""

import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import tenacity

from flows.model.errors import Code, PortError
from orchestrator.rpc import wire

GRACE_SECONDS = 15.0  # Time after the deadline for an operation to revert and reply.
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 1.0


@dataclass
class Attempts:
    send: Callable[[Mapping[str, Any], float], Mapping[str, Any]]
    arguments: Mapping[str, Any]
    deadline: float
    attempt_seconds: float
    repeat_if_overloaded: bool
    grace: float = 0.0
    pause: float = FIRST_PAUSE_SECONDS

    def run(self) -> Any:
        return tenacity.Retrying(retry=tenacity.retry_never, wait=self._next_pause)(self._attempt)

    def _attempt(self) -> Any:
        seconds = max(0.5, min(self.attempt_seconds, self._seconds_left()))
        try:
            reply = wire.decode(self.send(self.arguments, seconds), wire.Reply, "reply")
        except PortError as no_reply:
            if not no_reply.retryable:
                raise
            self._try_again(no_reply)
        if reply.error is None:
            return reply.result
        error = PortError.from_fault(reply.error)
        if reply.repeat_with:
            self.arguments = {**self.arguments, "key": reply.repeat_with}
            if error.code is Code.IN_PROGRESS:
                self.grace, self.pause = GRACE_SECONDS, FIRST_PAUSE_SECONDS
        elif not (error.code is Code.OVERLOADED and self.repeat_if_overloaded):
            raise error
        return self._try_again(error)

    def _try_again(self, error: PortError) -> NoReturn:
        """Ask for another attempt, or raise the error if there is no time for one."""
        if self.pause > self._seconds_left():
            raise error
        # A worker may be running the operation by now, so another one's refusal is not its result.
        self.repeat_if_overloaded = True
        raise tenacity.TryAgain

    def _seconds_left(self) -> float:
        return self.deadline + self.grace - time.time()

    def _next_pause(self, _state: tenacity.RetryCallState) -> float:
        pause, self.pause = self.pause, min(2 * self.pause, LONGEST_PAUSE_SECONDS)
        return pause * random.uniform(0.5, 1)
