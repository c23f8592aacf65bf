"""After commit the caller and Neutron are the truth: servers never seen, and other callers'."""

import math
import uuid

import pytest

from flows.model import NOVA, Candidate, MoveKind, MoveRequest, Sighting, State
from flows.model.errors import Code
from tests.lifecycle.rig import BANDWIDTH, VCPU, both, nic, refused


def unseen(rig, *networks):
    """A server that somebody else gave its ports, on a1."""
    server = str(uuid.uuid4())
    fields = {"device_id": server, "device_owner": "compute:zone", "host": "a1"}
    return server, [rig.port(network, **fields) for network in networks]


def changes(client, server, net, port_id):
    return [
        lambda: client.release(server),
        lambda: client.move(server, MoveRequest()),
        lambda: client.attach(server, nic(net)),
        lambda: client.detach(server, port_id),
        lambda: client.follow(server, Sighting(host="b1", ports={})),
    ]


def test_only_its_own_caller_can_change_a_server(rig):
    net = rig.plain()
    server, other = rig.boot(net, resources=VCPU), rig.caller("other")
    rig.world.calls.clear()
    for change in (
        *changes(other, server.server, net, server.ports[0].port.id),
        lambda: other.allocate(server.request),
        lambda: other.reschedule(server.server),
        lambda: other.abandon(server.server),
    ):
        with refused(Code.WRONG_CALLER, server.server):
            change()
    assert rig.world.writes == []
    assert other.show(server.server).caller == server.caller


@pytest.mark.parametrize("owner", ["nova", "another caller", "a router"])
def test_anothers_server_is_spared_though_the_ledger_has_never_seen_it(rig, owner):
    net = rig.plain()
    server, [port] = unseen(rig, net)
    if owner == "nova":
        rig.world.state.nova_servers.add(server)
    else:
        other = "network:router_interface" if owner == "a router" else "compute:port-orchestrator:x"
        rig.world.edit_port(port.id, device_owner=other)
    for change in changes(rig.client, server, net, port.id):
        with refused(Code.WRONG_CALLER):
            change()
    assert (rig.world.writes, list(rig.client.list_servers())) == ([], [])


def test_could_not_ask_nova_does_not_mean_that_nova_lacks_the_server(rig):
    server, ports = unseen(rig, rig.plain())
    rig.world.refuse("has", times=math.inf)
    with refused(Code.UNAVAILABLE):
        rig.client.release(server)
    assert rig.ports() == ports


def test_an_allocation_that_another_service_made_is_never_replaced(rig):
    request = rig.request(rig.plain(), hosts=("b1",), resources=VCPU)
    rig.claim(request.server, rig.candidate("a1"))
    with refused(Code.SERVER_CONFLICT, "Placement"):
        rig.client.allocate(request)
    assert (rig.ports(), rig.held(request.server)) == ([], {"a1": VCPU})


@both
def test_a_server_never_seen_is_moved_gains_its_bandwidth_and_keeps_its_ports(rig):
    server, ports = unseen(rig, rig.plain(), rig.guaranteed())
    rig.claim(server, rig.candidate("a1"))
    moved = rig.client.move(server, MoveRequest(kind=MoveKind.LIVE, hosts=("b1",)))
    rig.assert_on(moved, "b1")
    assert rig.held(server) == {"b1": VCPU | {BANDWIDTH: 1000}}
    rig.client.release(server)
    rig.assert_gone(server, *ports)


def test_releasing_a_server_never_seen_deletes_only_what_its_caller_says(rig):
    server, (made, brought) = unseen(rig, rig.plain(), rig.plain())
    rig.client.release(server, Sighting(host="a1", ports={made.id: True}))
    rig.assert_gone(server, brought)
    assert rig.client.release("nobody").state is State.RELEASED


def test_f20_the_ledger_gives_back_an_emptied_caches_order_and_ownership(rig):
    net = rig.plain()
    mine = rig.port(net)
    server = rig.boot(mine, net, net, net)
    rebuilt = rig.client.follow(server.server, Sighting(host=server.host, ports={}))
    assert rebuilt.ports == server.ports == rig.client.show(server.server).ports
    rig.client.release(server.server, Sighting(host=None, ports={}))
    rig.assert_gone(server.server, mine)


@pytest.fixture
def novas(rig):
    nova = rig.caller(NOVA)
    server = nova.prepare(rig.request(rig.plain(), rig.plain())).server
    nova.bind(server, [Candidate(host="a1", zone="az1", claimed=True)])
    return nova.commit(server)


def test_records_follow_what_users_attach_and_detach_through_nova(rig, novas):
    nova, (kept, detached) = rig.caller(NOVA), rig.ports_of(novas)
    assert kept.device_owner == "compute:az1"
    rig.world.edit_port(detached.id, device_id="", device_owner="", host="")
    added = rig.port(rig.plain(), device_id=novas.server, device_owner="compute:az1", host="a1")
    seen = nova.follow(novas.server, Sighting(host="a1", ports={kept.id: True, added.id: False}))
    assert [(each.port.id, each.owned) for each in seen.ports] == [
        (kept.id, True),
        (added.id, False),
    ]
    nova.release(novas.server)
    rig.assert_gone(novas.server, detached, added)


@pytest.mark.parametrize("host", ["a1", "b1"], ids=["rolled-back", "arrived"])
def test_the_end_of_novas_move_leaves_one_binding_where_the_server_is(rig, novas, host):
    nova, move_id = rig.caller(NOVA), str(uuid.uuid4())
    nova.prepare_move(novas.server, MoveRequest(kind=MoveKind.LIVE, move_id=move_id))
    for port in rig.ports():
        rig.world.network().create_binding(port, "b1", {})
    nova.follow(novas.server, Sighting(host="a1", ports={}))
    assert [len(rig.bindings(port)) for port in rig.ports()] == [2, 2]
    nova.follow(novas.server, Sighting(host=host, ports={}, move_id=move_id))
    rig.assert_on(novas, host)


def test_a_ports_history_outlives_it(rig):
    mine = rig.port(rig.plain())
    server = rig.boot(rig.plain(), mine)
    rig.client.release(server.server)
    uses = rig.client.port_uses([each.port.id for each in server.ports])
    assert {(use.port_id == mine.id, use.server, use.made_by_us) for use in uses} == {
        (False, server.server, True),
        (True, server.server, False),
    }
