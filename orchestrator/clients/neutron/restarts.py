"""When not to take Neutron's no for an answer.

A Neutron process that has just started refuses our writes and hides what exists, for the seconds
in which it loads its policy.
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
    """The signs of a restart, as all of a worker's calls have seen them."""

    def __init__(self) -> None:
        self._silent_at = -math.inf
        self._back_at = -math.inf  # Infinite while Neutron is out of reach.

    def unreachable(self) -> None:
        self._silent_at, self._back_at = time.monotonic(), math.inf

    def answered(self, response: requests.Response) -> None:
        now = time.monotonic()
        self._back_at = min(self._back_at, now)
        if response.status_code in (502, 503, 504):
            self._silent_at = now

    def doubts(self, response: requests.Response, began: float, *, first: bool) -> bool:
        """Whether to ask again for what was denied.

        That goes on for a while after Neutron was out of reach. A proxy's error, or a reply slow
        enough to have waited for a start, is a weaker sign, and worth one more call.
        """
        if response.status_code not in (403, 404) and not _EMPTY_LIST.fullmatch(response.content):
            return False
        now = time.monotonic()
        suspect = began < self._silent_at + STARTING_SECONDS or now > began + SLOW_REPLY_SECONDS
        return now < self._back_at + LOADING_SECONDS or (first and suspect)
