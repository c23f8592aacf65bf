"""Nova moves a server's ports by itself, and what it leaves behind is put right."""

import uuid

import pytest

from flows.model import Candidate, MoveKind, MoveRequest, Sighting
from flows.model.errors import Code
from flows.reconcile.facts import Life, Word
from flows.reconcile.findings import Kind
from flows.reconcile.rounds import reconcile
from orchestrator import compute
from tests.lifecycle.rig import nic, refused

ON_A1 = Candidate(host="a1", claimed=True)


@pytest.fixture
def nova(rig):
    return rig.nova()


def build(nova, prepared, candidate=ON_A1):
    bound = nova.bind(prepared.server, [candidate])
    nova.commit(prepared.server)
    return bound


def move_by_itself(nova, server, port_id, to):
    nova.prepare_move(server, MoveRequest(), Sighting(host="a1", ports={port_id: True}))
    nova.end_move(server, to, port_id)


def test_a_floating_ip_that_came_during_scheduling_reaches_the_compute(rig, nova):
    port = rig.port(rig.plain())
    prepared = nova.prepare(rig.request(port))
    rig.world.add_floating_ip(port)
    bound = build(nova, prepared)
    done = compute.finish_with(
        rig.world.network(), rig.world.placement(), rig.clock, bound, bound.placed, 60
    )
    assert [each.port_id for each in done.ports[0].floating_ips] == [port.id]


def test_a_bare_metal_port_stays_on_its_node(rig, nova):
    server, port = str(uuid.uuid4()), rig.port(rig.plain(), vnic_type="baremetal")
    rig.world.edit_port(port.id, device_id=server, device_owner="compute:nova", host="b1")
    move_by_itself(nova, server, port.id, to="a1")
    assert rig.world.port(port.id).host == "b1"


def test_a_move_that_broke_off_before_its_rebind_gets_the_targets_providers(rig, nova):
    prepared = nova.prepare(rig.request(rig.guaranteed()))
    first, second = (rig.candidate(host, prepared.constraints) for host in ("a1", "a2"))
    port = build(nova, prepared, rig.claim(prepared.server, first)).ports[0].port
    rig.claim(prepared.server, second)
    move_by_itself(nova, prepared.server, port.id, to="a2")
    now = rig.world.port(port.id)
    assert (now.host, now.profile["allocation"]) == ("a2", second.mappings)


def test_a_port_whose_delete_is_owed_does_not_bring_its_server_back(rig):
    net = rig.plain()
    server = rig.boot(net)
    rig.world.add_trunk(server.ports[0].port)
    assert rig.client.release(server.server).debts
    with refused(Code.SERVER_NOT_FOUND):
        rig.client.attach(server.server, nic(net))
    with refused(Code.SERVER_NOT_FOUND):
        rig.client.move(server.server, MoveRequest(kind=MoveKind.LIVE))


def test_a_cut_over_mends_a_port_whose_active_binding_was_deleted(rig):
    server = rig.boot(rig.plain(), hosts=("a1",))
    rig.client.move(server.server, MoveRequest(kind=MoveKind.LIVE, hosts=("a2",)), finish=False)
    rig.world.network().delete_binding(server.ports[0].port.id, "a1")
    rig.world.state.harm.clear()
    assert rig.client.finish_move(server.server).debts == ()
    assert rig.world.port(server.ports[0].port.id).host == "a2"


@pytest.mark.parametrize(
    ("claimed_on", "status", "host", "verdict"),
    [
        ("a1", "DOWN", "a1", None),
        ("a1", "ACTIVE", "a2", "Neutron looks wrong"),
        ("a2", "DOWN", "a2", "Nova's record looks wrong"),
        ("a2", "ACTIVE", "a2", "Nova's record looks wrong"),
        (None, "DOWN", "a2", "Nothing confirms Nova's record"),
    ],
)
def test_a_port_goes_back_to_the_source_only_if_placement_agrees_and_it_is_not_active(
    rig, nova, claimed_on, status, host, verdict
):
    prepared = nova.prepare(rig.request(rig.plain()))
    port = build(nova, prepared).ports[0].port
    if claimed_on:
        rig.claim(prepared.server, rig.candidate(claimed_on, prepared.constraints))
    rig.world.edit_port(port.id, host="a2")
    rig.world.touch(port.id, status=status)
    left = nova.end_move(prepared.server, "a1", port.id)
    assert rig.world.port(port.id).host == host
    assert [each.kept.partition(".")[0] for each in left.kept] == [verdict] * bool(verdict)


@pytest.mark.parametrize(("claimed_on", "bindings"), [("a1", ["a1"]), ("a2", ["a1", "a2"])])
def test_the_targets_binding_stays_if_placement_has_the_server_there(
    rig, nova, claimed_on, bindings
):
    prepared = nova.prepare(rig.request(rig.plain()))
    port = build(nova, prepared).ports[0].port
    rig.claim(prepared.server, rig.candidate(claimed_on, prepared.constraints))
    rig.world.network().create_binding(port, "a2", {})
    nova.end_move(prepared.server, "a1", port.id)
    assert sorted(each.host for each in rig.world.network().bindings(port.id)) == bindings


def test_a_refused_write_is_decided_again_and_not_only_sent_again(rig, nova):
    prepared = nova.prepare(rig.request(rig.plain()))
    port = build(nova, prepared, rig.claim(prepared.server, rig.candidate("a1"))).ports[0].port
    rig.world.edit_port(port.id, host="a2")

    def next_move(_call):
        rig.claim(prepared.server, rig.candidate("b1"))
        rig.world.edit_port(port.id, host="b1")

    rig.world.before("update_port", next_move)
    assert nova.end_move(prepared.server, "a1", port.id).kept
    assert rig.world.port(port.id).host == "b1"


def test_placement_is_asked_for_the_node_and_not_for_the_host(rig, nova):
    prepared = nova.prepare(rig.request(rig.plain()))
    port = build(nova, prepared, rig.claim(prepared.server, rig.candidate("a1"))).ports[0].port
    rig.world.edit_port(port.id, host="a2")
    root = rig.world.placement().host_provider("a1")
    rig.world.on("host_provider", lambda call: root if call.args == ("a1.example",) else None, 9)
    word = Word(life=Life.EXISTS, host="a1", node="a1.example", owned={port.id: True})
    reconcile(nova.start("reconcile", prepared.server), word, [Kind.WRONG_HOST])
    assert rig.world.port(port.id).host == "a1"
