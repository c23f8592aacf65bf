"""A service that asks for a pause gets it, within the operation's deadline."""

import math

from flows.model import State
from flows.model.errors import Code
from flows.runtime.retries import LONGEST_WAIT
from tests.doubles.tap import unavailable
from tests.lifecycle.rig import refused


def ask_for_pause(rig, method, seconds, times=1, meanwhile=lambda: None):
    def refuse(_call):
        meanwhile()
        error = unavailable()
        error.retry_after = seconds
        raise error

    rig.world.on(method, refuse, times)


def test_the_call_is_repeated_after_the_pause(rig):
    request, began = rig.request(rig.plain()), rig.clock.now()
    ask_for_pause(rig, "create_port", 11)
    assert rig.client.prepare(request).state is State.PREPARED
    assert 11 <= rig.clock.now() - began < 12


def test_a_pause_that_ends_after_the_deadline_is_not_waited_for(rig):
    request, began = rig.request(rig.plain()), rig.clock.now()
    ask_for_pause(rig, "create_port", 3600, math.inf)
    with refused(Code.UNAVAILABLE):
        rig.client.prepare(request)
    assert rig.world.count("create_port") == 1 and rig.clock.now() - began < 1


def test_a_cancelled_operation_does_not_wait_to_the_end(rig):
    request, began, runner = rig.request(rig.plain()), rig.clock.now(), rig.worker.runner

    def cancel():
        runner.journal.cancel(runner.journal.running_on(request.server).id)
        runner.renew_leases()

    ask_for_pause(rig, "create_port", 25, meanwhile=cancel)
    with refused(Code.CANCELLED):
        rig.client.prepare(request)
    assert rig.clock.now() - began < LONGEST_WAIT + 1


def test_clean_up_becomes_a_debt_and_does_not_wait(rig):
    server, began = rig.boot(rig.plain()).server, rig.clock.now()
    ask_for_pause(rig, "delete_port", 25, math.inf)
    assert rig.client.release(server).debts
    assert rig.world.count("delete_port") == 1 and rig.clock.now() - began < 1
