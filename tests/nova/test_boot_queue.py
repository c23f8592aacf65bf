"""The order in which a Nova conductor takes a burst of boots."""

import threading

import pytest

from orchestrator.nova import boot_queue


class Burst:
    def __init__(self, limit):
        self.now, self.boots = 0.0, []
        self.queue = boot_queue.BootQueue(limit, lambda: self.now)

    def arrive(self):
        """Returns, once it runs or waits, the events that say it has begun and make it end."""
        seen, begun, end = threading.Event(), threading.Event(), threading.Event()

        def boot():
            with self.queue.slot(seen.set):
                begun.set()
                seen.set()
                end.wait()

        threading.Thread(target=boot, daemon=True).start()
        assert seen.wait(30)
        self.boots.append((begun, end))
        return begun, end

    def begun(self):
        return [begun.is_set() for begun, _ in self.boots]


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


def test_zero_is_no_limit():
    burst = Burst(0)
    assert all(burst.arrive()[0].is_set() for _ in range(5))


def test_a_boot_that_fails_in_the_queue_leaves_it():
    burst = Burst(1)
    _, end = burst.arrive()
    with pytest.raises(ZeroDivisionError), burst.queue.slot(lambda: 1 / 0):
        pass
    begun, _ = burst.arrive()
    end.set()
    assert begun.wait(30)
