"""Every kind of move, with its confirm, its revert and its failures."""

import math
import uuid

import pytest

from flows.model import Candidate, MoveKind, MoveRequest
from flows.model.errors import Code
from tests.doubles import slaac, unavailable
from tests.lifecycle.rig import BANDWIDTH, VCPU, binds_on, both, nic, refused

COLD, LIVE, EVACUATE, SHELVE, UNSHELVE = MoveKind
WITH_BANDWIDTH = VCPU | {BANDWIDTH: 2000}
from_a_host = pytest.mark.parametrize("kind", [COLD, LIVE, EVACUATE])


@pytest.fixture
def server(rig):
    """On a1, with a created port and a user's port that each have guaranteed bandwidth."""
    net = rig.guaranteed()
    return rig.boot(net, rig.port(net), hosts=("a1",), resources=VCPU)


def move(rig, server, kind, *hosts, finish=True, **fields):
    request = MoveRequest(kind=kind, hosts=hosts, **fields)
    return rig.client.move(server.server, request, finish=finish)


def assert_settled_on(rig, server, host, held=WITH_BANDWIDTH):
    rig.assert_on(server, host)
    assert rig.held(server.server) == {host: held}
    shown = rig.client.show(server.server)
    assert (shown.host, shown.move_id, shown.debts) == (host, None, ())
    if hasattr(rig.world, "state"):
        assert list(rig.world.state.allocations) == [server.server]


def assert_shelved(rig, server):
    assert rig.held(server.server) == {}
    for port in rig.ports_of(server):
        assert (port.device_id, rig.bindings(port), port.profile) == (server.server, {}, {})


def fail_on(rig, host, port):
    for method, when in {
        "update_port": binds_on(host),
        "create_binding": lambda call: call.args[1] == host,
    }.items():
        rig.world.refuse(
            method,
            Code.BINDING_FAILED,
            times=math.inf,
            when=lambda call, when=when: call.args[0].id == port.id and when(call),
        )


@both
@pytest.mark.parametrize("kind", [COLD, LIVE])
def test_the_move_holds_the_source_until_it_is_reverted_or_confirmed(rig, server, kind):
    for end, host in ((rig.client.abort_move, "a1"), (rig.client.finish_move, "b1")):
        moving = move(rig, server, kind, "b1", finish=False)
        assert (moving.host, moving.move_target.host) == ("a1", "b1")
        assert rig.held(moving.move_id) == {"a1": WITH_BANDWIDTH}
        assert rig.held(server.server) == {"b1": WITH_BANDWIDTH}
        assert [rig.bindings(port) for port in rig.ports()] == [
            {"a1": True, "b1": False} if kind is LIVE else {"b1": True}
        ] * 2
        assert end(server.server).debts == ()
        assert_settled_on(rig, server, host)
        assert rig.held(moving.move_id) == {}


@from_a_host
def test_a_move_with_no_host_named_goes_to_another_and_can_come_back(rig, server, kind):
    assert_settled_on(rig, server, move(rig, server, kind).host)
    assert move(rig, server, kind, "a1").host == "a1"
    assert_settled_on(rig, server, "a1")


def test_a_resize_takes_the_new_size_only_if_it_is_confirmed(rig, server):
    larger = {"VCPU": 4}
    move(rig, server, COLD, "a2", resources=larger, finish=False)
    rig.client.abort_move(server.server)
    assert_settled_on(rig, server, move(rig, server, COLD, "b1").host)
    move(rig, server, COLD, "a2", resources=larger)
    move(rig, server, LIVE, "b2")
    assert_settled_on(rig, server, "b2", WITH_BANDWIDTH | larger)


@both
def test_a_server_is_evacuated_from_a_dead_host_past_another(rig, server):
    for host in ("a1", "a2"):
        rig.world.kill_agent(host)
    assert move(rig, server, EVACUATE, "a2", "b1").debts == ()
    assert_settled_on(rig, server, "b1")


