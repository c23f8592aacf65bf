"""Candidates and claims."""

import uuid
from dataclasses import replace

import pytest

from flows.model import Constraints
from flows.model.errors import Code
from flows.model.resources import Allocation, RequestGroup
from flows.model.traits import TUNNEL_TRAIT
from tests.contract.helpers import MISSING, put, refusal

EGRESS = "NET_BW_EGR_KILOBIT_PER_SEC"
CPU = {"VCPU": 1}


@pytest.fixture
def claim(placement, project):
    def make(host, vcpus=1, **fields):
        return Allocation(
            consumer=str(uuid.uuid4()),
            project_id=project,
            user_id="user",
            providers={placement.host_provider(host): {"VCPU": vcpus}},
            **fields,
        )

    return make


def hosts(candidates):
    return sorted(candidate.host for candidate in candidates)


def bandwidth(name, kbps, *traits, **fields):
    return RequestGroup(id=name, resources={EGRESS: kbps}, required=traits, **fields)


def test_hosts_are_root_providers(world, placement):
    assert world.provider_name(placement.host_provider("a1")) == "a1"
    for name in ("nowhere", "a1:Open vSwitch agent", "", "x" * 250):
        assert placement.host_provider(name) is None
    assert placement.physnet_traits() - {"CUSTOM_NETWORK_TUNNEL_PROVIDER"} == {
        "CUSTOM_PHYSNET_RACK_A",
        "CUSTOM_PHYSNET_RACK_B",
        "CUSTOM_PHYSNET_FABRIC",
    }


def test_the_least_used_host_comes_first_and_a_full_one_not_at_all(placement, claim):
    placement.replace([claim("a1", 40), claim("a2", 30)])
    found = placement.candidates(CPU, Constraints(excluded_hosts=("a1",)))
    assert [each.host for each in found][2:] == ["a2", "a1"]
    assert found[-1].allocations == {placement.host_provider("a1"): CPU}
    assert hosts(placement.candidates({"VCPU": 25}, Constraints())) == ["a2", "b1", "b2"]
    assert len(placement.candidates(CPU, Constraints(), limit=3)) == 3
    assert hosts(
        placement.candidates(CPU, Constraints(), in_tree=placement.host_provider("b1"))
    ) == ["b1"]


def test_each_ports_aggregates_narrow_the_hosts(world, placement, project):
    net = world.add_routed_network(project, {"rack-a": ["10.1.0.0/24"], "rack-b": ["10.2.0.0/24"]})
    a, b = (placement.segment_aggregate(segment.id) for segment in net.segments)
    many = tuple(str(uuid.UUID(int=number)) for number in range(400))  # Too long for one URI.
    for member_of, expected in (
        (((a,),), ["a1", "a2"]),
        (((a, b), (b,)), ["b1", "b2"]),
        (((a,), (b,)), []),
        (((),), []),
        (((*many, b), (a, b)), ["b1", "b2"]),
    ):
        assert hosts(placement.candidates(CPU, Constraints(member_of=member_of))) == expected
    groups = (bandwidth("port", 1, "CUSTOM_PHYSNET_FABRIC"),)
    for aggregate, expected in ((a, ["a1"]), (b, [])):
        assert (
            hosts(
                placement.candidates(
                    {},
                    Constraints(member_of=((aggregate,),), groups=groups),
                    in_tree=placement.host_provider("a1"),
                )
            )
            == expected
        )
    assert placement.segment_aggregate(MISSING, fresh=True) is None


def test_a_ports_groups_map_to_providers_that_only_their_host_can_bind(world, placement, project):
    net = world.add_network(
        project, "10.0.0.0/24", physnet="rack-a", qos_policy_id=world.add_policy(1000, 10)
    )
    port = world.add_port(project, net)
    request = port.resource_request
    found = placement.candidates(
        CPU, Constraints(groups=request.groups, same_subtree=(request.same_subtree,))
    )
    assert hosts(found) == ["a1", "a2"]
    first, second = found
    assert [world.provider_name(first.mappings[group.id]) for group in request.groups] == [
        f"{first.host}:Open vSwitch agent:br-rack",
        f"{first.host}:Open vSwitch agent",
    ]
    assert first.allocations == {placement.host_provider(first.host): CPU} | {
        first.mappings[group.id]: group.resources for group in request.groups
    }
    profile = {"allocation": first.mappings}
    assert not put(world, port, host=second.host, profile=profile).bound
    assert put(world, port, host=first.host, profile=profile).bound


def test_groups_share_a_provider_while_it_has_room(placement):
    def functions(kbps, count):
        groups = tuple(
            bandwidth(f"port {index}", kbps, "CUSTOM_VNIC_TYPE_DIRECT") for index in range(count)
        )
        found = placement.candidates(
            {}, Constraints(groups=groups), in_tree=placement.host_provider("a1")
        )
        return [sorted(held[EGRESS] for held in each.allocations.values()) for each in found]

    assert functions(6_000_000, 2) == [[6_000_000, 6_000_000]]
    assert functions(4_000_000, 3) == [[4_000_000, 8_000_000]]
    assert functions(6_000_000, 3) == []


def test_a_limit_counts_hosts_however_many_ways_each_can_serve(placement):
    groups = tuple(bandwidth(str(index), 1, "CUSTOM_PHYSNET_FABRIC") for index in range(3))
    assert len(set(hosts(placement.candidates(CPU, Constraints(groups=groups), limit=3)))) == 3


