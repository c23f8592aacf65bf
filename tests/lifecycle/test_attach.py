"""One NIC more, or one less, with the host's segment and the allocation kept right."""

import math
from dataclasses import replace

import pytest

from flows.model import MoveKind, MoveRequest, Nic, markers
from flows.model.errors import Code
from tests.doubles import Sub
from tests.lifecycle.rig import BANDWIDTH, MISSING, VCPU, addresses, both, nic, refused


@pytest.fixture
def server(rig):
    return rig.boot(rig.plain(), hosts=("b1",), resources=VCPU)


def ids(hand_off):
    return [each.port.id for each in hand_off.ports]


@both
def test_attach_and_detach_keep_the_segment_and_the_allocation_right(rig, server):
    net = rig.routed(qos_policy_id=rig.world.add_policy(1000))
    mine = rig.port(net)
    rig.client.attach(server.server, nic(net))
    attached = rig.client.attach(server.server, Nic(port_id=mine.id, tag="data"))
    first, made, brought = attached.ports
    assert (first.port.id, brought.port.id, brought.tag) == (*ids(server), mine.id, "data")
    assert [addresses(each.port)[0][:5] for each in (made, brought)] == ["10.2."] * 2
    assert rig.held(server.server) == {"b1": VCPU | {BANDWIDTH: 2000}}
    rig.assert_on(attached, "b1")

    rig.client.detach(server.server, made.port.id)
    assert rig.world.port(made.port.id) is None
    assert rig.held(server.server) == {"b1": VCPU | {BANDWIDTH: 1000}}
    assert ids(rig.client.detach(server.server, mine.id)) == ids(server)
    assert rig.held(server.server) == {"b1": VCPU}
    rig.assert_free(mine)


def test_an_attached_nic_gets_the_groups_that_come_with_it(rig, server):
    web = rig.world.add_security_group(rig.project, "web")
    attached = rig.client.attach(server.server, nic(rig.plain()), ["web"])
    assert rig.world.groups_of(ids(attached)[1]) == {web}


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda rig: rig.routed(b=()), Code.NO_VALID_HOST),
        (lambda rig: rig.routed(b=[Sub("10.2.0.0/24", size=0)]), Code.NO_FREE_ADDRESS),
        (lambda rig: rig.guaranteed(20_000_000), Code.NO_VALID_HOST),
        (
            lambda rig: rig.world.add_network(rig.world.add_project(), "10.9.0.0/24"),
            Code.NETWORK_NOT_FOUND,
        ),
    ],
    ids=["unreachable", "full", "no-bandwidth", "foreign"],
)
def test_a_network_that_cannot_serve_the_host_is_named_and_nothing_changes(rig, server, make, code):
    net = make(rig)
    with refused(code, net.id):
        rig.client.attach(server.server, nic(net))
    assert [port.id for port in rig.ports()] == ids(server) == ids(rig.client.show(server.server))
    assert rig.held(server.server) == {"b1": VCPU}


@both
def test_f17_a_failed_attach_frees_the_users_port_and_deletes_a_created_one(rig, server):
    net = rig.guaranteed()
    mine = rig.port(net)
    rig.world.kill_agent("b1")
    for wanted in (mine, net):
        with refused(Code.BINDING_FAILED, net.id):
            rig.client.attach(server.server, nic(wanted))
    assert {port.id for port in rig.ports()} == {*ids(server), mine.id}
    rig.assert_free(mine)
    rig.assert_on(server, "b1")
    assert rig.held(server.server) == {"b1": VCPU}


@both
def test_f17_an_attach_that_the_hypervisor_refuses_is_undone_by_its_detach(rig, server):
    net = rig.guaranteed()
    mine = rig.port(net)
    for wanted in (mine, net):
        [added] = set(ids(rig.client.attach(server.server, nic(wanted)))) - set(ids(server))
        assert rig.client.detach(server.server, added).debts == ()
    assert {port.id for port in rig.ports()} == {*ids(server), mine.id}
    rig.assert_free(mine)
    assert rig.held(server.server) == {"b1": VCPU}


