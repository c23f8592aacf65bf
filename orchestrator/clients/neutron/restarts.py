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
SLOW_REPLY_SECONDS = 1.0
PAUSE_SECONDS = 1.0

_EMPTY_LIST = re.compile(rb'\{"\w+": ?\[\](, ?"\w+": ?\[\])?\}\s*')


class Restarts:
    """Collects the signs of a restart from all the calls of one worker."""

    def __init__(self) -> None:
        self._failed_at = -math.inf
        self._reachable_since = -math.inf  # Infinity while Neutron cannot be reached.

    def record_unreachable(self) -> None:
        self._failed_at, self._reachable_since = time.monotonic(), math.inf

    def record_reply(self, response: requests.Response) -> None:
        now = time.monotonic()
        self._reachable_since = min(self._reachable_since, now)
        if response.status_code in (502, 503, 504):
            self._failed_at = now

    def should_repeat(self, response: requests.Response, began: float, *, first: bool) -> bool:
        """Whether to repeat a request that got a 403, a 404 or an empty list.

        After Neutron was unreachable, we repeat such requests for `LOADING_SECONDS`. A recent
        error from a proxy, or a slow reply, is a weaker sign of a restart: we repeat only once.
        """
        if response.status_code not in (403, 404) and not _EMPTY_LIST.fullmatch(response.content):
            return False
        now = time.monotonic()
        weak_sign = began < self._failed_at + STARTING_SECONDS or now > began + SLOW_REPLY_SECONDS
        return now < self._reachable_since + LOADING_SECONDS or (first and weak_sign)
