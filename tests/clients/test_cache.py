import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.clients.cache import Cache


def test_an_answer_is_kept_until_it_expires_or_is_crowded_out():
    now, asked = [0.0], []
    cache = Cache(10, size=2, clock=lambda: now[0])

    def load(keys):
        asked.append(keys)
        return {key: key.upper() for key in keys if key != "missing"}

    assert cache.get_many(["a", "missing"], load) == {"a": "A"}
    assert cache.get_many(["a", "b", "missing"], load) == {"a": "A", "b": "B"}
    cache.get_many(["c"], load)
    cache.get_many(["a", "c"], load)
    now[0] = 10
    cache.get_many(["c"], load)
    assert asked == [["a", "missing"], ["b", "missing"], ["c"], ["a"], ["c"]]


@pytest.mark.parametrize(("seconds", "cached"), [(10, True), (0, False)])
def test_a_key_is_in_the_cache_from_the_start_of_its_load_until_it_expires(seconds, cached):
    now = [0.0]
    cache = Cache(seconds, clock=lambda: now[0])
    assert "a" not in cache
    assert cache.get("a", lambda: "a" in cache) is cached
    assert ("a" in cache) is cached
    now[0] = 10
    assert "a" not in cache


def test_a_failure_is_not_remembered():
    cache = Cache(10)
    with pytest.raises(ZeroDivisionError):
        cache.get("a", lambda: 1 / 0)
    assert cache.get("a", lambda: 1) == 1


def test_a_fresh_read_that_finds_nothing_drops_the_entry():
    cache = Cache(3600)
    cache.get("a", lambda: 1)
    assert cache.get("a", lambda: None, fresh=True) is None
    assert cache.get("a", lambda: 2) == 2


def test_a_fresh_read_neither_joins_a_slow_one_nor_is_overwritten_by_it():
    cache, started, finish = Cache(3600), threading.Event(), threading.Event()

    def slow():
        started.set()
        finish.wait()
        return "old"

    with ThreadPoolExecutor() as pool:
        first = pool.submit(cache.get, "a", slow)
        started.wait()
        fresh = cache.get("a", lambda: "new", fresh=True)
        finish.set()
    assert (first.result(), fresh, cache.get("a", slow)) == ("old", "new", "new")


def test_a_load_that_is_stuck_on_one_key_does_not_hold_up_its_other_keys(monkeypatch):
    monkeypatch.setattr("orchestrator.clients.cache.SHARED_SECONDS", 0)
    cache, started, finish = Cache(3600), threading.Event(), threading.Event()

    def load(keys):
        if "slow" in keys:
            started.set()
            finish.wait(60)
        return dict.fromkeys(keys, "slow" in keys)

    with ThreadPoolExecutor() as pool:
        pool.submit(cache.get_many, ["slow", "fine"], load)
        started.wait()
        found = cache.get_many(["fine"], load)
        finish.set()
    assert found == {"fine": False}
