"""Notice that Neutron has restarted, so that we repeat the requests that it wrongly refuses.

A Neutron process needs some seconds after its start to load its policy. During that time it
refuses our writes, and reports existing resources as missing.
"""

import math
import re
import time

import requests

LOADING_SECONDS = 10.0
STARTING_SECONDS = 10.0
PAUSE_SECONDS = 1.0

_EMPTY_LIST = re.compile(rb'\{"\w+": ?\[\](, ?"\w+": ?\[\])?\}\s*')


def is_outage(response: requests.Response | None) -> bool:
    """Whether the connection failed, which None stands for, or a proxy could not reach Neutron."""
    return response is None or response.status_code in (502, 503, 504)


class Restarts:
    """Collects the signs of a restart, from the calls of one worker or of one operation."""

    def __init__(self) -> None:
        self.down = False  # Whether the last call has failed.
        self._failed_at = -math.inf
        self._reachable_since = -math.inf  # Infinity while Neutron cannot be reached.

    def record(self, response: requests.Response | None) -> None:
        now, self.down = time.monotonic(), is_outage(response)
        self._reachable_since = math.inf if response is None else min(self._reachable_since, now)
        if self.down:
            self._failed_at = now

    def should_repeat(self, response: requests.Response, began: float, *, first: bool) -> bool:
        """Whether to repeat a request that got a 403, a 404 or an empty list.

        After Neutron was unreachable, we repeat such requests for `LOADING_SECONDS`. A recent
        error from a proxy is a weaker sign of a restart: we repeat only once.
        """
        if response.status_code not in (403, 404) and not _EMPTY_LIST.fullmatch(response.content):
            return False
        now = time.monotonic()
        weak_sign = began < self._failed_at + STARTING_SECONDS
        return now < min(self._reachable_since, began) + LOADING_SECONDS or (first and weak_sign)
