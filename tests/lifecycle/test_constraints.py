"""Constraints rule out no host that could serve, and a refusal blames only its cause."""

from dataclasses import replace

import pytest

from flows.model import MoveRequest, callers
from flows.model.errors import Code
from flows.model.resources import FixedIp
from tests.doubles import Sub
from tests.lifecycle.rig import BANDWIDTH, VCPU, refused


def test_checked_constraints_name_the_hosts_and_no_aggregate(rig):
    prepared = rig.client.prepare(rig.request(rig.routed(a=[Sub("10.1.0.0/24", size=0)])))
    rig.world.calls.clear()
    checked = rig.client.check_constraints(prepared.server)
    assert (checked.member_of, checked.excluded_hosts) == ((), ("a1", "a2"))
    assert checked.suitable_hosts == ("b1", "b2")
    fresh = {call.method for call in rig.world.calls if call.kwargs.get("fresh")}
    assert (fresh, rig.world.writes) == ({"networks", "physical_networks", "wiring"}, [])


def test_checked_constraints_keep_a_running_guest_on_its_segment(rig):
    server = rig.boot(rig.routed(), hosts=("a1",)).server
    move_id = rig.client.prepare_move(server, MoveRequest()).move_id
    assert rig.client.check_constraints(server, move_id).suitable_hosts == ("a1", "a2")
    rig.client.abort_move(server)
    with refused(Code.SERVER_CONFLICT, "has ended"):
        rig.client.check_constraints(server, move_id)


def test_a_scheduler_is_told_the_kinds_of_port(rig):
    net = rig.plain(physnet="fabric")
    prepared = rig.client.prepare(rig.request(net, rig.port(net, vnic_type="remote-managed")))
    assert prepared.constraints.vnic_types == ("normal", "remote-managed")


def test_bandwidth_is_found_on_a_bridge_that_tunnels_share(rig):
    for host in rig.world.state.hosts:
        rig.world.carry_tunnels(f"{host}:Open vSwitch agent:br-rack")
    server = rig.boot(rig.routed(qos_policy_id=rig.world.add_policy(1000)))
    assert rig.held(server.server) == {server.host: {BANDWIDTH: 1000}}


def test_bandwidth_is_not_claimed_from_a_provider_of_tunnels_alone(rig):
    rig.world.carry_tunnels("a1:Open vSwitch agent:br-fabric")
    net = rig.routed(qos_policy_id=rig.world.add_policy(1000))
    [group] = rig.client.prepare(rig.request(net)).constraints.groups
    assert "CUSTOM_NETWORK_TUNNEL_PROVIDER" in group.forbidden


@pytest.mark.parametrize("hosts", [(), ("a1", "b1")])
def test_a_server_that_fits_nowhere_does_not_blame_its_network(rig, hosts):
    net = rig.routed(qos_policy_id=rig.world.add_policy(1000))
    with refused(Code.NO_VALID_HOST) as caught:
        rig.boot(net, resources={"VCPU": 1000}, hosts=hosts)
    assert net.id not in caught.value.message


@pytest.mark.parametrize("hosts", [(), ("a1", "b1")])
def test_a_guarantee_that_fits_nowhere_blames_its_network(rig, hosts):
    net = rig.guaranteed(10**9)
    with refused(Code.NO_VALID_HOST, net.id, "bandwidth"):
        rig.boot(net, resources=VCPU, hosts=hosts)


def test_a_host_that_was_registered_again_is_found_past_the_cache(rig):
    def is_cached(call):
        return not call.kwargs.get("fresh")

    rig.world.on("host_provider", lambda _: "its-old-provider", float("inf"), is_cached)
    assert rig.boot(rig.plain(), hosts=("a1",), resources=VCPU).host == "a1"


def test_a_cached_topology_does_not_refuse_a_prepare(rig):
    net = rig.routed(a=["fd01::/64"], b=())
    moved = replace(net, segments=(replace(net.segments[0], physical_network="gone"),))
    rig.world.on("networks", lambda _: {net.id: moved})
    assert rig.client.prepare(rig.request(net)).constraints.excluded_hosts == ("b1", "b2")


