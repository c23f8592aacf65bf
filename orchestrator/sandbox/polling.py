"""Wait for something that another process does."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

T = TypeVar("T")


def poll(check: Callable[[], T | None], seconds: float, interval: float = 0.1) -> T | None:
    """Return the first true result of `check`, or None if there is none after `seconds`."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda result: not result),
        wait=tenacity.wait_fixed(interval),
        stop=tenacity.stop_after_delay(seconds),
        retry_error_callback=lambda _state: None,
    )(check)