def test_a_failed_evacuation_is_owed_until_the_source_is_back(rig, server):
    for host in ("a1", "a2"):
        rig.world.kill_agent(host)
    with refused(Code.NO_VALID_HOST):
        move(rig, server, EVACUATE, "a2")
    assert [rig.bindings(port) for port in rig.ports()] == [{"a1": True}] * 2
    assert rig.held(server.server) == {"a1": WITH_BANDWIDTH}
    rig.world.revive_agent("a1")
    rig.wait(31)
    assert_settled_on(rig, server, "a1")


@both
def test_f26_a_failed_unshelve_holds_and_binds_nothing_and_a_retry_works(rig, server):
    assert move(rig, server, SHELVE).host is None
    assert_shelved(rig, server)
    fail_on(rig, "b1", server.ports[1].port)
    with refused(Code.NO_VALID_HOST):
        move(rig, server, UNSHELVE, "b1")
    assert_shelved(rig, server)
    rig.world.heal()
    move(rig, server, UNSHELVE, "b1")
    assert_settled_on(rig, server, "b1")


def test_a_shelved_server_stays_and_can_only_be_unshelved_or_released(rig, server):
    with refused(Code.SERVER_CONFLICT, "not shelved"):
        move(rig, server, UNSHELVE)
    move(rig, server, SHELVE)
    rig.wait(100_000)
    with refused(Code.SERVER_CONFLICT, "unshelve"):
        move(rig, server, LIVE)
    assert_shelved(rig, server)
    rig.client.release(server.server)
    rig.assert_gone(server.server, server.ports[1].port)


@pytest.mark.parametrize("kind", [COLD, LIVE, EVACUATE, UNSHELVE])
@pytest.mark.parametrize("aggregates", [False, True])
def test_f13_a_routed_address_pins_the_segment_for_forced_hosts_too(rig, kind, aggregates):
    rig.restart(query_aggregates=aggregates)
    net = rig.routed(["10.1.0.0/24", slaac("fd01::/64")], ["10.2.0.0/24", slaac("fd02::/64")])
    server = rig.boot(net, hosts=("b1",), resources=VCPU)
    port = server.ports[0].port
    if kind is UNSHELVE:
        move(rig, server, SHELVE)
        rig.boot(mode="none", hosts=("b1",), resources=VCPU)
    with refused(Code.NO_VALID_HOST, port.id, "not routed"):
        move(rig, server, kind, "a1")
    rig.assert_on(move(rig, server, kind), "b2")
    assert rig.ports()[0].fixed_ips == port.fixed_ips


@both
def test_f13_an_ipv6_only_address_pins_a_live_migration(rig):
    server = rig.boot(rig.routed(["fd01::/64"], ["fd02::/64"]), hosts=("a1",))
    rig.assert_on(move(rig, server, LIVE, "b1", "a2"), "a2")
    assert rig.ports()[0].fixed_ips == server.ports[0].port.fixed_ips


@pytest.mark.parametrize("kind", [COLD, LIVE])
def test_a_routed_ports_bandwidth_moves_within_a_later_segment(rig, kind):
    net = rig.routed(qos_policy_id=rig.world.add_policy(2000))
    server = rig.boot(net, hosts=("b1",), resources=VCPU)
    move(rig, server, kind)
    assert_settled_on(rig, server, "b2")


@both
@pytest.mark.parametrize("kind", [COLD, LIVE])
def test_f14_a_stale_inactive_binding_is_no_obstacle(rig, kind):
    server = rig.boot(rig.plain(), hosts=("a1",))
    rig.world.network().create_binding(rig.ports()[0], "a2", {})
    rig.assert_on(move(rig, server, kind, "a2"), "a2")


@both
@from_a_host
def test_f8_a_target_that_cannot_bind_gives_way_to_the_next_with_its_own_providers(
    rig, server, kind
):
    rig.world.kill_agent("a2")
    fail_on(rig, "b1", server.ports[1].port)
    move(rig, server, kind, "a2", "b1", "b2")
    assert_settled_on(rig, server, "b2")


@from_a_host
def test_a_failed_move_leaves_one_binding_on_the_source_and_no_claim_on_the_target(
    rig, server, kind
):
    fail_on(rig, "b1", server.ports[1].port)
    with refused(Code.NO_VALID_HOST, server.ports[1].port.id):
        move(rig, server, kind, "b1")
    assert_settled_on(rig, server, "a1")