@pytest.mark.parametrize(("physnet", "excluded"), [("rack-a", ("b1", "b2")), ("fabric", ())])
def test_a_move_skips_the_hosts_that_lack_a_plain_networks_physical_network(rig, physnet, excluded):
    server = rig.boot(rig.plain(physnet=physnet), hosts=("a1",))
    told = rig.client.prepare_move(server.server, MoveRequest()).constraints
    assert told.excluded_hosts == excluded


def test_a_boot_skips_the_hosts_that_cannot_bind(rig):
    rig.world.kill_agent("a1")
    net = rig.plain(physnet="rack-a")
    told = rig.nova().prepare(rig.request(net)).constraints
    assert told.excluded_hosts == ("a1", "b1", "b2") and net.id in told.reason


def test_a_boot_goes_on_if_the_agents_cannot_be_listed(rig):
    rig.world.refuse("wiring", times=float("inf"))
    assert rig.nova().prepare(rig.request(rig.plain())).constraints.excluded_hosts == ()


def test_a_move_skips_dead_hosts_and_other_racks_whatever_the_aggregates_say(rig):
    server = rig.boot(rig.routed(), hosts=("a1",)).server
    rig.world.kill_agent("a2")
    told = rig.client.prepare_move(server, MoveRequest()).constraints
    assert (told.excluded_hosts, told.suitable_hosts) == (("a2", "b1", "b2"), ("a1",))


@pytest.mark.parametrize("host", ["a2", "b1", "no-agent"])
def test_a_move_to_a_named_host_that_cannot_bind_is_refused(rig, host):
    net = rig.plain(physnet="rack-a")
    server = rig.boot(net, hosts=("a1",)).server
    rig.world.kill_agent("a2")
    with refused(Code.NO_VALID_HOST):
        rig.client.prepare_move(server, MoveRequest(hosts=(host,)))


def test_tunnels_that_share_a_bridge_on_some_hosts_only_give_no_bandwidth(rig):
    rig.world.carry_tunnels("a1:Open vSwitch agent:br-rack")
    rig.world.carry_tunnels("a2:Open vSwitch agent")
    net = rig.routed(qos_policy_id=rig.world.add_policy(1000))
    [group] = rig.client.prepare(rig.request(net)).constraints.groups
    assert "CUSTOM_PHYSNET_RACK_A" in group.required


def test_a_guarantee_among_300_racks_fits_in_a_query(rig):
    racks = {f"CUSTOM_PHYSNET_RACK_{number}" for number in range(300)}
    rig.world.on("physnet_traits", lambda call: call.run() | racks, float("inf"))
    net = rig.routed(qos_policy_id=rig.world.add_policy(1000))
    [group] = rig.client.prepare(rig.request(net)).constraints.groups
    assert group.forbidden == ("CUSTOM_PHYSNET_FABRIC",)
    assert group.required == ("CUSTOM_VNIC_TYPE_NORMAL",)


def test_a_guarantee_that_no_host_reports_leaves_the_boot_to_nova(rig):
    net = rig.plain(qos_policy_id=rig.world.add_policy(1000))
    with refused(Code.UNSUPPORTED, "no host reports") as caught:
        rig.nova().prepare(rig.request(net))
    assert callers.own_path_may_succeed(caught.value) and not rig.ports()


def test_a_guarantee_that_is_reported_but_too_large_is_asked_of_the_scheduler(rig):
    assert rig.nova().prepare(rig.request(rig.guaranteed(10**9))).constraints.groups


def test_a_move_never_falls_back_to_hosts_that_lack_the_network_when_the_others_are_dead(rig):
    server = rig.boot(rig.plain(physnet="rack-a"), hosts=("a1",)).server
    rig.world.kill_agent("a1"), rig.world.kill_agent("a2")
    assert rig.client.prepare_move(server, MoveRequest()).constraints.suitable_hosts == ()


def test_subports_keep_their_parent_where_their_addresses_are_routed(rig):
    net = rig.routed()
    in_rack_b = FixedIp(subnet_id=net.subnets[1].id)
    parent = rig.port(rig.plain())
    rig.world.add_trunk(parent, rig.port(net, fixed_ips=(in_rack_b,)))
    told = rig.nova().prepare(rig.request(parent)).constraints
    assert told.excluded_hosts == ("a1", "a2") and net.id in told.reason
    server = rig.boot(parent)
    assert server.host in ("b1", "b2")
    told = rig.client.prepare_move(server.server, MoveRequest()).constraints
    assert told.suitable_hosts == ("b1", "b2")
