"""The segment logic against an oracle that tries every assignment of NICs to addresses."""

import itertools
import random
from collections import Counter

import pytest

from flows.model.errors import Code, PortError
from flows.model.resources import Net, Segment, Subnet
from flows.scheduling.segments import Need, SegmentMatcher, Unfit, usable

RACKS = ("a", "b", "c")
CASES = 3000


def random_network(chance, name):
    if chance.random() < 0.15:
        return Net(id=name, subnets=(Subnet(id=name + "-plain", cidr="10.0.0.0/24"),))
    segments = tuple(
        Segment(id=f"{name}-{rack}", physical_network=rack)
        for rack in chance.sample(RACKS, chance.randint(1, 3))
    )
    kinds = [{"cidr": "10.0.0.0/24"}] * 3 + [
        {"cidr": "fd00::/64"},
        {"cidr": "fd00::/64", "ipv6_address_mode": "slaac"},
        {"cidr": "10.0.0.0/24", "service_types": ("compute:nova",)},
        {"cidr": "10.0.0.0/24", "service_types": ("network:router_gateway",)},
    ]
    return Net(
        id=name,
        segments=segments,
        subnets=tuple(
            Subnet(id=f"{segment.id}-{index}", segment_id=segment.id, **chance.choice(kinds))
            for segment in segments
            for index in range(chance.choice((0, 1, 1, 1, 2, 2, 3)))
        ),
    )


def random_case(seed):
    chance = random.Random(seed)
    networks = [random_network(chance, name) for name in "xy"]
    needs = []
    for _ in range(chance.randint(1, 4)):
        network = chance.choice(networks)
        served = [each.segment_id for each in network.subnets if for_servers(each)]
        held = chance.choice(served) if served and chance.random() < 0.4 else None
        needs.append(
            Need(
                network=network,
                segment_id=held,
                pinned=chance.random() < 0.4,
                wants_address=bool(held) or chance.random() < 0.9,
            )
        )
    free = {
        subnet.id: chance.choice((0, 0, 1, 1, 2, 5))
        for network in networks
        for subnet in network.subnets
    }
    return needs, free


def for_servers(subnet):
    return subnet.service_types in ((), ("compute:nova",))


def ways(need, racks):
    """Every (segment, subnets to take an address from) open to one NIC on such a host."""
    if not need.network.segments:
        return [None]
    found = []
    for segment in need.network.segments:
        if segment.physical_network not in racks:
            continue
        subnets = [
            each
            for each in need.network.subnets
            if each.segment_id == segment.id and for_servers(each)
        ]
        if need.segment_id == segment.id or not need.wants_address:
            found.append((segment.id, ()))
        elif subnets and not (need.pinned and need.segment_id):
            families = [
                [
                    each.id
                    for each in subnets
                    if not each.ipv6_address_mode and (":" in each.cidr) is v6
                ]
                for v6 in (False, True)
            ]
            found += [
                (segment.id, tuple(sorted(picks)))
                for picks in itertools.product(*filter(None, families))
            ]
    return found


def assignments(needs, free, racks):
    for assignment in itertools.product(*(ways(need, racks) for need in needs)):
        taken = Counter(subnet for way in assignment if way for subnet in way[1])
        if all(count <= free[subnet] for subnet, count in taken.items()):
            yield assignment


@pytest.mark.parametrize("racks_per_host", [0, 1, 2, 3])
def test_a_host_fits_exactly_when_its_nics_can_all_be_addressed(racks_per_host):
    outcomes = Counter()
    for seed in range(CASES):
        needs, free = random_case(seed)
        judge = SegmentMatcher(needs, free)
        for racks in itertools.combinations(RACKS, racks_per_host):
            verdict = judge.fit(frozenset(racks))
            outcomes[isinstance(verdict, Unfit)] += 1
            if isinstance(verdict, Unfit):
                assert not any(True for _ in assignments(needs, free, racks)), (seed, racks)
            else:
                assert tuple(
                    spot and (spot.segment_id, tuple(sorted(spot.subnet_ids))) for spot in verdict
                ) in assignments(needs, free, racks), (seed, racks)
    assert min(outcomes[True], outcomes[False]) > 100


def test_an_unfit_host_is_given_the_true_cause_and_no_segment_is_named():
    causes = Counter()
    for seed in range(CASES):
        needs, free = random_case(seed)
        for rack in RACKS:
            verdict = SegmentMatcher(needs, free).fit(frozenset(rack))
            if isinstance(verdict, Unfit):
                need = verdict.need
                causes[verdict.code] += 1
                assert verdict.code is (
                    Code.SEGMENT_EXHAUSTED
                    if ways(need, rack)
                    else Code.SEGMENT_PINNED
                    if need.pinned and need.segment_id
                    else Code.SEGMENT_UNREACHABLE
                ), (seed, rack)
                assert f"network {need.network.id} " in verdict.message
                assert not any(each.id in verdict.message for each in need.network.segments)
    assert len(causes) == 3


def test_no_rack_that_can_serve_the_server_is_kept_from_the_scheduler():
    checked = 0
    for seed in range(CASES):
        needs, free = random_case(seed)
        for rack in RACKS:
            for assignment in itertools.islice(assignments(needs, free, rack), 1):
                checked += 1
                for way, segments in zip(assignment, usable(needs, free), strict=True):
                    assert segments is None if way is None else way[0] in segments, (seed, rack)
    assert checked > 1000


def test_a_lone_nic_is_offered_exactly_the_segments_that_can_address_it():
    for seed in range(CASES):
        (need, *_), free = random_case(seed)
        expected = {way[0] for rack in RACKS for (way,) in assignments([need], free, rack) if way}
        if need.network.routed and not expected:
            with pytest.raises(PortError) as caught:
                usable([need], free)
            assert caught.value.code is Code.NO_FREE_ADDRESS
        else:
            assert usable([need], free) == [expected or None], seed


def test_a_network_is_called_full_only_if_no_host_at_all_could_serve():
    refused = 0
    for seed in range(CASES):
        needs, free = random_case(seed)
        try:
            assert all(segments is None or segments for segments in usable(needs, free)), seed
        except PortError:
            refused += 1
            assert not any(True for _ in assignments(needs, free, RACKS)), seed
    assert refused > 100
