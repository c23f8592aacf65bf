"""Call the port service during a user's action, which must not wait for it.

A client's own timeout is not enough: it grows while a worker says that the operation is in
progress, and it does not cover a message bus that hangs.
"""

import threading
from collections.abc import Callable
from concurrent import futures
from typing import TypeVar

from flows.model.errors import Code, PortError

T = TypeVar("T")


def within(seconds: float, call: Callable[[], T]) -> T:
    """Raise UNAVAILABLE if the call takes longer. It then goes on in the background."""
    outcome: futures.Future[T] = futures.Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result(seconds)
    except futures.TimeoutError:
        raise PortError(Code.UNAVAILABLE, "The port service did not answer in time.") from None
