"""With no bus each run of portctl is a new worker, so the ledger is never trusted outright."""

import math

import pytest

from flows.model import MoveKind, MoveRequest, State
from flows.model.errors import Code
from tests.lifecycle.rig import VCPU, Killed, both, die, outcome, refused

WHEN = pytest.mark.parametrize("when", ["before", "after"])


def later(rig, seconds=70):
    rig.clock.on_sleep = lambda: None
    rig.world.heal()
    rig.clock.sleep(seconds)
    rig.restart(in_process=True)
    return rig.client


def kill_and_recover(rig, method, when, call, *args, seconds=70, **kwargs):
    getattr(rig.world, when)(method, die)
    with pytest.raises(Killed):
        call(*args, **kwargs)
    later(rig, seconds).recover()


def neutron_refuses(rig, method="*", when=lambda: True):
    rig.world.refuse(method, times=math.inf, when=lambda call: call.service == "network" and when())


def at_rest(rig):
    [server] = rig.client.list_servers()
    assert (server.state, server.undecided, server.move_id) == (State.COMMITTED, "", None)
    return server


def boot(rig, *nics, **fields):
    return rig.boot(*nics, hosts=("a1",), resources=VCPU, **fields)


@WHEN
@pytest.mark.parametrize("method", ["create_port", "replace", "update_port"])
def test_recover_finishes_a_killed_allocation(rig, method, when):
    kill_and_recover(rig, method, when, boot, rig, rig.plain(), seconds=20)
    rig.assert_on(at_rest(rig), "a1")


def test_a_bound_allocation_past_its_deadline_is_kept_and_the_same_words_finish_it(rig):
    request = rig.request(rig.plain(), hosts=("a1",), resources=VCPU)
    kill_and_recover(rig, "update_port", "after", rig.client.allocate, request)
    assert rig.client.cleanup_status().undecided == 1
    later(rig).allocate(request)
    rig.assert_on(at_rest(rig), "a1")


@WHEN
@pytest.mark.parametrize(
    ("kind", "method"), [("cold", "replace"), ("cold", "update_port"), ("live", "create_binding")]
)
def test_recover_reverts_a_killed_move_unless_it_may_have_been_finished(rig, kind, method, when):
    server = boot(rig, rig.plain()).server
    move = MoveRequest(kind=MoveKind(kind), hosts=("a2",))
    kill_and_recover(rig, method, when, later(rig).move, server, move)
    if when == "after" and method != "replace":  # A restored ledger would look the same.
        assert rig.client.cleanup_status().undecided == 1
        later(rig).abort_move(server)
    rig.assert_on(at_rest(rig), "a1")
    assert len(rig.world.state.allocations) == 1


@WHEN
@pytest.mark.parametrize("method", ["replace", "update_port"])
def test_recover_finishes_a_killed_reschedule(rig, method, when):
    server = rig.boot(rig.plain(), hosts=("a1", "a2"), resources=VCPU).server
    kill_and_recover(rig, method, when, later(rig).reschedule, server, seconds=20)
    rig.assert_on(at_rest(rig), "a2")


def test_a_release_in_an_outage_is_finished_though_the_port_was_written_since_its_boot(rig):
    mine = rig.port(rig.plain())
    server = boot(rig, mine, rig.plain()).server
    for name in ("one", "two"):
        rig.world.edit_port(mine.id, name=name)
    client = later(rig)
    neutron_refuses(rig)
    assert client.release(server).debts
    later(rig).recover()
    rig.assert_gone(server, mine)


@pytest.mark.parametrize("first", ["recover", "adopt"])
def test_a_move_that_failed_in_an_outage_goes_back_to_its_source(rig, first):
    booted = boot(rig, rig.plain())
    client = later(rig)
    rig.world.lose_reply("update_port")
    neutron_refuses(rig, when=lambda: rig.ports()[0].host == "a2")
    assert outcome(client.move, booted.server, MoveRequest(hosts=("a2",))).code is Code.UNAVAILABLE
    if first == "adopt":
        later(rig).adopt(booted.server)
    later(rig).recover()
    rig.assert_on(at_rest(rig), "a1")


@both
@pytest.mark.parametrize("refused_calls", ["write", "*"])
def test_a_cut_over_is_recorded_while_neutron_is_down_and_finished_later(rig, refused_calls):
    booted = boot(rig, rig.plain())
    later(rig).move(booted.server, MoveRequest(kind=MoveKind.LIVE, hosts=("a2",)), finish=False)
    for name in ("one", "two"):
        rig.world.edit_port(booted.ports[0].port.id, name=name)
    client = later(rig)
    neutron_refuses(rig, refused_calls)
    assert client.finish_move(booted.server).debts
    later(rig).recover()
    rig.assert_on(booted, "a2")


@pytest.mark.parametrize(("end", "host"), [("finish_move", "a2"), ("abort_move", "a1")])
def test_the_move_of_a_server_with_no_port_can_be_ended_after_a_lost_reply(rig, end, host):
    server = boot(rig, mode="none").server
    client = later(rig)
    rig.world.lose_reply("replace")
    client.move(server, MoveRequest(hosts=("a2",)), finish=False)
    later(rig).recover()
    getattr(later(rig), end)(server)
    assert (at_rest(rig).host, rig.held(server)) == (host, {host: VCPU})


def test_a_move_that_may_have_been_handed_over_waits_for_its_callers_word(rig):
    server, move = boot(rig, rig.plain()).server, MoveRequest(hosts=("a2",))
    kill_and_recover(rig, "update_port", "after", later(rig).move, server, move, finish=False)
    assert rig.ports()[0].host == "a2"
    with refused(Code.UNDECIDED, "revert the move"):
        later(rig).move(server, move)
    later(rig).abort_move(server)
    rig.assert_on(at_rest(rig), "a1")