@both
def test_f18_a_late_detach_leaves_the_port_with_its_next_server(rig):
    mine = rig.port(rig.plain())
    first, second = rig.boot(mine, hosts=("a1",)), rig.boot(mode="none", hosts=("b1",))
    rig.client.detach(first.server, mine.id)
    attached = rig.client.attach(second.server, nic(mine))
    rig.client.detach(first.server, mine.id)
    rig.client.release(first.server)
    rig.assert_on(attached, "b1")


def test_f18_a_detach_that_is_owed_spares_the_ports_next_server(rig, server):
    mine = rig.port(rig.plain())
    first = rig.boot(mine, hosts=("a1",))
    rig.world.lose_reply("update_port")
    rig.world.refuse("ports", times=math.inf, when=lambda _: not rig.world.port(mine.id).device_id)
    assert rig.client.detach(first.server, mine.id).debts
    rig.world.heal()
    attached = rig.client.attach(server.server, nic(mine))
    assert rig.wait(31).owed == 0
    rig.assert_on(attached, "b1")


def test_a_port_can_come_back_to_the_server_that_it_left(rig, server):
    mine = rig.port(rig.guaranteed())
    rig.client.attach(server.server, nic(mine))
    with refused(Code.PORT_IN_USE, mine.id):
        rig.client.attach(server.server, nic(mine))
    rig.world.lose_reply("update_port")
    rig.client.detach(server.server, mine.id)
    attached = rig.client.attach(server.server, nic(mine))
    rig.wait(60)
    rig.assert_on(attached, "b1")


def test_detaching_a_port_that_was_deleted_in_neutron_frees_its_bandwidth(rig):
    net = rig.guaranteed()
    server = rig.boot(net, net, hosts=("a1",), resources=VCPU)
    for port_id in ids(server):
        rig.world.remove_port(port_id)
    for port_id in (MISSING, *ids(server)):
        rig.client.detach(server.server, port_id)
    assert rig.held(server.server) == {"a1": VCPU}


def test_bandwidth_that_was_freed_by_hand_is_not_freed_twice(rig):
    net = rig.guaranteed()
    server = rig.boot(net, net, hosts=("a1",))
    rig.world.remove_port(ids(server)[0])
    halved = {provider: {BANDWIDTH: 1000} for provider in server.placed.allocations}
    rig.claim(server.server, replace(server.placed, allocations=halved))
    rig.client.detach(server.server, ids(server)[0])
    assert rig.held(server.server) == {"a1": {BANDWIDTH: 1000}}


def test_a_shelved_server_takes_a_nic_that_is_bound_when_it_is_unshelved(rig, server):
    rig.client.move(server.server, MoveRequest(kind=MoveKind.SHELVE))
    net = rig.routed(a=(), qos_policy_id=rig.world.add_policy(1000))
    rig.client.attach(server.server, nic(net))
    assert rig.held(server.server) == {}
    back = rig.client.move(server.server, MoveRequest(kind=MoveKind.UNSHELVE))
    assert len(back.ports) == 2
    rig.assert_on(back, "b1")


def test_an_attached_port_moves_and_goes_with_its_server(rig, server):
    attached = rig.client.attach(server.server, nic(rig.guaranteed()))
    rig.client.move(server.server, MoveRequest(kind=MoveKind.LIVE, hosts=("a1",)))
    rig.assert_on(attached, "a1")
    rig.client.release(server.server)
    rig.assert_gone(server.server)


def test_a_65th_nic_and_a_server_that_does_not_exist_are_refused(rig):
    net = rig.plain()
    with refused(Code.SERVER_NOT_FOUND, "nobody"):
        rig.client.attach("nobody", nic(net))
    with refused(Code.INVALID_REQUEST, "64"):
        rig.client.attach(rig.boot(*[net] * 64).server, nic(net))


def test_a_port_that_repair_made_again_keeps_its_marker(rig, server):
    """Nova never deletes a port that was attached by its id, so the sweep must know it."""
    restored = rig.port(rig.plain(), description=markers.RESTORED)
    attached = rig.client.attach(server.server, Nic(port_id=restored.id))
    assert attached.ports[-1].port.description == markers.RESTORED
