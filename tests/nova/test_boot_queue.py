"""The order in which a Nova conductor takes a burst of boots."""

import threading
import time

import pytest

from orchestrator.nova.conductor import boot_queue


class Burst:
    def __init__(self, limit):
        self.now, self.boots = 0.0, []
        self.queue = boot_queue.BootQueue(limit, lambda: self.now)

    def arrive(self):
        """Returns, once it runs or waits, the events that say it has begun and make it end."""
        begun, end, before = threading.Event(), threading.Event(), set(self.queue._began)

        def boot():
            with self.queue.slot():
                begun.set()
                end.wait()

        threading.Thread(target=boot, daemon=True).start()
        while not (new := set(self.queue._began) - before):
            time.sleep(0.001)
        with self.queue._changed:
            admitted = self.queue._began[new.pop()] is not None
        assert not admitted or begun.wait(30)
        self.boots.append((begun, end))
        return begun, end

    def begun(self):
        return [begun.is_set() for begun, _ in self.boots]


@pytest.fixture(autouse=True)
def _poll_often(monkeypatch):
    monkeypatch.setattr(boot_queue, "POLL_SECONDS", 0.01)


def test_boots_begin_in_order_as_others_end():
    burst = Burst(2)
    (_, first), _, (third, _), _ = (burst.arrive() for _ in range(4))
    assert burst.begun() == [True, True, False, False]
    first.set()
    assert third.wait(30) and burst.begun() == [True, True, True, False]


def test_a_stuck_boot_loses_its_slot_and_no_wait_is_endless():
    burst = Burst(1)
    _, (second, _), *rest = (burst.arrive() for _ in range(5))
    burst.now += boot_queue.SLOT_SECONDS
    assert second.wait(30) and burst.begun() == [True, True, False, False, False]
    burst.now = boot_queue.MAX_WAIT_SECONDS
    assert all(begun.wait(30) for begun, _ in rest)


@pytest.mark.parametrize("limit", [0, None])
def test_there_is_no_limit_unless_one_is_set(limit):
    burst = Burst(limit)
    assert all(burst.arrive()[0].is_set() for _ in range(5))


def test_a_boot_that_fails_gives_its_slot_back():
    burst = Burst(1)
    with pytest.raises(ZeroDivisionError), burst.queue.slot():
        raise ZeroDivisionError
    assert burst.arrive()[0].is_set()
