"""A port's resource request is claimed with the host, and its binding names the provider."""

import pytest

from flows.model import Candidate, MoveRequest
from flows.model.errors import Code
from tests.doubles import Sub
from tests.lifecycle.rig import BANDWIDTH, PACKET_RATE, VCPU, both, refused

WHOLE_DEVICE = 10_000_000


def devices(rig, port):
    return sorted(map(rig.world.provider_name, port.profile["allocation"].values()))


@both
def test_requests_of_a_network_and_of_a_port_are_claimed_moved_and_freed(rig):
    net = rig.guaranteed(1000, kpps=10)
    mine = rig.port(net, qos_policy_id=rig.world.add_policy(500))
    server = rig.boot(net, mine, hosts=("a1", "b1"), resources=VCPU)
    wanted = VCPU | {BANDWIDTH: 1500, PACKET_RATE: 10}
    assert rig.held(server.server) == {"a1": wanted}
    rig.assert_on(server, "a1")
    rig.assert_on(rig.client.reschedule(server.server), "b1")
    assert rig.held(server.server) == {"b1": wanted}
    rig.client.release(server.server)
    rig.assert_gone(server.server, mine)


def test_bandwidth_is_claimed_even_if_the_server_asks_for_nothing_else(rig):
    server = rig.boot(rig.guaranteed())
    assert rig.held(server.server) == {server.host: {BANDWIDTH: 1000}}


@both
def test_f30_a_members_routed_port_gets_bandwidth_on_the_segment_where_it_lands(rig):
    net = rig.routed(a=[Sub("10.1.0.0/24", size=1)], qos_policy_id=rig.world.add_policy(1000))
    client = rig.client.for_request(user_token=rig.world.add_token(rig.project))
    for host in ("a1", "b1"):
        server = client.allocate(rig.request(net, hosts=("a1", "b1"), resources=VCPU))
        rig.assert_on(server, host)
        assert rig.held(server.server) == {host: VCPU | {BANDWIDTH: 1000}}
        assert "fabric" not in devices(rig, server.ports[0].port)[0]


def test_a_routed_ports_bandwidth_follows_it_across_segments(rig):
    net = rig.routed(qos_policy_id=rig.world.add_policy(1000))
    server = rig.boot(net, hosts=("a1", "b1"))
    rig.assert_on(rig.client.reschedule(server.server), "b1")
    assert devices(rig, rig.ports()[0]) == ["b1:Open vSwitch agent:br-rack"]


def test_a_host_without_the_bandwidth_is_passed_over_and_a_refusal_says_why(rig):
    net = rig.guaranteed(WHOLE_DEVICE)
    assert [rig.boot(net, hosts=("a1", "a2")).host for _ in range(2)] == ["a1", "a2"]
    with refused(Code.NO_VALID_HOST, net.id, "bandwidth"):
        rig.boot(net, hosts=("a1", "a2"))
    assert len(rig.ports()) == 2


def test_a_claim_lost_to_a_rival_moves_on_to_the_next_host(rig):
    net = rig.guaranteed(WHOLE_DEVICE)
    rig.world.before("replace", lambda _: rig.boot(net, hosts=("a1",)))
    rig.assert_on(rig.boot(net, hosts=("a1", "a2")), "a2")


def test_another_scheduler_gets_the_groups_and_must_say_who_serves_them(rig):
    prepared = rig.client.prepare(rig.request(rig.guaranteed(1000, kpps=10)))
    told = prepared.constraints
    assert told.same_subtree == (tuple(group.id for group in told.groups),)
    with refused(Code.INVALID_REQUEST, prepared.ports[0].port.id):
        rig.client.bind(prepared.server, [Candidate(host="a1")])
    rig.assert_on(rig.client.bind(prepared.server, [rig.candidate("b1", told)]), "b1")


def test_an_unknown_resource_class_is_refused_and_leaves_nothing(rig):
    with refused(Code.INVALID_REQUEST, "CUSTOM_NOTHING"):
        rig.boot(rig.plain(), resources={"CUSTOM_NOTHING": 1})
    assert rig.ports() == []


@pytest.mark.parametrize("resources", [{}, VCPU])
def test_sriov_ports_are_left_to_the_compute_with_their_functions_named(rig, resources):
    net = rig.guaranteed(WHOLE_DEVICE)
    ports = [rig.port(net, vnic_type="direct") for _ in range(2)]
    server = rig.boot(*ports, hosts=("a1",), resources=resources)
    assert [(port.device_id, port.host) for port in rig.ports()] == [(server.server, "")] * 2
    assert sorted(name for port in rig.ports() for name in devices(rig, port)) == [
        "a1:NIC Switch agent:pf0",
        "a1:NIC Switch agent:pf1",
    ]


@pytest.mark.sandbox
@pytest.mark.parametrize("world", ["real"], indirect=True)
@pytest.mark.parametrize(("kpps", "classes"), [(None, {"VCPU"}), (10, {"VCPU", PACKET_RATE})])
def test_a_guarantee_of_zero_claims_nothing(rig, kpps, classes):
    request = rig.request(rig.guaranteed(0, kpps), resources=VCPU)
    assert rig.client.dry_run(request).refusal is None
    server = rig.client.allocate(request)
    assert set(rig.held(server.server)[server.host]) == classes
    rig.assert_on(server, server.host)


def test_without_request_groups_the_binding_names_its_provider_as_a_string(rig):
    rig.world.state.extensions.remove("port-resource-request-groups")
    server = rig.boot(rig.guaranteed(), hosts=("a1",), resources=VCPU).server
    for host in ("a1", "b1"):
        [port] = rig.ports()
        provider = port.profile["allocation"]
        assert rig.world.provider_name(provider) == f"{host}:Open vSwitch agent:br-fabric"
        assert rig.world.allocation(server).providers[provider] == {BANDWIDTH: 1000}
        rig.client.move(server, MoveRequest(hosts=("b1" if host == "a1" else "a1",)))
    rig.client.detach(server, port.id)
    assert rig.held(server) == {"a1": VCPU}
