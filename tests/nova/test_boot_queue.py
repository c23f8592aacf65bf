"""The order in which a Nova conductor takes a burst of boots."""

import queue
import threading

import pytest

from flows.model.errors import Code, PortError
from orchestrator.nova import boot_queue, pace


class Burst:
    def __init__(self, limit):
        self.now, self.boots = 0.0, []
        self.asked, self.answers = threading.Semaphore(0), queue.SimpleQueue()
        self.queue = boot_queue.BootQueue(limit, self.ping, lambda: self.now)

    def ping(self):
        self.pinger = threading.current_thread()
        self.asked.release()
        if error := self.answers.get():
            raise error

    def answer(self, after, error=None):
        """The ping that is under way is answered so many seconds from now."""
        assert self.asked.acquire(timeout=30)
        pinger, self.now = self.pinger, self.now + after
        self.answers.put(error)
        pinger.join(30)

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


def test_a_few_boots_begin_without_a_ping():
    burst = Burst(None)
    assert all(burst.arrive()[0].is_set() for _ in range(pace.FEWEST))
    assert not burst.asked.acquire(blocking=False)


def test_each_quick_ping_raises_the_limit_though_no_boot_ends():
    burst = Burst(None)
    boots = [burst.arrive()[0] for _ in range(14)]
    for running in (6, 9, 13, 14):
        assert not boots[running - 1].is_set()
        burst.answer(after=0.01)
        assert all(begun.wait(30) for begun in boots[:running])


def test_once_the_boots_have_made_pings_slow_one_begins_only_when_another_ends():
    burst = Burst(None)
    boots = [burst.arrive() for _ in range(9)]
    burst.answer(after=0.01)
    assert boots[5][0].wait(30)
    burst.answer(after=0.9)
    burst.now += 6
    assert burst.asked.acquire(timeout=30)
    for _, end in boots[:3]:
        end.set()
    assert boots[6][0].wait(30) and not boots[7][0].wait(0.1)


def test_a_neutron_that_is_always_slow_sets_no_limit():
    burst = Burst(None)
    boots = [burst.arrive()[0] for _ in range(12)]
    burst.answer(after=2)
    assert not boots[4].wait(0.1)
    burst.now = 2 * pace.PATIENCE_IN_PINGS
    assert all(begun.wait(30) for begun in boots)


def test_a_steady_delay_is_distance_and_raises_the_limit():
    burst = Burst(None)
    boots = [burst.arrive()[0] for _ in range(9)]
    burst.answer(after=0.5)
    for running in (6, 9):
        assert not boots[running - 1].wait(0.1)
        burst.answer(after=0.51)
        assert all(begun.wait(30) for begun in boots[:running])


def test_boots_wait_in_order_when_their_own_arrival_has_made_the_first_pings_slow():
    burst = Burst(None)
    boots = [burst.arrive() for _ in range(9)]
    burst.answer(after=0.7)
    burst.answer(after=0.4)
    burst.now += 6
    boots[0][1].set()
    assert boots[4][0].wait(30) and not boots[5][0].wait(0.1)


def test_no_boot_waits_in_an_outage():
    burst = Burst(None)
    boots = [burst.arrive()[0] for _ in range(12)]
    burst.answer(after=0, error=PortError(Code.UNAVAILABLE, "The port service does not answer."))
    assert all(begun.wait(30) for begun in boots)


def test_a_limit_that_is_no_longer_used_must_be_proven_again():
    changed = threading.Condition()
    limit = pace.Pace(lambda: None, changed, lambda: 0.0)
    with changed:
        assert changed.wait_for(lambda: limit.admits(running=100, ahead=0, waited=0), 30)
        assert limit.admits(running=0, ahead=0, waited=0)
        assert not limit.admits(running=pace.FEWEST, ahead=0, waited=0)


def test_boots_that_are_stuck_on_a_slow_network_soon_delay_no_other():
    burst = Burst(None)
    boots = [burst.arrive()[0] for _ in range(7)]
    burst.answer(after=0.01)
    burst.answer(after=0.25)
    assert boots[5].wait(30) and not boots[6].wait(0.1)
    burst.now = boot_queue.SLOT_SECONDS + 1
    assert boots[6].wait(30)
