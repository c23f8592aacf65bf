"""Uncommitted work expires, and work in progress can be cancelled."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from flows.model import Stage, State
from flows.model.errors import Code, PortError
from orchestrator.clients.inventory import Inventory
from orchestrator.conductor import unlisted
from tests.lifecycle.rig import VCPU, binds_on, both, eventually, refused


@pytest.mark.parametrize("tried", [False, True], ids=["prepared", "bind failed"])
def test_a_hold_that_nobody_renews_is_released_and_the_caller_is_told(rig, tried):
    mine = rig.port(rig.plain())
    server = rig.client.prepare(rig.request(rig.plain(), mine)).server
    if tried:
        rig.world.refuse("update_port", when=binds_on("a2"), times=math.inf)
        with pytest.raises(PortError):
            rig.client.bind(server, [rig.candidate("a2")])
        rig.world.heal()
        rig.client.renew([server])
    rig.wait(29)
    assert len(rig.ports()) == 2
    rig.wait(2)
    rig.assert_gone(server, mine)
    with refused(Code.HOLD_EXPIRED):
        rig.client.commit(server)
    with refused(Code.HOLD_EXPIRED):
        rig.client.bind(server, [rig.candidate("a1")])
    assert rig.boot(mine, server=server).state is State.COMMITTED


@pytest.mark.parametrize("answer", ["commit", "abandon"])
def test_a_bound_server_whose_hold_lapses_is_kept_until_its_caller_answers(rig, answer):
    server = rig.client.prepare(rig.request(rig.plain())).server
    bound = rig.client.bind(server, [rig.candidate("a1")])
    rig.wait(31)
    assert "was not committed" in rig.client.show(server).undecided
    assert getattr(rig.client, answer)(server).undecided == ""
    rig.assert_on(bound, "a1") if answer == "commit" else rig.assert_gone(server)


def test_only_its_own_caller_can_renew_a_hold(rig):
    server = rig.client.prepare(rig.request(rig.plain())).server
    for _ in range(10):
        rig.wait(10)
        rig.client.renew([server])
    assert len(rig.ports()) == 1
    for _ in range(4):
        rig.caller("other").renew([server])
        rig.wait(10)
    assert rig.ports() == []


def test_a_committed_server_never_expires_and_cannot_be_abandoned(rig):
    server = rig.boot(rig.plain(), resources=VCPU)
    rig.wait(1_000_000)
    assert rig.client.abandon(server.server).state is State.COMMITTED
    rig.assert_on(server, server.host)
    prepared = rig.client.prepare(rig.request(rig.plain()))
    rig.client.abandon(prepared.server)
    assert len(rig.ports()) == 1


@pytest.mark.parametrize("method", ["create_port", "replace"])
def test_an_operator_can_cancel_an_operation_and_it_reverts(rig, method):
    def cancel(_call):
        [running] = rig.client.list_operations(running=True)
        assert rig.client.cancel_operation(running.id).state == "cancelling"
        rig.worker.runner.renew_leases()

    mine = rig.port(rig.plain())
    rig.world.before(method, cancel)
    request = rig.request(rig.plain(), mine, resources=VCPU)
    with refused(Code.CANCELLED):
        rig.client.allocate(request)
    rig.assert_gone(request.server, mine)


def test_cancelling_an_operation_that_has_ended_changes_nothing(rig):
    server = rig.boot(rig.plain())
    [ended] = rig.client.list_operations()
    assert rig.client.cancel_operation(ended.id).state == "done"
    rig.assert_on(server, server.host)


@both
def test_f22_a_release_cancels_a_create_in_flight_and_leaves_no_port(rig):
    request, other = rig.request(rig.plain()), rig.client_of(rig.new_worker())
    with rig.clock.frozen(), ThreadPoolExecutor(1) as pool:
        releases = []

        def release(_call):
            releases.append(pool.submit(other.release, request.server))
            eventually(lambda: rig.client.list_operations(running=True)[0].cancelled)

        rig.world.before("create_port", release)
        with refused(Code.CANCELLED):
            rig.client.allocate(request)
        assert releases[0].result().debts == ()
    rig.assert_gone(request.server)


@both
def test_f22_a_create_that_arrives_after_the_release_is_swept(rig):
    late = rig.world.hold_back("create_port")
    server = rig.client.prepare(rig.request(rig.plain())).server
    rig.client.release(server)
    late[0].run()
    assert len(rig.ports()) == 1
    rig.wait(10)
    rig.assert_gone(server)


def test_a_create_that_arrives_after_the_watch_is_swept(rig):
    late = rig.world.hold_back("create_port")
    rig.client.release(rig.client.prepare(rig.request(rig.plain())).server)
    rig.wait(4000)
    assert list(rig.client.list_servers()) == []
    held = rig.client.prepare(rig.request(rig.plain())).ports[0].port
    novas = rig.nova().prepare(rig.request(rig.plain())).ports[0].port
    late[0].run()
    cloud = Inventory(
        network=rig.world.network(), placement=None, ports=None, providers=None, servers=None
    )
    unlisted.delete_reserved_ports(rig.worker.runner, cloud)
    assert {port.id for port in rig.ports()} == {held.id, novas.id}


@pytest.mark.parametrize("lapses", [False, True])
def test_a_hold_can_begin_before_any_port_is_made(rig, lapses):
    request = rig.request(rig.plain())
    early = replace(request, max_stage=Stage.COMPUTE)
    assert rig.client.prepare(early).ports == () and rig.ports() == []
    if lapses:
        rig.wait(31)
        rig.wait(5)
        with refused(Code.HOLD_EXPIRED):
            rig.client.commit(request.server)
    prepared = rig.client.prepare(request)
    assert (prepared.stage, len(prepared.ports)) == (Stage.BIND, 1)
    assert rig.client.prepare(early).ports == prepared.ports  # A late copy changes nothing.