def test_unknown_traits_and_classes_are_told_apart(placement):
    required = Constraints(groups=(bandwidth("port", 1, "CUSTOM_PHYSNET_NOWHERE"),))
    forbidden = Constraints(
        groups=(
            bandwidth(
                "port",
                1,
                "CUSTOM_VNIC_TYPE_NORMAL",
                forbidden=(
                    "CUSTOM_PHYSNET_NOWHERE",
                    "CUSTOM_PHYSNET_FABRIC",
                    "CUSTOM_PHYSNET_RACK_A",
                ),
            ),
        )
    )
    assert placement.candidates(CPU, required) == []
    assert hosts(placement.candidates(CPU, forbidden)) == ["b1", "b2"]
    assert placement.candidates({"VGPU": 1}, Constraints()) == []
    for resources in ({"CUSTOM_NOTHING": 1}, {"VCPU": 0}, {}):
        assert refusal(placement.candidates, resources, Constraints()) is Code.INVALID_REQUEST


def test_a_write_needs_the_generation_that_was_read(placement, claim):
    new = claim("a1", consumer_type="TEST")
    assert placement.allocation(new.consumer) == Allocation(consumer=new.consumer)
    placement.replace([new])
    first = placement.allocation(new.consumer)
    assert first == replace(new, generation=1)
    assert refusal(placement.replace, [new]) is Code.CONCURRENT_UPDATE
    placement.replace([first])
    assert placement.allocation(new.consumer).generation == 2
    for stale in (first, replace(first, providers={}), replace(new, providers={})):
        assert refusal(placement.replace, [stale]) is Code.CONCURRENT_UPDATE


def test_a_removed_consumer_is_forgotten_and_starts_again_at_one(placement, claim):
    new = claim("a1", consumer_type="TEST")
    placement.replace([replace(new, providers={})])
    placement.replace([new])
    removal = replace(placement.allocation(new.consumer), providers={})
    placement.replace([removal])
    assert placement.allocation(new.consumer) == Allocation(consumer=new.consumer)
    assert refusal(placement.replace, [removal]) is Code.CONCURRENT_UPDATE
    placement.replace([new])
    assert placement.allocation(new.consumer).generation == removal.generation == 1


def test_a_claim_is_replaced_not_added_to_and_refused_whole(placement, claim):
    placement.replace([big := claim("a1", 40)])
    placement.replace([replace(big, generation=1, providers=claim("a1", 45).providers)])
    fits, full = claim("a2"), claim("a1", 20)
    for refused in (
        [full],
        [fits, full],
        [replace(fits, providers={MISSING: CPU})],
        [replace(fits, providers={placement.host_provider("a1"): {"VGPU": 1}})],
    ):
        assert refusal(placement.replace, refused) is Code.CLAIM_REFUSED
    assert placement.allocation(fits.consumer).providers == {}
    placement.replace([fits, replace(full, providers=fits.providers)])
    assert placement.allocation(full.consumer).generation == 1


def test_a_claim_on_a_provider_that_is_gone_does_not_bar_the_next(placement, claim):
    new = claim("a1", consumer_type="TEST")
    assert (
        refusal(placement.replace, [replace(new, providers={MISSING: CPU})]) is Code.CLAIM_REFUSED
    )
    placement.replace([new])
    assert placement.allocation(new.consumer) == replace(new, generation=1)


def test_a_move_swaps_two_consumers_at_once_and_keeps_their_types(placement, claim):
    for kind in (None, "TEST"):
        placement.replace([server := claim("a1", 40, consumer_type=kind)])
        move, target = claim("a1", 40, consumer_type="MOVE"), claim("a2").providers
        placement.replace([replace(server, generation=1, providers=target), move])
        held, moving = (placement.allocation(each.consumer) for each in (server, move))
        assert (held.providers, held.consumer_type) == (target, kind)
        assert (moving.providers, moving.consumer_type) == (server.providers, "MOVE")
        placement.replace(
            [replace(held, providers=moving.providers), replace(moving, providers={})]
        )
        held = placement.allocation(server.consumer)
        assert (held.providers, held.consumer_type) == (server.providers, kind)
        assert placement.allocation(move.consumer).generation is None
        placement.replace([replace(held, providers={})])


def test_a_bridge_that_also_carries_tunnels_is_noticed(real):
    placement, rack_a = real.placement(), "CUSTOM_PHYSNET_RACK_A"
    call = placement.transport.call
    call("PUT", f"/traits/{TUNNEL_TRAIT}")
    assert not placement.carries_tunnels([rack_a, "CUSTOM_PHYSNET_UNKNOWN"])
    bridge = placement.transport.providers({"required": rack_a})[0]["uuid"]
    where = f"/resource_providers/{bridge}/traits"
    before = call("GET", where).body
    after = call("PUT", where, body=before | {"traits": [*before["traits"], TUNNEL_TRAIT]}).body
    try:
        assert placement.carries_tunnels([rack_a, "CUSTOM_PHYSNET_UNKNOWN"])
        assert not placement.carries_tunnels(["CUSTOM_PHYSNET_RACK_B"])
        assert not placement.has_tunnels_alone()
    finally:
        call("PUT", where, body=after | {"traits": before["traits"]})


def test_a_guarantee_is_reported_only_where_a_provider_has_its_traits_and_resources(world):
    def reports(resource, *required):
        group = RequestGroup(id="g", resources={resource: 10**9}, required=required)
        return world.placement().reports(group)

    bandwidth, packets = "NET_BW_EGR_KILOBIT_PER_SEC", "NET_PACKET_RATE_KILOPACKET_PER_SEC"
    assert reports(bandwidth, "CUSTOM_PHYSNET_FABRIC")
    assert not reports(packets, "CUSTOM_PHYSNET_FABRIC")
    assert not reports(bandwidth, "CUSTOM_PHYSNET_UNKNOWN")
