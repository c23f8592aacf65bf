"""A worker may die or stall at any write."""

import itertools

import pytest

from flows.model import MoveKind, MoveRequest
from flows.model.errors import Code
from orchestrator.store.lease import LEASE_SECONDS
from tests.doubles import World
from tests.lifecycle.rig import BANDWIDTH, VCPU, Killed, Rig, both, die, nic, outcome, refused

OPERATIONS = {
    "reschedule": (lambda rig, server: rig.client.reschedule(server.server, key="k"), "a2", 2),
    "cold": (lambda rig, server: rig.client.move(server.server, MoveRequest(), key="k"), "a2", 2),
    "live": (
        lambda rig, server: rig.client.move(
            server.server, MoveRequest(kind=MoveKind.LIVE), key="k"
        ),
        "a2",
        2,
    ),
    "attach": (
        lambda rig, server: rig.client.attach(server.server, server.request.nics[0], key="k"),
        "a1",
        3,
    ),
    "detach": (
        lambda rig, server: rig.client.detach(server.server, server.ports[0].port.id, key="k"),
        "a1",
        1,
    ),
}


def deaths(moment):
    """Fresh rigs, each with a way to arm a death at one write later than the last."""
    for number in itertools.count():
        rig = Rig(World())
        writes = itertools.count()

        def arm(rig=rig, writes=writes, number=number):
            getattr(rig.world, moment)("write", die, when=lambda _: next(writes) == number)

        yield rig, arm


def survives(rig, call, *args):
    """Whether the call ended before its death. If not, another worker has finished it."""
    try:
        call(*args)
    except Killed:
        rig.world.heal()
        rig.restart()
        assert rig.wait(7).taken_over == 1
        return False
    rig.world.heal()
    return True


def guaranteed_request(rig):
    net = rig.routed(qos_policy_id=rig.world.add_policy(1000))
    mine = rig.port(net)
    return rig.request(net, mine, resources=VCPU), mine


@pytest.mark.parametrize("moment", ["before", "after"])
def test_an_allocate_killed_at_any_write_is_finished_by_another_worker(moment):
    for rig, arm in deaths(moment):
        request, _ = guaranteed_request(rig)
        rig.world.kill_agent("a1")
        arm()
        last = survives(rig, rig.client.allocate, request)
        rig.assert_on(rig.client.show(request.server), "a2")
        assert len(rig.ports()) == 2
        if last:
            break


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_release_killed_at_any_write_is_finished_by_another_worker(moment):
    for rig, arm in deaths(moment):
        request, mine = guaranteed_request(rig)
        rig.client.allocate(request)
        arm()
        last = survives(rig, rig.client.release, request.server)
        rig.assert_gone(request.server, mine)
        if last:
            break


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("kind", OPERATIONS)
def test_a_change_killed_at_any_write_is_made_exactly_once(kind, moment):
    operation, host, ports = OPERATIONS[kind]
    for rig, arm in deaths(moment):
        server = rig.client.allocate(guaranteed_request(rig)[0])
        arm()
        last = survives(rig, operation, rig, server)
        rig.assert_on(operation(rig, server), host)
        assert (len(rig.ports()), len(rig.world.state.allocations)) == (ports, 1)
        assert rig.held(server.server) == {host: VCPU | {BANDWIDTH: 1000 * ports}}
        assert rig.world.state.harm == []
        if last:
            break


@both
def test_with_no_service_running_the_same_words_complete_the_same_operation(rig):
    request = rig.request(rig.routed(), resources=VCPU)
    rig.world.after("create_port", die)
    rig.crash(rig.client.allocate, request)
    rig.restart(in_process=True)
    [made] = rig.ports()
    rig.clock.sleep(600)
    server = rig.client.allocate(request)
    rig.assert_on(server, server.host)
    assert [port.id for port in rig.ports()] == [made.id]
    assert [each.fence for each in rig.client.list_operations()] == [2]


def test_an_operation_found_after_its_deadline_is_reverted(rig):
    mine = rig.port(rig.plain())
    request = rig.request(rig.plain(), mine, resources=VCPU)
    rig.world.after("replace", die)
    rig.crash(rig.client.allocate, request, key="k")
    rig.wait(600)
    rig.assert_gone(request.server, mine)
    with refused(Code.DEADLINE_EXCEEDED):
        rig.client.allocate(request, key="k")


def test_a_bound_boot_found_after_its_deadline_is_kept_until_it_is_abandoned(rig):
    request = rig.request(rig.plain(), resources=VCPU)
    rig.world.after("update_port", die)
    rig.crash(rig.client.allocate, request, key="k")
    rig.wait(600)
    with refused(Code.UNDECIDED, "was not committed"):
        rig.client.allocate(request, key="k")
    assert len(rig.ports()) == 1
    rig.client.abandon(request.server)
    rig.assert_gone(request.server)


def test_a_release_reverts_the_operation_of_a_dead_worker(rig):
    request = rig.request(rig.plain(), resources=VCPU)
    rig.world.after("replace", die)
    rig.crash(rig.client.allocate, request)
    assert rig.client.release(request.server).debts == ()
    rig.assert_gone(request.server)


def test_recover_waits_for_the_lease_of_a_worker_that_has_only_just_died(rig):
    request = rig.request(rig.plain())
    rig.world.after("create_port", die)
    with pytest.raises(Killed):
        rig.client.allocate(request)
    rig.restart()
    assert rig.wait(1).taken_over == 0
    assert rig.client.recover().taken_over == 1
    assert rig.ports()[0].bound


@pytest.mark.parametrize("method", ["create_port", "replace", "update_port"])
@pytest.mark.parametrize("brought", [False, True], ids=["created", "users"])
def test_a_stalled_worker_that_wakes_after_the_release_leaves_nothing(rig, method, brought):
    net = rig.plain()
    mine = [rig.port(net)] if brought else []
    nics = [net, *mine] if method == "create_port" else mine or [net]
    request, other = rig.request(*map(nic, nics), resources=VCPU), rig.new_worker()

    def stall(_call):
        rig.clock.sleep(7)
        assert other.recovery.run().taken_over == 1
        rig.client_of(other).release(request.server)

    rule = rig.world.before(method, stall)
    outcome(rig.client.allocate, request)
    rig.wait(10)
    assert rule.hits == 1
    rig.assert_gone(request.server, *mine)
    assert list(rig.client.list_servers()) == []


def test_a_worker_does_not_take_over_what_it_still_runs(rig):
    passes = []
    rig.world.after("create_port", lambda _call: passes.append(rig.wait(LEASE_SECONDS + 1)))
    rig.assert_on(rig.boot(rig.plain(), hosts=("a1",)), "a1")
    assert [each.taken_over for each in passes] == [0]