@from_a_host
@pytest.mark.parametrize("step", ["claim", "bind"])
def test_an_outage_before_the_cut_over_ends_on_the_source(rig, server, kind, step):
    def last_reply_lost(call):
        call.run()
        rig.world.refuse("*", times=math.inf)
        raise unavailable()

    rig.world.on("write", last_reply_lost, when=lambda c: step == "claim" or c.method != "replace")
    with refused(Code.UNAVAILABLE):
        move(rig, server, kind, "b1")
    rig.world.heal()
    rig.wait(31)
    assert_settled_on(rig, server, "a1")


@both
def test_f15_an_outage_after_one_port_has_switched_goes_forward(rig, server):
    first, second = (each.port for each in server.ports)
    move(rig, server, LIVE, "b1", finish=False)
    rig.world.refuse("activate_binding", times=math.inf, when=lambda c: c.args[0] == second.id)
    finished = rig.client.finish_move(server.server)
    assert (finished.host, len(finished.debts)) == ("b1", 1)
    assert rig.bindings(first) == {"b1": True}
    with refused(Code.SERVER_CONFLICT):
        rig.client.abort_move(server.server)
    rig.world.heal()
    rig.wait(31)
    assert_settled_on(rig, server, "b1")


def test_a_revert_that_meets_an_outage_is_finished_later(rig, server):
    move(rig, server, COLD, "b1", finish=False)
    rig.world.refuse("*", times=math.inf)
    assert len(rig.client.abort_move(server.server).debts) == 3
    rig.world.heal()
    rig.wait(31)
    assert_settled_on(rig, server, "a1")


@from_a_host
def test_f27_a_server_that_lacks_its_bandwidth_gains_it_by_moving(rig, server, kind):
    rig.claim(server.server, rig.candidate("a1"))
    for port in rig.ports():
        rig.world.edit_port(port.id, profile={})
    move(rig, server, kind, "b1")
    assert_settled_on(rig, server, "b1")


def test_a_request_that_has_changed_or_gone_is_read_again(rig, server):
    first, second = (each.port for each in server.ports)
    request = rig.port(rig.guaranteed(700)).resource_request
    rig.world.touch(first.id, resource_request=request)
    rig.world.touch(second.id, resource_request=type(request)())
    move(rig, server, LIVE, "b1")
    assert_settled_on(rig, server, "b1", VCPU | {BANDWIDTH: 700})


def test_a_target_without_the_bandwidth_is_refused_by_network(rig, server):
    rig.boot(rig.guaranteed(10_000_000), hosts=("b1",))
    with refused(Code.NO_VALID_HOST, "bandwidth", server.networks[0].id):
        move(rig, server, LIVE, "b1")
    rig.assert_on(server, "a1")


def test_without_the_bindings_api_only_a_plain_server_is_live_migrated(rig, server):
    rig.world.state.extensions.remove("binding-extended")
    with refused(Code.UNSUPPORTED, "binding-extended"):
        move(rig, server, LIVE, "b1")
    assert_settled_on(rig, server, "a1")
    rig.assert_on(move(rig, rig.boot(rig.plain(), hosts=("a1",)), LIVE, "b1"), "b1")


@pytest.mark.parametrize(("end", "host"), [("finish_move", "b1"), ("abort_move", "a1")])
def test_f29_a_move_ends_though_the_users_token_has_expired(rig, end, host):
    client = rig.client.for_request(user_token=rig.world.add_token(rig.project))
    net = rig.plain(dns_domain="example.org.")
    server = client.allocate(rig.request(net, hostname="web", hosts=("a1",)))
    client.prepare_move(server.server, MoveRequest(hosts=("b1",)))
    rig.world.state.tokens.clear()
    client.bind_move(server.server)
    rig.assert_on(getattr(client, end)(server.server), host)
    assert rig.ports()[0].dns_name == "web"


