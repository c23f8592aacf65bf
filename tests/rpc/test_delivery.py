"""Lost messages, deadlines, overload and drain."""

import contextlib
import threading
import time
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from flows.model import State
from flows.model.errors import Code, PortError
from orchestrator.rpc import client as client_module
from orchestrator.rpc import wire
from tests.lifecycle.rig import PATIENCE, eventually, refused

SILENCE = PortError(Code.UNAVAILABLE, "The port service does not answer.")
FULL = wire.encode(wire.Reply(error=PortError(Code.OVERLOADED, "Busy.").fault))


def scripted(bus, *fates):
    """A client whose first messages meet these fates, and the keys of all that it sends."""
    keys, fates = [], list(fates)

    def send(method, context, arguments, seconds):
        keys.append(arguments["key"])
        fate = fates.pop(0) if fates else None
        if fate == "worker is full":
            return FULL
        if fate != "call is lost":
            reply = bus.client.send(method, context, arguments, PATIENCE)
        if fate:
            raise SILENCE
        return reply

    return replace(bus.client, send=send), keys


@contextlib.contextmanager
def in_flight(bus, client=None):
    """An allocate that waits inside Neutron until the event is set."""
    arrived, proceed = threading.Event(), threading.Event()
    bus.world.before("create_port", lambda _: (arrived.set(), proceed.wait(PATIENCE)))
    with ThreadPoolExecutor(2) as pool:
        future = pool.submit((client or bus.client).allocate, bus.request("slow"))
        try:
            assert arrived.wait(PATIENCE)
            yield future, proceed
        finally:
            proceed.set()


@pytest.mark.parametrize(
    "fates",
    [
        ["call is lost"] * 2,
        ["reply is lost"] * 2,
        ["reply is lost", "worker is full", "call is lost"],
    ],
    ids=", ".join,
)
def test_a_lost_message_is_repeated_with_the_same_key_and_done_once(bus, fates):
    bus.client.allocate(bus.request())
    client, keys = scripted(bus, *fates)
    assert len(client.attach("web", bus.nic).ports) == len(bus.ports()) == 2
    assert keys == keys[:1] * (len(fates) + 1)


def test_a_slow_operation_is_joined_by_its_repeats(bus, monkeypatch):
    monkeypatch.setattr(client_module, "ATTEMPT_SECONDS", 0.5)
    sent = []
    client = replace(bus.client, send=lambda *call: sent.append(call) or bus.client.send(*call))
    with in_flight(bus, client) as (future, proceed):
        eventually(lambda: len(sent) > 2)
        proceed.set()
        assert future.result().state is State.COMMITTED
    assert len(bus.ports()) == len(bus.client.list_operations()) == 1


def test_a_call_that_nobody_answers_fails_and_is_not_run_when_a_worker_comes(idle_bus):
    with refused(Code.UNAVAILABLE, "does not answer") as caught:
        replace(idle_bus.client, timeout=0.2).allocate(idle_bus.request())
    assert caught.value.retryable
    with idle_bus.serving():
        idle_bus.client.ping()
    assert idle_bus.world.calls == []


@pytest.mark.parametrize(
    ("seconds", "code"), [(-1, "DEADLINE_EXCEEDED"), (7200, "INVALID_REQUEST")]
)
def test_a_deadline_that_is_past_or_hours_away_is_refused(bus, seconds, code):
    call = {"server": "web", "caller": "tests", "key": "k", "deadline": time.time() + seconds}
    assert bus.client.send("release", {}, call, PATIENCE)["error"]["code"] == code
    assert bus.client.list_operations() == []


def test_a_full_worker_refuses_without_queueing_and_still_answers_queries(idle_bus, monkeypatch):
    monkeypatch.setattr(client_module, "ATTEMPT_SECONDS", PATIENCE)
    bus = idle_bus
    with bus.serving(max_operations=1), in_flight(bus) as (slow, proceed):
        with refused(Code.OVERLOADED) as caught:
            bus.client.allocate(bus.request())
        assert caught.value.retryable and not slow.done()
        assert [each.server for each in bus.client.list_operations()] == ["slow"]

        def send(*call):
            reply = bus.client.send(*call)
            proceed.set()
            return reply

        patient = replace(bus.client, send=send, wait_if_overloaded=True)
        assert patient.allocate(bus.request()).state is slow.result().state is State.COMMITTED


def test_a_draining_worker_finishes_what_it_has_accepted_and_answers(idle_bus, monkeypatch):
    monkeypatch.setattr(client_module, "ATTEMPT_SECONDS", PATIENCE)
    bus, stack = idle_bus, contextlib.ExitStack()
    with stack, ThreadPoolExecutor(1) as pool:
        worker = stack.enter_context(bus.serving())
        with in_flight(bus) as (slow, proceed):
            stopping = pool.submit(stack.pop_all().close)
            with pytest.raises(futures.TimeoutError):
                stopping.result(1.5)
            proceed.set()
            assert slow.result().state is State.COMMITTED
        stopping.result()
    assert worker.runner.draining
    with bus.serving():
        assert [(each.state, each.fence) for each in bus.client.list_operations()] == [("done", 1)]


def test_a_serving_worker_pays_debts_unasked(bus):
    bus.client.allocate(bus.request())
    bus.world.refuse("delete_port", Code.REJECTED)
    assert bus.client.release("web").debts
    eventually(lambda: not bus.ports())
