"""Calls from a caller that can go on without the service, as Nova can.

It waits for as long as the service shows that the operation is running, however slow Neutron is.
Each attempt says until when it will wait. After that time an operation sends no write, except that
a `prepare` deletes the ports that it has made. So the caller can then work on the ports by itself.
A write that was already on its way is refused, if the caller writes to each port and to the claim.
"""

import time
from dataclasses import dataclass, field
from typing import NoReturn

from flows.model.errors import Code, PortError
from orchestrator.conductor.calls import AWAIT_SECONDS, CLOCK_SLACK
from orchestrator.rpc import wire
from orchestrator.rpc.attempts import Attempts
from orchestrator.rpc.client import Client

FIRST_SECONDS = 3.0
BUSY_SECONDS = 2.0  # How long to wait for a worker that has no free slot.
QUERY_SECONDS = 15.0


class NoAnswer(PortError):
    """The service, its ledger or its bus has failed. The caller may now go on without it."""


@dataclass
class _AwaitedAttempts(Attempts):
    heard_at: float = field(default_factory=lambda: time.time())
    may_be_running: bool = False

    def _exchange(self, seconds: float) -> wire.Reply:
        self.arguments = {**self.arguments, "awaited_until": self.heard_at + AWAIT_SECONDS}
        was_running, self.may_be_running = self.may_be_running, True
        # The first attempt runs the operation, and is repeated early to get a sign of life. A
        # repeat waits for as long as it can, because a slow worker's late answer is such a sign.
        seconds = max(seconds, self._seconds_left()) if was_running else min(seconds, FIRST_SECONDS)
        try:
            reply = super()._exchange(seconds)
        except PortError as error:  # If this worker is too old, another one may answer.
            raise PortError(Code.UNAVAILABLE, error.message, error.detail) from error
        code = reply.error.code if reply.error else None
        if code == Code.IN_PROGRESS:
            self.heard_at = time.time()
        elif code == Code.OVERLOADED:
            self.may_be_running = was_running
        elif reply.error and (
            code == Code.INTERNAL or (code == Code.MISCONFIGURED and was_running)
        ):
            # This may be one worker's trouble, and not the outcome of the operation.
            raise PortError(Code.UNAVAILABLE, reply.error.message, reply.error.detail)
        return reply

    def _seconds_left(self) -> float:
        patience = AWAIT_SECONDS if self.may_be_running else BUSY_SECONDS
        return min(super()._seconds_left(), self.heard_at + patience - time.time())

    def _give_up(self, error: PortError) -> NoReturn:
        if not self.may_be_running:
            raise error
        time.sleep(max(0, self.arguments["awaited_until"] + CLOCK_SLACK - time.time()))
        if error.code is Code.IN_PROGRESS:
            raise error
        raise NoAnswer(Code.UNAVAILABLE, error.message, error.detail)


@dataclass
class _QueryAttempts(Attempts):
    """A query shows no sign of life while it runs, so it does not get an operation's deadline."""

    def __post_init__(self) -> None:
        self.deadline = min(self.deadline, time.time() + QUERY_SECONDS)


class AwaitingClient(Client):
    """When one of its operations raises, the service will not change the server's ports for it."""

    def _attempts(self, method: str) -> type[Attempts]:
        return _AwaitedAttempts if method in wire.OPERATIONS else _QueryAttempts
