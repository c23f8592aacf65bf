"""The upgrade gate picks a stage, and the compute side finishes what that leaves."""

import pytest

from flows.model import Candidate, Sighting, Stage
from flows.model.errors import Code
from orchestrator import compute
from tests.lifecycle.rig import VCPU, addresses, both, refused


def cap(rig, stage):
    rig.client.report("a-compute", stage.version, 600)


@both
@pytest.mark.parametrize("stage", Stage)
def test_every_stage_ends_with_the_same_ports_and_the_same_release(rig, stage):
    cap(rig, stage)
    net = rig.routed()
    mine = rig.port(net)
    given = rig.boot(net, mine, hosts=("b1",), resources=VCPU)
    assert given.stage is stage
    assert [port.host for port in rig.ports()] == {
        Stage.COMPUTE: [""],
        Stage.CREATE: ["", ""],
        Stage.BIND: ["b1", "b1"],
    }[stage]

    rig.world.calls.clear()
    done = compute.finish(rig.world, given)
    assert len(rig.world.writes) == {Stage.COMPUTE: 3, Stage.CREATE: 2, Stage.BIND: 0}[stage]
    assert [(each.owned, addresses(each.port)[0][:5]) for each in done.ports] == [
        (True, "10.2."),
        (False, "10.2."),
    ]
    rig.assert_on(done, "b1")
    seen = Sighting(host="b1", ports={each.port.id: each.owned for each in done.ports})
    rig.client.follow(given.server, seen)
    rig.client.release(given.server)
    rig.assert_gone(given.server, mine)


def test_at_stage_create_a_reschedule_keeps_its_stage_and_clears_a_stranded_address(rig):
    cap(rig, Stage.CREATE)
    given = rig.boot(rig.routed(), hosts=("a1", "a2", "b1"))
    first = compute.finish(rig.world, given).ports[0].port
    cap(rig, Stage.BIND)
    given = rig.client.reschedule(given.server)
    assert compute.finish(rig.world, given).ports[0].port.fixed_ips == first.fixed_ips
    given = rig.client.reschedule(given.server)
    assert (given.stage, rig.ports()[0].host, rig.ports()[0].fixed_ips) == (Stage.CREATE, "", ())
    [last] = compute.finish(rig.world, given).ports
    assert (last.port.id, last.port.host, addresses(last.port)[0][:5]) == (first.id, "b1", "10.2.")


def test_at_stage_create_the_compute_binds_with_the_claimed_provider(rig):
    cap(rig, Stage.CREATE)
    rig.assert_on(compute.finish(rig.world, rig.boot(rig.guaranteed(), hosts=("b1",))), "b1")


def test_a_compute_that_cannot_bind_cleans_up_only_what_it_made(rig):
    net = rig.plain()
    mine = rig.port(net)
    rig.world.kill_agent("a1")
    for stage, left in ((Stage.COMPUTE, 1), (Stage.CREATE, 2)):
        cap(rig, stage)
        given = rig.boot(net, mine, hosts=("a1",))
        with refused(Code.BINDING_FAILED, net.id):
            compute.finish(rig.world, given)
        assert len(rig.ports()) == left
        rig.client.release(given.server)
        rig.assert_gone(given.server, mine)


def test_ports_that_a_compute_made_and_never_reported_go_with_the_server(rig):
    cap(rig, Stage.COMPUTE)
    net = rig.plain()
    mine = rig.port(net)
    given = rig.boot(net, mine)
    compute.finish(rig.world, given)
    rig.client.release(given.server)
    rig.assert_gone(given.server, mine)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (None, Code.PORT_NOT_FOUND),
        ({"device_id": "rival"}, Code.PORT_IN_USE),
        ({"device_id": ""}, Code.PORT_IN_USE),
        ({"host": "b2"}, Code.PORT_IN_USE),
    ],
)
def test_a_port_changed_since_the_hand_off_fails_the_build_by_name(rig, change, code):
    given = rig.boot(rig.plain(), hosts=("a1",))
    port_id = given.ports[0].port.id
    rig.world.edit_port(port_id, **change) if change else rig.world.remove_port(port_id)
    with refused(code, port_id):
        compute.finish(rig.world, given)


def test_the_oldest_compute_of_the_caller_sets_the_stage_until_its_report_expires(rig):
    net = rig.plain()
    rig.caller("other").report("theirs", 0)
    rig.client.report("new", 2, 600)
    rig.client.report("old", 1, 120)
    rig.client.report("ancient", 0, 60)
    for stage, name in ((Stage.COMPUTE, "ancient"), (Stage.CREATE, "old"), (Stage.BIND, "")):
        server = rig.boot(net)
        assert (server.stage, server.stage_reason.partition(" ")[0]) == (stage, name)
        assert rig.client.gate().stage is stage
        rig.clock.sleep(61)


def test_a_pin_a_callers_cap_and_missing_credentials_each_hold_the_stage_back(rig):
    net = rig.plain()
    assert rig.boot(net, max_stage=Stage.CREATE).stage is Stage.CREATE
    rig.conf.set_override("rpc_pin", "1", "upgrade")
    assert "rpc_pin" in rig.boot(net).stage_reason
    rig.world.has_credentials = False
    rig.restart()
    rig.world.calls.clear()
    server = rig.client.prepare(rig.request(net))
    assert (server.stage, "credentials" in server.stage_reason) == (Stage.COMPUTE, True)
    rig.client.bind(server.server, [Candidate(host="a1", claimed=True)])
    rig.client.commit(server.server)
    assert [call for call in rig.world.calls if any(call.args) and call.service != "nova"] == []


def test_a_stock_nova_compute_holds_back_only_ports_with_a_resource_request(rig):
    nova, net = rig.nova(), rig.guaranteed()
    rig.world.has_stock_computes = True
    assert nova.prepare(rig.request(rig.plain())).stage is Stage.BIND
    rig.world.calls.clear()
    held_back = nova.prepare(rig.request(net))
    assert (held_back.stage, held_back.ports, rig.world.writes) == (Stage.COMPUTE, (), [])
    assert "stock" in held_back.stage_reason
    assert rig.boot(net).stage is Stage.BIND
    rig.world.has_stock_computes = False
    assert nova.prepare(rig.request(net)).stage is Stage.BIND
