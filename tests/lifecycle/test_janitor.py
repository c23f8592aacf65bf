"""A job that deletes unused ports takes one of ours before its bind."""

import math

import pytest

from flows.model import Candidate, Nic, Stage, markers
from flows.model.errors import Code
from orchestrator import compute
from tests.lifecycle.rig import BANDWIDTH, VCPU, addresses, binds_on, both, die, refused


def janitor(rig, *spared):
    def sweep(_call=None):
        for port in rig.ports():
            unused = not port.device_id or markers.is_reserved(port, port.device_id)
            if unused and port.id not in {each.id for each in spared}:
                rig.world.remove_port(port.id)

    return sweep


@both
@pytest.mark.parametrize("stage", [Stage.CREATE, Stage.BIND])
def test_f36_each_port_of_ours_is_made_again_as_it_was_asked_for(rig, stage):
    net = rig.routed()
    mine = rig.port(net)
    fixed = Nic(network_id=net.id, fixed_ips=("10.1.0.77",), tag="fixed")
    request = rig.request(fixed, mine, net, rig.plain(), max_stage=stage)
    before = rig.client.prepare(request).ports
    janitor(rig, mine)()
    rig.client.bind(request.server, [Candidate(host="b1"), Candidate(host="a1")])
    done = compute.finish(rig.world, rig.client.commit(request.server))
    rig.assert_on(done, "a1")
    assert [(each.port.network_id, each.tag, each.owned) for each in done.ports] == [
        (each.port.network_id, each.tag, each.owned) for each in before
    ]
    macs = {each.port.mac_address for each in before}
    assert [each.port.mac_address in macs for each in done.ports] == [False, True, False, False]
    assert addresses(done.ports[0].port) == ["10.1.0.77"]
    assert len(rig.ports()) == 4
    rig.client.release(request.server)
    rig.assert_gone(request.server, mine)


@both
def test_f36_candidates_that_name_the_old_request_groups_still_serve(rig):
    request = rig.request(rig.guaranteed(1000, kpps=10))
    constraints = rig.client.prepare(request).constraints
    first, second = (rig.candidate(host, constraints) for host in ("a1", "b1"))
    janitor(rig)()
    bound = rig.client.bind(request.server, [first, second])
    rig.assert_on(bound, "a1")
    groups = {group.id for group in bound.ports[0].port.resource_request.groups}
    assert groups <= bound.placed.mappings.keys()
    rig.client.commit(request.server)
    rig.assert_on(rig.client.bind(request.server, [second]), "b1")
    assert rig.held(request.server)["b1"][BANDWIDTH] == 1000


@pytest.mark.parametrize("method", ["candidates", "replace", "update_port", "ports", "*"])
def test_f36_a_job_that_comes_back_does_not_fail_a_boot_or_its_next_host(rig, method):
    rig.world.refuse("update_port", Code.BINDING_FAILED, math.inf, binds_on("a1"))
    rig.world.before(method, janitor(rig), 3, when=lambda _: rig.ports())
    server = rig.boot(rig.guaranteed(), hosts=("a1", "b1"), resources=VCPU)
    rig.assert_on(server, "b1")
    assert len(rig.ports()) == 1


def test_f36_a_job_that_always_deletes_ports_with_no_device_finds_none_of_ours(rig):
    def sweep(_call):
        assert all(port.device_id for port in rig.ports())

    rig.world.refuse("update_port", Code.BINDING_FAILED, math.inf, binds_on("a1"))
    rig.world.after("*", sweep, math.inf)
    rig.assert_on(rig.boot(rig.guaranteed(), hosts=("a1", "b1"), resources=VCPU), "b1")
    assert rig.world.count("create_port") == 1


def test_a_port_that_is_deleted_again_and_again_ends_the_boot(rig):
    rig.world.before("update_port", janitor(rig), math.inf)
    with refused(Code.PORT_NOT_FOUND):
        rig.boot(rig.plain())
    assert (rig.world.count("create_port"), rig.ports()) == (4, [])


def test_f36_the_port_of_an_attach_is_made_again(rig):
    server = rig.boot(rig.plain(), resources=VCPU)
    rig.world.after("create_port", janitor(rig))
    attached = rig.client.attach(server.server, Nic(network_id=rig.guaranteed().id))
    rig.assert_on(attached, server.host)
    assert len(rig.ports()) == 2


def test_a_port_that_the_user_brought_is_not_made_again(rig):
    mine = rig.port(rig.plain())
    request = rig.request(mine)
    rig.client.prepare(request)
    janitor(rig)()
    with refused(Code.PORT_NOT_FOUND, mine.id):
        rig.client.bind(request.server, [Candidate(host="a1")])
    assert rig.world.count("create_port") == 0


def test_a_port_that_the_server_has_had_is_not_made_again(rig):
    server = rig.boot(rig.plain(), hosts=("a1", "a2"))
    rig.world.remove_port(server.ports[0].port.id)
    with refused(Code.PORT_NOT_FOUND):
        rig.client.bind(server.server, [Candidate(host="a2")])
    assert rig.ports() == []


def test_an_address_that_was_taken_meanwhile_is_named(rig):
    net = rig.routed()
    request = rig.request(Nic(network_id=net.id, fixed_ips=("10.1.0.77",)))
    rig.client.prepare(request)
    janitor(rig)()
    rival = rig.boot(*request.nics)
    with refused(Code.ADDRESS_IN_USE, "10.1.0.77"):
        rig.client.bind(request.server, [Candidate(host="a1")])
    rig.client.release(request.server)
    assert [port.device_id for port in rig.ports()] == [rival.server]


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_worker_that_dies_after_making_the_port_again_leaks_nothing(rig, goes_on):
    request = rig.request(rig.plain())
    rig.client.prepare(request)
    janitor(rig)()
    rig.world.after("create_port", die)
    rig.crash(rig.client.bind, request.server, [Candidate(host="a1")])
    if goes_on:
        rig.wait(0)
        assert [(port.device_id, port.host) for port in rig.ports()] == [(request.server, "a1")]
    rig.client.abandon(request.server)
    assert rig.ports() == []
