"""How long a run waits for a call, how it repeats one that has failed, and when it stops."""

import math
from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

from flows.model.errors import Code, LeaseLost, PortError
from flows.runtime import patience
from flows.runtime.gateways import System
from flows.runtime.unit_of_work import UnitOfWork

P = ParamSpec("P")
T = TypeVar("T")

FEW_ATTEMPTS = 3
FEW_SECONDS = 5.0
LONGEST_WAIT = 4.0
SHORTEST_CALL = 1.0
SHORTEST_CLEANUP_CALL = 20.0
LONG_DEADLINE = 300.0


class Retries:
    def __init__(
        self,
        unit: UnitOfWork,
        system: System,
        deadline: float,
        first_contact_seconds: float | None,
        outage_seconds: float,
    ) -> None:
        """`outage_seconds` limits the repeats of a failing call if the deadline is far away."""
        self._unit, self._system, self.deadline = unit, system, deadline
        self._first_contact_seconds = first_contact_seconds
        self._outage_seconds = outage_seconds if deadline > unit.began + LONG_DEADLINE else math.inf

    def stop_if_unwanted(self) -> None:
        """Raise if the lease is lost, the operation is cancelled or its deadline has passed."""
        ledger, server = self._unit.ledger, self._unit.server
        ledger.check()
        if ledger.cancelled:
            raise PortError(Code.CANCELLED, f"The work on server {server} was cancelled.")
        if self._system.now() > self.deadline:
            raise PortError(
                Code.DEADLINE_EXCEEDED,
                f"The work on server {server} did not end before its deadline.",
            )

    def until_deadline(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Repeat until it works, the deadline comes or the operation is cancelled.

        A call that is only slow is waited for, and is not sent again.
        """
        until = self.deadline
        waiting: patience.Patience | None = self._waiting_at_least(SHORTEST_CALL)
        if self._first_contact_seconds is not None and not self._unit.wrote:
            until, waiting = min(until, self._unit.began + self._first_contact_seconds), None

        def attempt() -> T:
            self.stop_if_unwanted()
            return call(*args, **kwargs)

        # With this margin the error names the service that is silent, and not our deadline.
        def too_late(_attempts: int, pause: float) -> bool:
            nonlocal until
            until = min(until, self._system.now() + self._outage_seconds)
            return self._system.now() + pause + 0.1 >= until

        with patience.applied(waiting):
            return self._repeat(attempt, too_late)

    def a_few_times(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Try briefly, even after the deadline. This is for clean-up, which a debt will finish."""
        until = self._system.now() + FEW_SECONDS
        # After the deadline, the caller waits only a little longer to learn why the work failed.
        overdue = self._system.now() >= self.deadline
        with patience.applied(
            self._waiting_at_least(FEW_SECONDS if overdue else SHORTEST_CLEANUP_CALL)
        ):
            return self._repeat(
                partial(call, *args, **kwargs),
                lambda attempts, pause: (
                    attempts >= FEW_ATTEMPTS or self._system.now() > until or pause > FEW_SECONDS
                ),
            )

    def _waiting_at_least(self, seconds: float) -> patience.Patience:
        return patience.Patience(
            lambda: max(seconds, self.deadline - self._system.now()), self._is_wanted
        )

    def _is_wanted(self) -> bool:
        try:
            self._unit.ledger.check()
        except LeaseLost:
            return False
        return not self._unit.ledger.cancelled

    def _repeat(self, call: Callable[[], T], give_up: Callable[[int, float], bool]) -> T:
        """`give_up` is given the number of attempts so far, and the pause before the next one."""
        attempts = 0
        while True:
            attempts += 1
            try:
                return call()
            except PortError as error:
                if not error.retryable or give_up(attempts, pause := self._pause(attempts, error)):
                    raise
            while pause > LONGEST_WAIT:  # A cancelled operation does not wait to the end.
                self._system.sleep(LONGEST_WAIT)
                pause = pause - LONGEST_WAIT if self._is_wanted() else 0.0
            self._system.sleep(pause)

    def _pause(self, attempts: int, error: PortError) -> float:
        if attempts == 1 and error.code is Code.CONCURRENT_UPDATE:
            return 0.0  # The service is well; only our copy was out of date.
        ceiling = min(LONGEST_WAIT, 0.1 * 2.0 ** min(attempts, 10))
        return max(error.retry_after, ceiling * (0.5 + self._system.random() / 2))
