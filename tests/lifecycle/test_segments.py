"""A server lands only where its routed networks can serve it."""

from dataclasses import replace

import pytest

from flows.model import Candidate, Nic
from flows.model.errors import Code
from flows.model.resources import FixedIp
from tests.doubles import Sub, slaac
from tests.lifecycle.rig import VCPU, addresses, binds_on, both, refused, subnets

ONE_IN_A, ONE_IN_B = [Sub("10.1.0.0/24", size=1)], [Sub("10.2.0.0/24", size=1)]


@pytest.fixture(params=[False, True], ids=["aggregates-off", "aggregates-on"])
def aggregates(request, rig):
    rig.restart(query_aggregates=request.param)
    return request.param


def tried(rig):
    return [call.args[1].host for call in rig.world.writes if call.method == "update_port"]


def in_subnet(net, index):
    return [FixedIp(subnet_id=net.subnets[index].id)]


@both
def test_f6_a_full_segment_is_never_tried_and_a_full_network_is_named(rig, aggregates):
    net = rig.routed(ONE_IN_A, ONE_IN_B, name="fabric-net")
    rig.port(net, fixed_ips=in_subnet(net, 0))
    server = rig.boot(net, resources=VCPU)
    assert addresses(server.ports[0].port) == ["10.2.0.2"]
    assert tried(rig) == [server.host]
    with refused(Code.NO_FREE_ADDRESS, "fabric-net", "no free IP address"):
        rig.boot(net, resources=VCPU)
    assert rig.world.count("create_port") == 1


@both
def test_f6_a_named_host_on_a_full_segment_is_passed_over(rig, aggregates):
    net = rig.routed(a=ONE_IN_A)
    rig.port(net, fixed_ips=in_subnet(net, 0))
    assert rig.boot(net, hosts=("a1", "b1")).host == "b1"
    assert tried(rig) == ["b1"]
    with refused(Code.NO_FREE_ADDRESS, net.id):
        rig.boot(net, hosts=("a1", "a2"))


def test_a_reschedule_takes_the_subnet_that_has_room_by_then(rig):
    net = rig.routed(b=[*ONE_IN_B, "10.3.0.0/24"])
    server = rig.boot(net, hosts=("a1", "b1"))
    rig.port(net, fixed_ips=in_subnet(net, 1))
    moved = rig.client.reschedule(server.server)
    assert (moved.host, moved.ports[0].port.id) == ("b1", server.ports[0].port.id)
    assert subnets(moved.ports[0].port) == {net.subnets[2].id}


def test_placement_gets_one_member_of_for_each_routed_port_only_if_asked(rig, aggregates):
    net = rig.routed()
    rig.boot(net, rig.port(net, fixed_ips=in_subnet(net, 1)), rig.plain(), resources=VCPU)
    [query] = [call.args[1] for call in rig.world.calls if call.method == "candidates"]
    assert [len(each) for each in query.member_of] == ([2, 1] if aggregates else [])


@pytest.mark.parametrize("kind", ["address", "subnet", "port"])
def test_an_address_pins_the_segment(rig, aggregates, kind):
    net = rig.routed()
    pinned = {
        "address": Nic(network_id=net.id, fixed_ips=("10.2.0.9",)),
        "subnet": Nic(network_id=net.id, subnet_id=net.subnets[1].id),
        "port": rig.port(net, fixed_ips=in_subnet(net, 1)),
    }[kind]
    with refused(Code.NO_VALID_HOST, net.id, "not routed"):
        rig.boot(pinned, hosts=("a1", "a2"))
    assert rig.boot(pinned, resources=VCPU).host == "b1"
    assert tried(rig) == ["b1"]


def test_several_nics_intersect(rig, aggregates):
    everywhere, only_a, only_b = rig.routed(), rig.routed(b=()), rig.routed(a=())
    assert rig.boot(everywhere, only_b, resources=VCPU).host == "b1"
    request = rig.request(only_a, only_b, resources=VCPU)
    with refused(Code.NO_VALID_HOST, only_a.id, only_b.id):
        rig.client.allocate(request)
    assert (len(rig.ports()), rig.held(request.server)) == (2, {})


def test_two_nics_on_one_network_need_two_addresses_in_one_segment(rig, aggregates):
    net = rig.routed(a=ONE_IN_A)
    assert rig.boot(net, net, resources=VCPU).host == "b1"
    assert tried(rig) == ["b1", "b1"]


