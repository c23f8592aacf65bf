"""Faults are retried, and what cannot be cleaned up now is owed until it is."""

import math

import pytest

from flows.model import State
from flows.model.errors import Code
from tests.lifecycle.rig import VCPU, both, refused

WRITES = ["create_port", "replace", "update_port", "delete_port"]


@pytest.mark.parametrize("method", WRITES)
@pytest.mark.parametrize("fault", ["refuse", "lose_reply", "duplicate"])
def test_a_passing_fault_costs_no_host_and_makes_no_duplicate(rig, fault, method):
    rule = getattr(rig.world, fault)(method, times=2)
    net = rig.routed(qos_policy_id=rig.world.add_policy(1000))
    server = rig.boot(net, hosts=("a1", "b1"), resources=VCPU)
    assert len(rig.ports()) == 1
    rig.assert_on(server, "a1")
    assert rig.client.release(server.server).debts == ()
    rig.assert_gone(server.server)
    assert rule.hits


def test_retries_back_off_with_jitter_and_end_with_the_deadline(rig):
    times, began = [], rig.clock.now()
    rig.world.refuse("networks", times=math.inf, when=lambda _: not times.append(rig.clock.now()))
    with refused(Code.UNAVAILABLE):
        rig.boot(rig.plain())
    pauses = [later - sooner for sooner, later in zip(times, times[1:], strict=False)]
    assert pauses[0] < 0.25 and min(pauses[6:]) >= 2 and len(set(pauses)) == len(pauses)
    assert 55 < rig.clock.now() - began <= 60


@both
def test_f21_a_failed_unbind_is_owed_retried_and_the_port_can_be_booted_again(rig):
    mine = rig.port(rig.plain())
    server = rig.boot(mine, resources=VCPU).server
    rig.world.refuse("update_port", times=math.inf)
    [debt] = rig.client.release(server).debts
    assert (mine.id in debt.subject, debt.blocked) == (True, False)
    assert rig.wait(60).owed == 1
    assert [each.debts for each in rig.client.list_servers()] == [rig.client.show(server).debts]
    rig.world.heal()
    assert rig.wait(60).owed == 0
    rig.assert_gone(server, mine)
    again = rig.boot(mine)
    rig.wait(60)
    rig.assert_on(again, again.host)


@both
def test_f23_a_trunks_parent_is_reported_as_blocked_and_retried_rarely(rig):
    net = rig.plain()
    server = rig.client.prepare(rig.request(net, net))
    parent = server.ports[0].port
    trunk = rig.world.add_trunk(parent)  # Open vSwitch lets no bound port become a trunk.
    rig.client.bind(server.server, [rig.candidate("a1")])
    rig.client.commit(server.server)
    [debt] = rig.client.release(server.server).debts
    assert (parent.id in debt.subject, debt.blocked) == (True, True)
    assert [port.id for port in rig.ports()] == [parent.id]
    for _ in range(10):
        rig.wait(60)
    assert rig.world.count("delete_port") == 2
    assert rig.ports()[0].host == ""  # Nor may a bound trunk be deleted.
    rig.world.remove_trunk(trunk)
    assert rig.client.recover().owed == 0
    rig.assert_gone(server.server)


def test_a_trunk_of_the_users_survives_its_server(rig):
    mine = rig.port(rig.plain())
    rig.world.add_trunk(mine)
    server = rig.boot(mine).server
    assert rig.client.release(server).debts == ()
    rig.assert_gone(server, mine)


def test_a_claim_that_cannot_be_dropped_is_owed_and_another_release_tries_at_once(rig):
    server = rig.boot(rig.plain(), resources=VCPU).server
    rig.world.refuse("replace", times=math.inf)
    released = rig.client.release(server)
    assert (released.state, len(released.debts), rig.ports()) == (State.RELEASED, 1, [])
    rig.world.heal()
    assert rig.client.release(server).debts == ()
    rig.assert_gone(server)


def test_a_boot_that_fails_in_an_outage_is_cleaned_up_after_it(rig):
    mine = rig.port(rig.plain())
    rig.world.after("update_port", lambda _: rig.world.refuse("*", times=math.inf))
    rig.world.kill_agent("a1")
    request = rig.request(rig.plain(), mine, hosts=("a1", "a2"), resources=VCPU)
    with refused(Code.UNAVAILABLE):
        rig.client.allocate(request)
    rig.world.heal()
    assert rig.wait(31).owed == 0
    rig.assert_gone(request.server, mine)


def test_an_old_debt_spares_the_new_life_of_its_server(rig):
    mine = rig.port(rig.plain())
    request = rig.request(rig.plain(), mine, resources=VCPU)
    rig.client.allocate(request)
    rig.world.refuse("write", times=math.inf)
    assert len(rig.client.release(request.server).debts) == 3
    rig.world.heal()
    again = rig.client.allocate(request)
    for _ in range(3):
        rig.wait(2000)
    assert len(rig.ports()) == 2
    assert rig.held(request.server) == {again.host: VCPU}
    rig.assert_on(again, again.host)


def test_release_leaves_ports_that_somebody_else_has_taken_since(rig):
    server = rig.boot(rig.plain(), rig.port(rig.plain()))
    taken = {rig.world.edit_port(port.id, device_id="rival").id for port in rig.ports()}
    rig.world.calls.clear()
    assert rig.client.release(server.server).debts == ()
    assert ({port.id for port in rig.ports()}, rig.world.writes) == (taken, [])


def test_release_needs_no_port_to_exist_any_more(rig):
    server = rig.boot(rig.guaranteed(), rig.port(rig.plain()))
    for port in rig.ports():
        rig.world.remove_port(port.id)
    assert rig.client.show(server.server).ports == ()
    assert rig.client.release(server.server).debts == ()
    rig.assert_gone(server.server)


@pytest.mark.parametrize("method", ["update_port", "replace"])
def test_a_write_that_arrives_after_the_release_is_stopped_or_swept(rig, method):
    mine = rig.port(rig.plain())
    late = rig.world.hold_back(method, times=math.inf)
    request = rig.request(mine, resources=VCPU)
    with refused(Code.UNAVAILABLE):
        rig.client.allocate(request)
    rig.world.heal()
    late[0].run()
    rig.wait(60)
    rig.assert_gone(request.server, mine)


def test_the_watch_for_late_writes_ends_and_the_ledger_forgets_the_server(rig):
    rig.world.lose_reply("create_port")
    server = rig.boot(rig.plain()).server
    rig.client.release(server)
    assert rig.worker.runner.ledger.get(server) is not None
    rig.wait(3700)
    assert rig.worker.runner.ledger.get(server) is None


def defect(*_):
    raise KeyError("a defect")


def test_a_debt_that_hits_a_defect_backs_off_and_the_others_are_paid(rig):
    server = rig.boot(rig.plain(), resources=VCPU).server
    rule = rig.world.before("delete_port", defect, times=math.inf)
    [debt] = rig.client.release(server).debts
    assert "INTERNAL" in debt.cause and rig.held(server) == {}
    for _ in range(300):
        rig.wait(1)
    assert rule.hits < 40
    rig.world.heal()
    assert rig.wait(31).owed == 0
    rig.assert_gone(server)


def test_a_lapsed_hold_that_hits_a_defect_backs_off(rig):
    server = rig.client.prepare(rig.request(rig.plain())).server
    rule = rig.world.before("ports_of", defect, times=math.inf)
    for _ in range(120):
        rig.wait(1)
    assert 0 < rule.hits < 5
    rig.world.heal()
    rig.wait(31)
    rig.assert_gone(server)
