"""A reschedule takes the same ports to another host."""

import math

import pytest

from flows.model import Candidate, Nic, State
from flows.model.errors import Code
from flows.model.resources import FixedIp
from tests.doubles import Sub, slaac
from tests.lifecycle.rig import VCPU, addresses, both, refused, subnets


def identity(port):
    return port.id, port.mac_address


@both
def test_f10_within_a_segment_the_port_keeps_its_id_mac_and_address(rig):
    server = rig.boot(rig.routed(), hosts=("a1", "a2"), resources=VCPU)
    moved = rig.client.reschedule(server.server)
    [port], before = rig.ports(), server.ports[0].port
    assert (identity(port), port.fixed_ips) == (identity(before), before.fixed_ips)
    assert rig.held(server.server) == {"a2": VCPU}
    rig.assert_on(moved, "a2")


@both
@pytest.mark.parametrize(
    ("a", "b"),
    [
        (["10.1.0.0/24", slaac("fd01::/64")], ["10.2.0.0/24", slaac("fd02::/64")]),
        (["10.1.0.0/24", "fd01::/64"], ["fd02::/64"]),
        ([slaac("fd01::/64")], [slaac("fd02::/64")]),
    ],
    ids=["dual-stack", "to-ipv6-only", "slaac-only"],
)
def test_f11_across_segments_the_port_trades_all_its_addresses(rig, a, b):
    net = rig.routed(a, b)
    server = rig.boot(net, hosts=("a1", "b1"))
    moved = rig.client.reschedule(server.server)
    [port] = rig.ports()
    assert identity(port) == identity(server.ports[0].port)
    assert subnets(port) == {each.id for each in net.subnets[len(a) :]}
    assert moved.ports[0].port.fixed_ips == port.fixed_ips
    rig.assert_on(moved, "b1")


@both
def test_f11_an_address_that_the_user_chose_is_never_dropped(rig):
    chosen = Nic(network_id=rig.routed().id, fixed_ips=("10.1.0.9",))
    server = rig.boot(chosen, hosts=("a1", "b1", "a2"))
    assert rig.client.reschedule(server.server).host == "a2"
    with refused(Code.NO_VALID_HOST, server.ports[0].port.id, "not routed"):
        rig.client.reschedule(server.server)
    rig.assert_on(server, "a2")
    assert addresses(rig.ports()[0]) == ["10.1.0.9"]


def test_an_address_that_the_user_set_after_the_boot_is_never_dropped(rig):
    server = rig.boot(rig.routed(a=[Sub("10.1.0.0/24", size=9)]), hosts=("a1", "b1"))
    [port] = rig.ports()
    chosen = FixedIp(subnet_id=port.fixed_ips[0].subnet_id, ip_address="10.1.0.200")
    rig.world.edit_port(port.id, fixed_ips=(chosen,))
    with refused(Code.NO_VALID_HOST, "not routed"):
        rig.client.reschedule(server.server)
    assert addresses(rig.ports()[0]) == ["10.1.0.200"]


def test_an_address_with_a_floating_ip_is_never_dropped(rig):
    server = rig.boot(rig.routed(), hosts=("a1", "b1", "a2"))
    floating = rig.world.add_floating_ip(server.ports[0].port)
    [handed] = rig.client.reschedule(server.server).ports
    assert (handed.port.host, handed.port.fixed_ips) == ("a2", server.ports[0].port.fixed_ips)
    assert [each.floating_ip_address for each in handed.floating_ips] == [floating]


def test_a_floating_ip_that_comes_during_a_reschedule_keeps_its_address(rig):
    server = rig.boot(rig.routed(), hosts=("a1", "b1", "a2"), resources=VCPU)
    before = server.ports[0].port
    rig.world.before("replace", lambda _: rig.world.add_floating_ip(before))
    rig.assert_on(rig.client.reschedule(server.server), "a2")
    assert rig.ports()[0].fixed_ips == before.fixed_ips


@both
def test_the_users_port_comes_with_its_floating_ip_and_keeps_it(rig):
    mine = rig.port(rig.plain())
    floating = rig.world.add_floating_ip(mine)
    server = rig.boot(mine)
    assert [each.floating_ip_address for each in server.ports[0].floating_ips] == [floating]
    rig.client.release(server.server)
    assert len(rig.world.network().floating_ips([mine.id])) == 1


def test_with_a_free_choice_a_host_that_keeps_the_address_comes_first(rig):
    rig.boot(mode="none", hosts=("a2",), resources={"VCPU": 32})
    server = rig.boot(rig.routed(), resources=VCPU)
    assert (server.host, rig.client.reschedule(server.server).host) == ("a1", "a2")


def test_the_last_address_of_a_segment_moves_with_its_port(rig):
    net = rig.routed(a=[Sub("10.1.0.0/24", size=1)], b=())
    assert rig.client.reschedule(rig.boot(net, resources=VCPU).server).host == "a2"


@both
def test_f12_when_every_host_fails_a_boot_leaves_only_the_users_port(rig):
    net = rig.routed()
    mine = rig.port(net)
    for host in ("a1", "b1"):
        rig.world.kill_agent(host)
    request = rig.request(net, mine, hosts=("a1", "b1"), resources=VCPU)
    with refused(Code.NO_VALID_HOST, net.id, "could not be bound"):
        rig.client.allocate(request)
    rig.assert_gone(request.server, mine)
    assert rig.world.port(mine.id).fixed_ips == ()


