"""Find the `network-changed` events of a build that carry no news. This imports none of Nova.

Each bind causes one such event, and Nova answers each event with seven calls to Neutron. An event
does not say what has changed, so it is dropped only if a later read of its port covers it.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from flows.checks import hand_offs
from flows.model import HandedPort, HandOff
from flows.model.errors import PortError
from flows.runtime.gateways import Network

BIND_EVENT_SECONDS = 10.0  # Neutron sends its events in batches, by default every 2 seconds.


class PortEvents:
    """An event is Nova's object, with the server in `instance_uuid` and the port in `tag`."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._unread: set[tuple[str, str]] = set()
        self._postponed: dict[str, list[Any]] = {}
        self._read: dict[tuple[str, str], tuple[float, HandedPort]] = {}

    @contextlib.contextmanager
    def building(self, given: HandOff) -> Iterator[None]:
        """Drop the events of these ports until `reading` begins, because that read covers them."""
        with self._lock:
            self._unread |= _keys(given)
        try:
            yield
        finally:
            with self._lock:
                self._unread -= _keys(given)

    @contextlib.contextmanager
    def reading(self, given: HandOff) -> Iterator[list[Any]]:
        """Collect the server's events while its build reads the ports and writes the info cache.

        The build would otherwise overwrite their news. Handle them after this block.
        """
        postponed: list[Any] = []
        with self._lock:
            self._unread -= _keys(given)
            self._postponed[given.server] = postponed
        try:
            yield postponed
        finally:
            with self._lock:
                self._postponed.pop(given.server, None)

    def remember(self, done: HandOff) -> None:
        """Keep the ports as the info cache has them, to compare with their next event."""
        now = self._clock()
        with self._lock:
            self._read = {key: each for key, each in self._read.items() if now < each[0]}
            for each in done.ports:
                self._read[done.server, each.port.id] = now + BIND_EVENT_SECONDS, each

    def take(self, event: Any) -> bool:
        """Take the event if a build in progress will deal with it."""
        with self._lock:
            if event.instance_uuid in self._postponed:
                self._postponed[event.instance_uuid].append(event)
                return True
            return _key(event) in self._unread

    def may_be_from_bind(self, event: Any) -> bool:
        with self._lock:
            found = self._read.get(_key(event))
        return found is not None and self._clock() < found[0]

    def with_news(self, network: Network, events: Sequence[Any]) -> list[Any]:
        """Return the events that Nova must handle. All of them share two calls to Neutron.

        A bind causes one event, so only the first event of a port can be dropped.
        """
        with self._lock:
            known = {
                each: found[1] for each in events if (found := self._read.pop(_key(each), None))
            }
        try:
            same = hand_offs.unchanged(network, list(known.values()))
        except PortError:
            same = set()
        return [each for each in events if each not in known or each.tag not in same]


def _key(event: Any) -> tuple[str, str]:
    return event.instance_uuid, event.tag


def _keys(hand_off: HandOff) -> set[tuple[str, str]]:
    return {(hand_off.server, each.port.id) for each in hand_off.ports}