@both
def test_an_ipv6_only_segment_is_checked_though_it_has_no_aggregate(rig):
    rig.restart(query_aggregates=True)
    net = rig.routed(a=[Sub("fd01::/64", size=1)], b=[slaac("fd02::/64")])
    first, second = (rig.boot(net, hosts=("a1", "b1"), resources=VCPU) for _ in range(2))
    assert (first.host, addresses(first.ports[0].port)) == ("a1", ["fd01::2"])
    assert (second.host, subnets(second.ports[0].port)) == ("b1", {net.subnets[1].id})
    assert rig.boot(net, resources=VCPU).host in ("b1", "b2")
    assert "a2" not in tried(rig)


def test_a_dual_stack_segment_is_full_when_either_family_is(rig, aggregates):
    net = rig.routed(a=["10.1.0.0/24", Sub("fd01::/64", size=0)], b=["10.2.0.0/24", "fd02::/64"])
    server = rig.boot(net, resources=VCPU)
    assert subnets(server.ports[0].port) == {each.id for each in net.subnets[2:]}
    assert tried(rig) == ["b1"]


def test_another_scheduler_is_told_the_aggregates_or_else_the_hosts_to_avoid(rig):
    net = rig.routed(a=[Sub("10.1.0.0/24", size=0)])
    told = rig.client.prepare(rig.request(net)).constraints
    assert told.member_of == ((rig.world.state.segment_aggregates[net.segments[1].id],),)
    told = rig.client.prepare(rig.request(rig.routed(a=(), b=["fd02::/64"]))).constraints
    assert (told.member_of, told.excluded_hosts) == ((), ("a1", "a2"))


@both
def test_losing_a_segments_last_address_moves_on_to_the_next_segment(rig):
    net = rig.routed(a=ONE_IN_A)
    rig.world.before("update_port", lambda _: rig.port(net, fixed_ips=in_subnet(net, 0)))
    server = rig.boot(net, hosts=("a1", "a2", "b1"), resources=VCPU)
    rig.assert_on(server, "b1")
    assert "a2" not in tried(rig)


def test_a_reply_shows_only_the_subnets_in_use_and_no_segments(rig):
    net = rig.routed()
    [shown] = rig.boot(net, hosts=("b1",)).networks
    assert (shown.segments, [each.cidr for each in shown.subnets]) == ((), ["10.2.0.0/24"])


@both
def test_f8_binding_failed_inside_a_200_fails_the_host(rig):
    rig.world.kill_agent("a1")
    server = rig.boot(rig.routed(), hosts=("a1", "b1"), resources=VCPU)
    rig.assert_on(server, "b1")
    assert addresses(rig.ports()[0])[0].startswith("10.2.")


@both
def test_f9_a_deferred_port_that_is_bound_with_no_address_fails_the_host(rig):
    rig.world.on("update_port", lambda call: replace(call.run(), fixed_ips=()), when=binds_on("a1"))
    rig.assert_on(rig.boot(rig.routed(), hosts=("a1", "a2")), "a2")


@both
def test_f9_a_port_that_wants_no_address_binds_without_one(rig):
    server = rig.boot(rig.port(rig.routed(), fixed_ips=()), hosts=("a1",))
    rig.assert_on(server, "a1")
    assert rig.ports()[0].fixed_ips == ()


@both
def test_f7_finding_no_host_ten_times_over_leaves_nothing(rig):
    net = rig.plain()
    mine = rig.port(net)
    request = rig.request(net, mine, resources={"VCPU": 1000})
    for _ in range(10):
        with refused(Code.NO_VALID_HOST):
            rig.client.allocate(request)
    assert rig.world.count("create_port") == 10
    rig.assert_gone(request.server, mine)
    assert rig.boot(mine).ports[0].port.id == mine.id


def test_a_callers_candidate_on_the_wrong_segment_is_not_tried(rig):
    net = rig.routed(a=())
    server = rig.client.prepare(rig.request(net)).server
    bound = rig.client.bind(server, [Candidate(host=host) for host in ("a1", "b1", "b2")])
    assert (bound.host, bound.alternates, tried(rig)) == ("b1", ("b2",), ["b1"])