@both
@pytest.mark.parametrize("hosts", [("a1", "a2", "b1", "b2"), ()], ids=["named", "any"])
def test_f12_the_reschedule_after_the_last_host_releases_the_server(rig, hosts):
    mine = rig.port(rig.plain())
    server = rig.boot(rig.plain(), mine, hosts=hosts, resources=VCPU)
    visited = [server.host, *(rig.client.reschedule(server.server).host for _ in range(3))]
    assert visited == ["a1", "a2", "b1", "b2"]
    with refused(Code.NO_VALID_HOST):
        rig.client.reschedule(server.server)
    rig.assert_gone(server.server, mine)


@pytest.mark.parametrize("hosts", [("a1", "a2"), ()], ids=["named", "any"])
def test_a_reschedule_changes_nothing_while_the_other_hosts_are_full(rig, hosts):
    server = rig.boot(rig.plain(), hosts=hosts, resources=VCPU)
    others = [rig.boot(mode="none", resources={"VCPU": 64}) for _ in range(3)]
    with refused(Code.NO_VALID_HOST):
        rig.client.reschedule(server.server)
    rig.assert_on(server, "a1")
    rig.client.release(others[0].server)
    assert rig.client.reschedule(server.server).host == "a2"


def test_a_reschedule_that_meets_an_outage_can_be_asked_for_again(rig):
    server = rig.boot(rig.routed(), hosts=("a1", "b1"), resources=VCPU)
    rig.world.refuse("update_port", times=math.inf)
    with refused(Code.UNAVAILABLE):
        rig.client.reschedule(server.server)
    rig.world.heal()
    rig.assert_on(rig.client.reschedule(server.server), "b1")
    rig.wait(60)
    rig.assert_on(server, "b1")


def test_a_failed_bind_keeps_the_ports_for_other_candidates(rig):
    prepared = rig.client.prepare(rig.request(rig.routed()))
    rig.world.kill_agent("a1")
    with refused(Code.NO_VALID_HOST):
        rig.client.bind(prepared.server, [Candidate(host="a1")])
    assert [(port.id, port.host) for port in rig.ports()] == [(prepared.ports[0].port.id, "")]
    assert rig.client.bind(prepared.server, [Candidate(host="b1")]).state is State.BOUND
    rig.assert_on(rig.client.commit(prepared.server), "b1")


def test_an_alternate_replaces_the_claim_that_the_caller_made(rig):
    server = rig.client.prepare(rig.request(rig.plain())).server
    winner, alternate = (rig.candidate(host) for host in ("a1", "b1"))
    winner = rig.claim(server, winner)
    rig.world.kill_agent("a1")
    rig.assert_on(rig.client.bind(server, [winner, alternate]), "b1")
    assert rig.held(server) == {"b1": VCPU}


def test_a_claim_that_the_caller_made_stays_the_callers(rig):
    server = rig.client.prepare(rig.request(rig.plain())).server
    rig.client.bind(server, [rig.claim(server, rig.candidate("a1"))])
    rig.client.commit(server)
    rig.client.release(server)
    assert (rig.ports(), rig.held(server)) == ([], {"a1": VCPU})


def test_a_callers_reschedule_goes_through_the_alternates_that_it_gave(rig):
    server = rig.client.prepare(rig.request(rig.plain())).server
    rig.client.bind(server, [rig.candidate("b2"), rig.candidate("a2")])
    rig.client.commit(server)
    assert rig.client.reschedule(server).host == "a2"
    assert rig.held(server) == {"a2": VCPU}


def test_changing_host_replaces_the_allocation_in_one_write(rig):
    server = rig.boot(rig.plain(), resources=VCPU)
    rig.world.calls.clear()
    rig.client.reschedule(server.server)
    assert [call.method for call in rig.world.writes] == ["replace", "update_port"]


@pytest.mark.parametrize("code", [Code.PORT_NOT_FOUND, Code.PORT_IN_USE])
def test_a_port_deleted_or_taken_mid_build_fails_the_boot_by_name(rig, code):
    mine = rig.port(rig.plain())

    def meddle(_call):
        if code is Code.PORT_NOT_FOUND:
            rig.world.remove_port(mine.id)
        else:
            rig.world.edit_port(mine.id, device_id="rival")

    rig.world.before("replace", meddle)
    request = rig.request(rig.plain(), mine, resources=VCPU)
    with refused(code, mine.id):
        rig.client.allocate(request)
    assert [port.device_id for port in rig.ports()] == ["rival"] * (code is Code.PORT_IN_USE)
    assert rig.held(request.server) == {}


@both
@pytest.mark.parametrize("resources", [{}, VCPU])
def test_a_host_that_does_not_exist_is_named_before_any_write(rig, resources):
    request = rig.request(rig.routed(), hosts=("a11",), resources=resources)
    with refused(Code.NO_VALID_HOST, "there is no host a11"):
        rig.client.allocate(request)
    [operation] = rig.client.list_operations(request.server)
    assert "create" not in [step.name for step in operation.steps]


def test_no_bind_is_tried_on_a_host_that_does_not_exist(rig):
    assert rig.boot(rig.plain(), hosts=("a11", "a2")).host == "a2"
    assert rig.world.count("update_port") == 1
