"""Nova goes on without the service, and nothing that the service does later harms its server."""

import math

import pytest

from flows.model import NOVA, Stage, State
from flows.model.errors import Code, PortError
from orchestrator.conductor.calls import AWAIT_SECONDS, CLOCK_SLACK
from orchestrator.direct import Direct
from orchestrator.nova.decisions import compute, fallback
from orchestrator.rpc.client import Client
from tests.lifecycle.rig import addresses, both, die, refused

GIVEN_UP = AWAIT_SECONDS + CLOCK_SLACK


@pytest.fixture
def direct(rig):
    return Direct(rig.world.network(), rig.world.placement(), rig.clock, NOVA, 60)


def awaiting(rig, sent_ago=0):
    """A client of Nova's that never repeats a call, and so stops waiting for it."""

    def send(method, context, arguments, _seconds):
        sent = rig.clock.now() - sent_ago
        times = {"deadline": sent + 600, "awaited_until": sent + AWAIT_SECONDS}
        return rig.endpoint_of(rig.worker).handle(method, context, {**arguments, **times})

    return Client(send, NOVA)


def prepare(rig, *nics):
    return rig.caller(NOVA).prepare(rig.request(*nics, resources={}))


def candidates(rig, *hosts):
    return [rig.candidate(host) for host in hosts]


def assert_stays_and_is_adopted(rig, bound, host):
    for _ in range(3):
        rig.wait(40)
        rig.assert_on(bound, host)
    adopted = rig.caller(NOVA).adopt(bound.server)
    assert (adopted.state, adopted.host) == (State.COMMITTED, host)
    assert [each.owned for each in adopted.ports] == [each.owned for each in bound.ports]
    rig.wait(400)
    rig.assert_on(bound, host)


@both
def test_prepared_ports_are_bound_on_an_alternate_and_adopted(rig, direct):
    net = rig.routed(a=())
    prepared = prepare(rig, net, rig.port(rig.plain()))
    bound = direct.bind(prepared, candidates(rig, "a1", "b1"))
    assert [each.port.id for each in bound.ports] == [each.port.id for each in prepared.ports]
    assert [port.description for port in rig.ports_of(bound)] == ["", ""]
    assert_stays_and_is_adopted(rig, bound, "b1")


@both
def test_a_reschedule_takes_the_same_port_to_another_segment(rig, direct):
    nova, prepared = rig.caller(NOVA), prepare(rig, rig.routed())
    nova.bind(prepared.server, candidates(rig, "a1"))
    (first,) = rig.ports_of(nova.commit(prepared.server))
    given = direct.recall(prepared.request, Stage.BIND, {first.id: True})
    bound = direct.bind(given, candidates(rig, "b1"))
    (port,) = rig.ports_of(bound)
    assert port.id == first.id and addresses(port)[0].startswith("10.2.0.")
    assert_stays_and_is_adopted(rig, bound, "b1")


def test_a_reschedule_keeps_the_address_of_the_users_port(rig, direct):
    nova, prepared = rig.caller(NOVA), prepare(rig, rig.port(rig.routed()))
    nova.bind(prepared.server, candidates(rig, "a1"))
    (first,) = rig.ports_of(nova.commit(prepared.server))
    given = direct.recall(prepared.request, Stage.BIND, {first.id: False})
    bound = direct.bind(given, candidates(rig, "b1", "a2"))
    assert (bound.host, addresses(rig.ports_of(bound)[0])) == ("a2", addresses(first))


def test_a_reschedule_whose_port_is_gone_names_it(rig, direct):
    with refused(Code.PORT_NOT_FOUND, "gone"):
        direct.recall(rig.request(rig.plain()), Stage.BIND, {"gone": True})


def test_a_bind_that_arrives_after_its_caller_left_is_not_run(rig, direct):
    prepared = prepare(rig, rig.routed())
    bound = direct.bind(prepared, candidates(rig, "b1"))
    with refused(Code.DEADLINE_EXCEEDED):
        awaiting(rig, sent_ago=GIVEN_UP).bind(prepared.server, candidates(rig, "a1"))
    assert_stays_and_is_adopted(rig, bound, "b1")


def test_a_worker_whose_clock_is_behind_refuses_the_call(rig):
    prepared = prepare(rig, rig.plain())
    with refused(Code.MISCONFIGURED, "clock"):
        awaiting(rig, sent_ago=-CLOCK_SLACK - 1).bind(prepared.server, candidates(rig, "a1"))


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("method", ["replace", "update_port"])
@pytest.mark.parametrize("host", ["a1", "b1"])
def test_a_worker_that_wakes_up_in_a_bind_changes_nothing(rig, direct, moment, method, host):
    prepared, done = prepare(rig, rig.routed()), []

    def stall(_call):
        rig.clock.sleep(GIVEN_UP)
        done.append(direct.bind(prepared, candidates(rig, host)))

    getattr(rig.world, moment)(method, stall)
    with refused(Code.DEADLINE_EXCEEDED, "no longer waits"):
        awaiting(rig).bind(prepared.server, candidates(rig, "a1", "a2"))
    assert set(rig.held(prepared.server)) == {host}
    assert_stays_and_is_adopted(rig, done[0], host)


def test_the_bind_of_a_dead_worker_is_neither_finished_nor_reverted(rig, direct):
    prepared = prepare(rig, rig.routed(), rig.port(rig.plain()))
    rig.world.after("update_port", die)
    rig.crash(awaiting(rig).bind, prepared.server, candidates(rig, "a1"))
    rig.clock.sleep(GIVEN_UP)
    assert_stays_and_is_adopted(rig, direct.bind(prepared, candidates(rig, "b1")), "b1")


