"""After commit the caller and Neutron are the truth: servers never seen, and other callers'."""

import math
import uuid

import pytest

from flows.model import MoveKind, MoveRequest, Sighting, State, markers
from flows.model.errors import Code
from tests.lifecycle.rig import BANDWIDTH, CALLER, VCPU, both, nic, refused


def unseen(rig, *networks, owner=markers.OWNER_PREFIX + CALLER, server=None):
    """A server on a1 that has ports, but that the ledger has never seen."""
    server = server or str(uuid.uuid4())
    fields = {"device_id": server, "device_owner": owner, "host": "a1"}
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


@pytest.mark.parametrize(
    "owner",
    ["compute:nova", "", "compute:port-orchestrator:x", "network:router_interface", "Octavia"],
)
@pytest.mark.parametrize("name", [None, "lb-1"])
def test_anothers_server_is_spared_though_the_ledger_has_never_seen_it(rig, owner, name):
    net = rig.plain()
    server, [port] = unseen(rig, net, owner=owner, server=name)
    for change in (
        *changes(rig.client, server, net, port.id),
        lambda: rig.client.adopt(server),
        lambda: rig.client.release(server, Sighting(host="a1", ports={port.id: True})),
        lambda: rig.client.allocate(rig.request(net, server=server)),
    ):
        with refused(Code.WRONG_CALLER):
            change()
    assert (rig.world.writes, list(rig.client.list_servers())) == ([], [])


def test_a_server_of_the_same_name_does_not_take_the_port_of_another_service(rig):
    server = rig.boot(rig.plain(), server="lb-1", hosts=("a1",)).server
    _, [port] = unseen(rig, rig.plain(), owner="Octavia", server=server)
    assert len(rig.client.move(server, MoveRequest(hosts=("b1",))).ports) == 1
    with rig.outage(300):
        pass
    rig.client.release(server, Sighting(host="b1", ports={port.id: True}))
    assert rig.ports() == [port]


def test_the_watch_of_a_released_server_spares_its_port_that_another_service_has_taken(rig):
    mine = rig.port(rig.plain())
    rig.world.lose_reply("update_port")
    rig.client.release(rig.boot(mine, server="lb-1").server)
    taken = rig.world.edit_port(mine.id, device_id="lb-1", device_owner="Octavia", host="b1")
    for _ in range(3):
        rig.wait(60)
    assert rig.ports() == [taken]


@pytest.mark.parametrize(
    "spelling",
    [
        str,
        str.upper,
        "urn:uuid:{}".format,
        lambda name: name.replace("-", "").replace("", "-", 3)[1:],
    ],
)
def test_no_spelling_of_its_id_reaches_a_server_of_novas(rig, spelling):
    net = rig.plain()
    server = rig.nova().boot(net).server
    rig.claim(server, rig.candidate("a1"))
    rig.world.state.nova_servers.add(server)
    rig.world.calls.clear()
    for call in (rig.client.prepare, rig.client.allocate):
        with refused(Code.WRONG_CALLER):
            call(rig.request(net, server=spelling(server), resources=VCPU))
    assert rig.world.writes == []


def test_a_move_cannot_take_the_id_of_a_server_of_novas(rig):
    novas = str(uuid.uuid4())
    rig.claim(novas, rig.candidate("b2"))
    rig.world.state.nova_servers.add(novas)
    server = rig.client.prepare(rig.request(rig.plain())).server
    rig.client.bind(server, [rig.claim(server, rig.candidate("a1"))])
    rig.client.commit(server)
    with refused(Code.WRONG_CALLER, novas):
        rig.client.move(server, MoveRequest(hosts=("a2",), move_id=novas))
    assert rig.held(novas) == {"b2": VCPU}


def test_the_service_refuses_a_caller_that_names_itself_nova(rig):
    server = rig.nova().boot(rig.plain())
    with refused(Code.WRONG_CALLER):
        rig.caller("nova").release(server.server)
    rig.assert_on(server, "a1")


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


def test_releasing_a_server_never_seen_deletes_only_what_its_caller_says(rig, caplog):
    server, (made, brought) = unseen(rig, rig.plain(), rig.plain())
    rig.client.release(server, Sighting(host="a1", ports={made.id: True}))
    rig.assert_gone(server, brought)
    assert f"Nothing shows who created port {brought.id}" in caplog.text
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
    return rig.nova().boot(rig.plain(), rig.plain())


def test_novas_release_follows_what_users_have_attached_and_detached(rig, novas):
    kept, detached = rig.ports_of(novas)
    assert kept.device_owner == "compute:nova"
    rig.world.edit_port(detached.id, device_id="", device_owner="", host="")
    added = rig.port(rig.plain(), device_id=novas.server, device_owner="compute:nova", host="a1")
    rig.nova().release(novas.server, Sighting(host="a1", ports={kept.id: True, added.id: False}))
    rig.assert_gone(novas.server, detached, added)


@pytest.mark.parametrize("owner", ["Octavia", "compute:port-orchestrator:x"])
def test_a_port_of_another_service_neither_stops_nor_joins_novas_release(rig, novas, owner):
    foreign = rig.port(rig.plain(), device_id=novas.server, device_owner=owner)
    rig.nova().release(novas.server, Sighting(host=None, ports={}, project_id=rig.project))
    assert rig.ports() == [foreign]


@pytest.mark.parametrize("host", ["a1", "b1"], ids=["rolled-back", "arrived"])
def test_the_end_of_novas_move_leaves_one_binding_where_the_server_is(rig, novas, host):
    nova, move_id = rig.nova(), str(uuid.uuid4())
    seen = Sighting(host="a1", ports={each.port.id: True for each in novas.ports})
    nova.prepare_move(novas.server, MoveRequest(kind=MoveKind.LIVE, move_id=move_id), seen)
    for port in rig.ports():
        rig.world.network().create_binding(port, "b1", {})
    rig.claim(novas.server, rig.candidate(host))
    nova.end_move(novas.server, host, *seen.ports)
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
