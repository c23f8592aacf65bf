"""A cache of limited size. Threads that need the same key at the same time share one load."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import Future, wait
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

SLOW_SECONDS = 300
"""How long to cache facts that change only when an operator rebuilds part of the cloud."""

SHARED_SECONDS = 2.0
"""How long to wait for another thread's load if it has other keys too. They may be what is slow."""
STUCK_SECONDS = 20.0
"""How long to wait for any other load, before we make our own."""


class Cache(Generic[K, V]):
    """Errors and missing values are not cached. When it is full, it drops the oldest entry."""

    def __init__(
        self, seconds: float, size: int = 4096, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._seconds, self._size, self._clock = seconds, size, clock
        self._lock = threading.Lock()
        self._entries: OrderedDict[K, tuple[float, V]] = OrderedDict()
        self._loading: dict[K, Future[Mapping[K, V]]] = {}

    def __contains__(self, key: Any) -> bool:
        """Whether `get` would now need no load of its own."""
        with self._lock:
            return self._is_valid(key, self._clock()) or (
                self._seconds > 0 and key in self._loading
            )

    def _is_valid(self, key: K, now: float) -> bool:
        return key in self._entries and now < self._entries[key][0] + self._seconds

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
        """`load` gets the keys that no other thread is loading. It may return more keys."""
        found: dict[K, V] = {}
        awaited: dict[K, Future[Mapping[K, V]]] = {}
        missing: list[K] = []
        with self._lock:
            now = self._clock()
            for key in dict.fromkeys(keys):
                if fresh or self._seconds <= 0:
                    missing.append(key)
                elif self._is_valid(key, now):
                    found[key] = self._entries[key][1]
                elif key in self._loading:
                    awaited[key] = self._loading[key]
                else:
                    missing.append(key)
            if missing:
                future: Future[Mapping[K, V]] = Future()
                self._loading.update(dict.fromkeys(missing, future))
                awaited.update(dict.fromkeys(missing, future))
            loads = set(awaited.values())
            mixed = any(each in loads and key not in awaited for key, each in self._loading.items())
        if missing:
            self._load(future, missing, load, now)
        slow = wait(loads, SHARED_SECONDS if mixed else STUCK_SECONDS).not_done
        for key, each in awaited.items():
            if each not in slow and key in (loaded := each.result()):
                found[key] = loaded[key]
        if late := [key for key, each in awaited.items() if each in slow]:
            found |= {key: value for key, value in load(late).items() if key in late}
        return found

    def _load(
        self,
        future: Future[Mapping[K, V]],
        keys: list[K],
        load: Callable[[list[K]], Mapping[K, V]],
        started: float,
    ) -> None:
        try:
            loaded = load(keys)
        except BaseException as error:
            with self._lock:
                self._end_load(future, keys)
            future.set_exception(error)
            raise
        with self._lock:
            superseded = self._end_load(future, keys)
            for key in keys:
                if key not in superseded:
                    self._entries.pop(key, None)
            for key, value in loaded.items():
                if key not in superseded:
                    self._entries[key] = started, value
                    self._entries.move_to_end(key)
            while len(self._entries) > self._size:
                self._entries.popitem(last=False)
        future.set_result(loaded)

    def _end_load(self, future: Future[Mapping[K, V]], keys: list[K]) -> set[K]:
        """Unregister a load. Returns the keys for which a newer load has started meanwhile."""
        superseded = {key for key in keys if self._loading.get(key) is not future}
        for key in set(keys) - superseded:
            del self._loading[key]
        return superseded