def test_a_bind_whose_caller_has_left_is_watched_after_a_take_over(rig):
    prepared = prepare(rig, rig.plain())
    rig.world.before("update_port", die)
    rig.crash(awaiting(rig).bind, prepared.server, candidates(rig, "a1"))
    assert rig.wait(GIVEN_UP).taken_over == 1
    debts = rig.worker.runner.ledger.get(prepared.server).debts
    assert any(debt.port and debt.watch_until > rig.clock.now() for debt in debts)


def test_the_debt_of_a_failed_bind_does_not_unbind_the_running_server(rig, direct):
    prepared = prepare(rig, rig.routed())
    rig.world.refuse("update_port", times=math.inf)
    with refused(Code.UNAVAILABLE):
        rig.caller(NOVA).bind(prepared.server, candidates(rig, "a1"))
    rig.world.heal()
    assert_stays_and_is_adopted(rig, direct.bind(prepared, candidates(rig, "b1")), "b1")


def test_the_debt_of_a_lapsed_hold_spares_a_port_that_was_bound_since(rig, direct):
    prepared = prepare(rig, rig.plain())
    rig.world.refuse("delete_port", times=math.inf)
    rig.wait(40)
    assert rig.caller(NOVA).show(prepared.server).state is State.RELEASED
    rig.world.heal()
    bound = direct.bind(prepared, candidates(rig, "a1"))
    rig.wait(40)
    rig.assert_on(bound, "a1")


def test_a_release_frees_ports_that_were_bound_without_the_service(rig, direct):
    users = rig.port(rig.plain())
    prepared = prepare(rig, rig.plain(), users)
    direct.bind(prepared, candidates(rig, "a1"))
    rig.caller(NOVA).release(prepared.server)
    assert [port.id for port in rig.ports()] == [users.id]
    rig.assert_free(users)


def test_a_failed_build_is_freed_without_the_service(rig, direct):
    users = rig.port(rig.plain())
    prepared = prepare(rig, rig.plain(), users)
    direct.bind(prepared, candidates(rig, "a1"))
    direct.release(prepared)
    assert [port.id for port in rig.ports()] == [users.id]
    rig.assert_free(users)


def test_a_prepare_whose_caller_left_deletes_its_ports(rig):
    rig.world.after("create_port", lambda _call: rig.clock.sleep(GIVEN_UP))
    with pytest.raises(PortError, match="no longer waits") as raised:
        awaiting(rig).prepare(rig.request(rig.plain(), resources={}))
    assert rig.ports() == []
    assert fallback.stock_may_succeed(raised.value), "a caller that was only late fails its boot"


@both
def test_only_the_unused_ports_of_that_server_are_deleted(rig, direct):
    net = rig.plain()
    unused, other, taken = (prepare(rig, net) for _ in range(3))
    rig.world.edit_port(taken.ports[0].port.id, device_id="somebody")
    direct.delete_unused(other.server, "another-project")
    for each in (unused, taken):
        direct.delete_unused(each.server, each.request.project_id)
    assert {port.id for port in rig.ports()} == {each.ports[0].port.id for each in (other, taken)}


def test_a_repeat_keeps_a_slow_bind_running_and_needs_no_slot(rig):
    prepared, replies = prepare(rig, rig.plain()), []
    calls = []

    def send(method, context, arguments, _seconds):
        calls.append((method, context, arguments))
        times = {"deadline": began + 600, "awaited_until": rig.clock.now() + AWAIT_SECONDS}
        return rig.endpoint_of(rig.worker).handle(method, context, {**arguments, **times})

    def slow(_call):
        while rig.worker.runner._slots.acquire(blocking=False):
            pass
        while rig.clock.now() < began + 30:
            rig.worker.runner.renew_leases()
            replies.append(send(*calls[0], 0)["error"]["code"])

    began = rig.clock.now()
    rig.world.before("replace", slow)
    assert Client(send, NOVA).bind(prepared.server, candidates(rig, "a1")).host == "a1"
    assert set(replies) == {"IN_PROGRESS"}


def test_a_late_claim_of_the_services_does_not_move_the_allocation(rig, direct):
    prepared, done = prepare(rig, rig.plain()), []
    a1, b1 = candidates(rig, "a1", "b1")
    rig.claim(prepared.server, a1)

    def stall(_call):
        rig.clock.sleep(GIVEN_UP)
        done.append(direct.bind(prepared, [a1]))

    rig.world.after("allocation", lambda _call: rig.world.before("replace", stall))
    with refused(Code.DEADLINE_EXCEEDED):
        awaiting(rig).bind(prepared.server, [b1])
    assert (done[0].host, set(rig.held(prepared.server))) == ("a1", {"a1"})


def test_a_port_that_nova_attached_in_an_outage_is_not_kept_on_a_guess(rig, direct):
    net = rig.plain()
    bound = direct.bind(prepare(rig, rig.port(net)), candidates(rig, "a1"))
    attached = rig.port(net, device_id=bound.server, device_owner="compute:nova", host="a1")
    brought, found = rig.caller(NOVA).adopt(bound.server).ports
    in_cache = {brought.port.id, attached.id}
    assert [compute.is_users(each, in_cache) for each in (brought, found)] == [True, False]
    assert compute.is_users(found, ())
