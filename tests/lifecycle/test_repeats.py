"""Repeats, conflicts, and callers that race."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from flows.model import State
from flows.model.errors import Code, PortError
from tests.doubles import Sub
from tests.lifecycle.rig import VCPU, both, eventually, meeting, outcome, refused


def race(rig, requests):
    """Each on a worker of its own. Returns the hand-offs and the errors."""
    clients = [rig.client_of(rig.new_worker()) for _ in requests]
    with rig.clock.frozen(), ThreadPoolExecutor(len(requests)) as pool:
        results = list(pool.map(outcome, [each.allocate for each in clients], requests))
    errors = [each for each in results if isinstance(each, PortError)]
    return [each for each in results if each not in errors], errors


def test_a_repeated_allocate_shows_the_server_as_it_now_stands(rig):
    request = rig.request(rig.routed(), hosts=("a1", "b1"))
    rig.client.allocate(request)
    rig.client.reschedule(request.server)
    rig.world.calls.clear()
    again = rig.client.allocate(request)
    assert (again.host, [each.port for each in again.ports]) == ("b1", rig.ports())
    assert rig.world.writes == []


def test_a_repeated_allocate_joins_the_one_in_progress(rig):
    request, other = rig.request(rig.plain()), rig.new_worker()
    looked, look = [], other.runner.journal.running_on
    other.runner.journal.running_on = lambda server: looked.append(look(server)) or looked[-1]
    with rig.clock.frozen(), ThreadPoolExecutor(1) as pool:
        joined = []

        def repeat(_call):
            joined.append(pool.submit(rig.client_of(other).allocate, request))
            eventually(lambda: looked)

        rig.world.before("create_port", repeat)
        assert rig.client.allocate(request) == joined[0].result()
    assert (len(rig.ports()), len(rig.client.list_operations())) == (1, 1)


def test_after_a_failure_or_a_release_an_allocate_starts_afresh(rig):
    request = rig.request(rig.plain(), hosts=("a1",))
    rig.world.kill_agent("a1")
    with refused(Code.NO_VALID_HOST):
        rig.client.allocate(request)
    rig.world.revive_agent("a1")
    first = rig.client.allocate(request)
    rig.client.release(request.server)
    second = rig.client.allocate(replace(request, nics=request.nics * 2))
    assert {port.id for port in rig.ports()} == {each.port.id for each in second.ports}
    assert rig.world.port(first.ports[0].port.id) is None


@pytest.mark.parametrize("method", ["prepare", "allocate"])
def test_the_same_server_with_other_nics_is_a_conflict_that_changes_nothing(rig, method):
    server = rig.boot(rig.plain())
    with refused(Code.SERVER_CONFLICT, server.server):
        getattr(rig.client, method)(rig.request(rig.plain(), server=server.server))
    rig.assert_on(server, server.host)
    assert len(rig.ports()) == 1


def test_allocate_after_prepare_uses_the_prepared_ports(rig):
    request = rig.request(rig.plain())
    first, second = rig.client.prepare(request), rig.client.prepare(request)
    assert first.ports == second.ports
    assert rig.client.allocate(request).ports[0].port.id == first.ports[0].port.id


def test_a_key_replays_its_outcome_good_or_bad(rig):
    server = rig.boot(rig.plain()).server
    assert rig.client.reschedule(server, key="once") == rig.client.reschedule(server, key="once")
    request = rig.request(rig.plain(), hosts=("b2",))
    for change in (rig.world.kill_agent, rig.world.revive_agent):
        change("b2")
        with refused(Code.NO_VALID_HOST):
            rig.client.allocate(request, key="twice")
    with refused(Code.INVALID_REQUEST, "once"):
        rig.client.release(server, key="once")


def test_commit_needs_a_host_and_both_it_and_release_can_be_repeated(rig):
    server = rig.client.prepare(rig.request(rig.plain())).server
    with refused(Code.SERVER_CONFLICT):
        rig.client.commit(server)
    rig.client.bind(server, [rig.candidate("a1")])
    assert [rig.client.commit(server).state for _ in range(2)] == [State.COMMITTED] * 2
    assert [rig.client.release(server).state for _ in range(2)] == [State.RELEASED] * 2
    for method in (rig.client.show, rig.client.commit, rig.client.reschedule):
        with refused(Code.SERVER_NOT_FOUND, server):
            method(server)


@both
def test_f3_of_two_claimants_one_wins_and_the_loser_leaves_the_port_alone(rig):
    mine = rig.port(rig.plain())
    rig.world.after("ports", meeting(2), times=2, when=lambda call: call.args[0])
    [winner], [error] = race(rig, [rig.request(mine, resources=VCPU) for _ in range(2)])
    assert (error.code, mine.id in error.message) == (Code.PORT_IN_USE, True)
    rig.assert_on(winner, winner.host)
    assert rig.world.count("update_port") == 1


@both
def test_f3_a_port_stays_reserved_from_prepare_until_release(rig):
    mine = rig.port(rig.plain())
    first = rig.client.prepare(rig.request(mine))
    with refused(Code.PORT_IN_USE, mine.id):
        rig.client_of(rig.new_worker()).allocate(rig.request(mine))
    assert mine.id in rig.client.dry_run(rig.request(mine)).refusal
    rig.client.release(first.server)
    assert rig.boot(mine).ports


@both
def test_f31_the_loser_of_a_quota_race_keeps_no_port_and_tries_no_host(rig):
    net, rivals = rig.plain(), []
    rig.world.set_quota(rig.project, 3)
    other = rig.client_of(rig.new_worker())
    # The rival runs once this one has passed every check, and both of its creates have to wait.
    wait = meeting(2)

    def rival_first(call):
        if wait(call) == 0:
            rivals.append(other.allocate(rig.request(net, net)))
        eventually(lambda: rivals)

    rig.world.before("create_port", rival_first, times=2)
    request = rig.request(net, net, resources=VCPU)
    with refused(Code.OVER_QUOTA, rig.project):
        rig.client.allocate(request)
    assert [port.device_id for port in rig.ports()] == [rivals[0].server] * 2
    assert (rig.world.count("update_port"), rig.world.count("replace")) == (2, 0)


@both
def test_f31_two_workers_that_create_at_once_have_one_winner(rig):
    net = rig.plain()
    rig.world.set_quota(rig.project, 3)
    rig.world.before("create_port", meeting(4), times=4)
    [winner], [error] = race(rig, [rig.request(net, net, resources=VCPU) for _ in range(2)])
    assert error.code is Code.OVER_QUOTA
    assert [port.device_id for port in rig.ports()] == [winner.server] * 2
    assert (rig.world.count("delete_port"), rig.world.count("update_port")) == (1, 2)


@pytest.mark.parametrize("routed", [False, True])
def test_twenty_requests_for_five_addresses_give_five_successes(rig, routed):
    net = (
        rig.routed([Sub("10.1.0.0/24", size=2)], [Sub("10.2.0.0/24", size=3)])
        if routed
        else rig.world.add_network(rig.project, Sub("10.0.0.0/24", size=5))
    )
    rig.world.before("create_port", meeting(20), times=20)
    won, errors = race(rig, [rig.request(net, resources=VCPU) for _ in range(20)])
    assert [(each.code, net.id in each.message) for each in errors] == [
        (Code.NO_FREE_ADDRESS, True)
    ] * 15
    assert len(won) == len(rig.ports()) == len(rig.world.state.allocations) == 5
