"""A bounded cache whose concurrent readers share one refresh."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import Future
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

SLOW_SECONDS = 300
"""For what changes only when an operator rebuilds part of the cloud."""


class Cache(Generic[K, V]):
    """Neither errors nor absence are remembered. When it is full, the oldest entry goes."""

    def __init__(
        self, seconds: float, size: int = 4096, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._seconds, self._size, self._clock = seconds, size, clock
        self._lock = threading.Lock()
        self._entries: OrderedDict[K, tuple[float, V]] = OrderedDict()
        self._flights: dict[K, Future[Mapping[K, V]]] = {}

    def get(self, key: K, load: Callable[[], V | None], *, fresh: bool = False) -> V | None:
        def load_one(_: list[K]) -> dict[K, V]:
            value = load()
            return {} if value is None else {key: value}

        return self.get_many([key], load_one, fresh=fresh).get(key)

    def put(self, key: K, value: V) -> None:
        self.get(key, lambda: value, fresh=True)

    def get_many(
        self, keys: Iterable[K], load: Callable[[list[K]], Mapping[K, V]], *, fresh: bool = False
    ) -> dict[K, V]:
        """`load` gets the keys that nobody else is loading, and may return others too."""
        found: dict[K, V] = {}
        awaited: dict[K, Future[Mapping[K, V]]] = {}
        missing: list[K] = []
        with self._lock:
            now = self._clock()
            for key in dict.fromkeys(keys):
                entry = self._entries.get(key)
                if fresh or self._seconds <= 0:
                    missing.append(key)
                elif entry and now < entry[0] + self._seconds:
                    found[key] = entry[1]
                elif key in self._flights:
                    awaited[key] = self._flights[key]
                else:
                    missing.append(key)
            if missing:
                flight: Future[Mapping[K, V]] = Future()
                self._flights.update(dict.fromkeys(missing, flight))
                awaited.update(dict.fromkeys(missing, flight))
        if missing:
            self._fly(flight, missing, load, now)
        for key, each in awaited.items():
            if key in (loaded := each.result()):
                found[key] = loaded[key]
        return found

    def _fly(
        self,
        flight: Future[Mapping[K, V]],
        keys: list[K],
        load: Callable[[list[K]], Mapping[K, V]],
        started: float,
    ) -> None:
        try:
            loaded = load(keys)
        except BaseException as error:
            with self._lock:
                self._land(flight, keys)
            flight.set_exception(error)
            raise
        with self._lock:
            overtaken = self._land(flight, keys)
            for key in keys:
                if key not in overtaken:
                    self._entries.pop(key, None)
            for key, value in loaded.items():
                if key not in overtaken:
                    self._entries[key] = started, value
                    self._entries.move_to_end(key)
            while len(self._entries) > self._size:
                self._entries.popitem(last=False)
        flight.set_result(loaded)

    def _land(self, flight: Future[Mapping[K, V]], keys: list[K]) -> set[K]:
        """End the flight. Returns the keys that a later, fresh read has taken over."""
        overtaken = {key for key in keys if self._flights.get(key) is not flight}
        for key in set(keys) - overtaken:
            del self._flights[key]
        return overtaken