def test_a_caller_with_its_own_scheduler_moves_step_by_step(rig, server):
    move_id = str(uuid.uuid4())
    told = rig.client.prepare_move(server.server, MoveRequest(kind=LIVE, move_id=move_id))
    with refused(Code.SERVER_CONFLICT, "no target"):
        rig.client.finish_move(server.server)
    rig.world.kill_agent("a2")
    with refused(Code.NO_VALID_HOST):
        rig.client.bind_move(server.server, [rig.candidate("a2", told.constraints)])
    rig.assert_on(server, "a1")
    rig.client.bind_move(server.server, [rig.candidate("b1", told.constraints)])
    assert rig.held(move_id) == {"a1": WITH_BANDWIDTH}
    rig.client.finish_move(server.server)
    assert_settled_on(rig, server, "b1")


def test_a_prepared_move_lapses_but_one_that_awaits_its_confirm_does_not(rig, server):
    rig.client.prepare_move(server.server, MoveRequest())
    rig.wait(31)
    assert_settled_on(rig, server, "a1")
    move(rig, server, COLD, "b1", finish=False)
    rig.wait(1_000_000)
    rig.client.finish_move(server.server)
    assert_settled_on(rig, server, "b1")


def test_a_move_in_flight_bars_other_changes_and_survives_their_refusal(rig, server):
    move(rig, server, LIVE, "b1", finish=False)
    client, name = rig.client, server.server
    for change in (
        lambda: move(rig, server, COLD),
        lambda: client.reschedule(name),
        lambda: client.bind(name, [Candidate(host="a2")]),
        lambda: client.bind_move(name),
        lambda: client.attach(name, server.request.nics[0]),
        lambda: client.detach(name, server.ports[0].port.id),
    ):
        with refused(Code.SERVER_CONFLICT):
            change()
    client.finish_move(name)
    assert_settled_on(rig, server, "b1")


@pytest.mark.parametrize("kind", [COLD, LIVE])
def test_a_release_in_the_middle_of_a_move_frees_both_hosts(rig, server, kind):
    moving = move(rig, server, kind, "b1", finish=False)
    rig.client.release(server.server)
    rig.assert_gone(server.server, server.ports[1].port)
    assert (rig.held(moving.move_id), rig.world.state.ports.popitem()[1].inactive) == ({}, {})


def test_a_move_to_the_servers_own_host_or_before_its_commit_is_refused(rig, server):
    with refused(Code.INVALID_REQUEST, "already"):
        move(rig, server, LIVE, "a1")
    prepared = rig.client.prepare(rig.request(rig.plain()))
    with refused(Code.SERVER_CONFLICT, "committed"):
        move(rig, prepared, COLD)
    assert rig.client.show(prepared.server).ports == prepared.ports


def test_a_move_cannot_take_another_consumers_id(rig, server):
    other = rig.boot(mode="none", hosts=("b2",), resources=VCPU)
    for move_id, code in (
        (server.server, Code.INVALID_REQUEST),
        (other.server, Code.SERVER_CONFLICT),
    ):
        with refused(code, move_id):
            move(rig, server, COLD, "b1", move_id=move_id)
        assert rig.held(server.server) == {"a1": WITH_BANDWIDTH}
        assert rig.held(other.server) == {"b2": VCPU}


@pytest.mark.parametrize("kind", [COLD, LIVE])
def test_a_port_taken_during_a_move_is_left_to_its_new_owner(rig, server, kind):
    mine = server.ports[1].port
    rig.world.before("replace", lambda _: rig.world.edit_port(mine.id, device_id="rival"))
    with refused(Code.PORT_IN_USE, mine.id):
        move(rig, server, kind, "b1")
    assert [rig.bindings(port) for port in rig.ports()] == [{"a1": True}] * 2
    assert list(rig.held(server.server)) == ["a1"]


@both
def test_an_unshelve_that_fails_on_a_host_ties_no_port_to_its_rack(rig):
    server = rig.boot(rig.plain()).server
    rig.client.move(server, MoveRequest(kind=MoveKind.SHELVE))
    rig.client.attach(server, nic(rig.routed()))
    rig.world.kill_agent("a1")
    moved = rig.client.move(server, MoveRequest(kind=MoveKind.UNSHELVE, hosts=("a1", "b1")))
    rig.assert_on(moved, "b1")
