"""An operation takes, moves and forgets only what is its own."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from flows.model import MoveRequest, Sighting, State
from flows.model.errors import Code
from tests.lifecycle.rig import BANDWIDTH, VCPU, eventually, nic, refused


def planted(rig, server):
    """Any project can put any device_id on a port of its own."""
    other = rig.world.add_project()
    net = rig.world.add_routed_network(other, {"rack-a": ["10.9.0.0/24"]})
    return rig.world.add_port(other, net, device_id=server, device_owner="compute:nova")


@pytest.mark.parametrize("known", [True, False], ids=["in-the-ledger", "never-seen"])
def test_another_projects_port_with_the_servers_id_is_not_the_servers(rig, known):
    server = rig.boot(rig.plain(), hosts=("a1",), resources=VCPU)
    if not known:
        rig = type(rig)(rig.world, project=rig.project)
    foreign = planted(rig, server.server)
    moved = rig.client.move(server.server, MoveRequest(hosts=("b1",)))
    assert [each.port.id for each in moved.ports] == [server.ports[0].port.id]
    rig.client.release(server.server)
    assert rig.world.port(foreign.id) == foreign


def test_novas_server_with_no_nic_does_not_take_another_projects_port(rig):
    foreign, nova = planted(rig, "web"), rig.nova()
    seen = Sighting(host="a1", ports={}, project_id=rig.project)
    with refused(Code.SERVER_NOT_FOUND):
        nova.prepare_move("web", MoveRequest(), seen)
    nova.release("web", seen)
    assert rig.world.port(foreign.id) == foreign


@pytest.mark.parametrize("vnic_type", ["baremetal", "smart-nic"])
def test_a_port_that_ironic_has_bound_stays_on_its_node_after_an_attempted_move(rig, vnic_type):
    port = rig.port(rig.plain(), vnic_type=vnic_type, device_id="web", device_owner="compute:nova")
    rig.world.touch(port.id, host="node-1", vif_type="other")
    nova, seen = rig.nova(), {"host": "a1", "ports": {port.id: False}}
    nova.prepare_move("web", MoveRequest(), Sighting(**seen))
    assert nova.end_move("web", "a1", port.id).kept == []
    assert rig.world.port(port.id).host == "node-1"


def test_a_committed_server_keeps_its_ports_after_a_bind_that_fails(rig):
    server = rig.boot(rig.plain(), hosts=("a1",))
    rig.world.kill_agent("a2")
    with refused(Code.NO_VALID_HOST):
        rig.client.bind(server.server, [rig.candidate("a2")])
    rig.wait(100)
    assert rig.client.show(server.server).state is State.COMMITTED
    assert [port.id for port in rig.ports()] == [server.ports[0].port.id]


def test_two_overlapping_attaches_give_two_nics(rig):
    server, wanted = rig.boot(rig.plain()).server, nic(rig.plain())
    other = rig.new_worker()
    with rig.clock.frozen(), ThreadPoolExecutor(1) as pool:
        second, asked, running_on = [], [], other.runner.journal.running_on
        other.runner.journal.running_on = lambda *args: asked.append(1) or running_on(*args)

        def overlap(_call):
            second.append(pool.submit(rig.client_of(other).attach, server, wanted))
            eventually(lambda: asked)

        rig.world.before("create_port", overlap)
        assert len(rig.client.attach(server, wanted).ports) == 2
        assert len(second[0].result().ports) == 3


def test_a_repeated_allocate_frees_the_bandwidth_of_a_deleted_port(rig):
    net = rig.guaranteed()
    request = rig.request(net, net, hosts=("a1",))
    first = rig.client.allocate(request)
    rig.world.remove_port(first.ports[0].port.id)
    assert len(rig.client.show(request.server).ports) == 1
    assert rig.held(request.server) == {"a1": {BANDWIDTH: 2000}}
    assert len(rig.client.allocate(request).ports) == 1
    assert rig.held(request.server) == {"a1": {BANDWIDTH: 1000}}


def test_only_its_own_caller_can_take_the_notice_that_a_boot_has_lapsed(rig):
    server = rig.client.prepare(rig.request(rig.plain())).server
    rig.wait(31)
    rig.caller("other").release(server)
    with refused(Code.HOLD_EXPIRED):
        rig.client.commit(server)
