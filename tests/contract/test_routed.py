"""Addresses on routed networks."""

import pytest

from flows.model.errors import Code
from flows.model.resources import FixedIp
from tests.contract.helpers import any_in, new_port, put, refusal, same, subnets_of
from tests.doubles import Sub, slaac


@pytest.fixture
def dual(world, project):
    return world.add_routed_network(
        project,
        {
            "rack-a": ["10.1.0.0/24", slaac("fd01::/64")],
            "rack-b": [Sub("10.2.0.0/24", size=1), slaac("fd02::/64")],
        },
    )


def test_only_a_deferred_port_with_no_host_is_addressed_by_its_bind(world, network, project, dual):
    a4, a6, b4, b6 = (subnet.id for subnet in dual.subnets)
    port = network.create_port(new_port(dual))
    assert (port.ip_allocation, port.fixed_ips) == ("deferred", ())
    assert refusal(put, world, port, host="nowhere") is Code.SEGMENT_UNREACHABLE
    bound = put(world, port, host="a1")
    assert (bound.ip_allocation, subnets_of(bound)) == ("deferred", {a4, a6})
    assert put(world, port, host="a2").fixed_ips == bound.fixed_ips

    put(world, port, fixed_ips=(), drop_subnets=(a6,))
    bare = put(world, port, host="b1")
    assert (bare.bound, bare.fixed_ips) == (True, ())
    put(world, port, host="")
    assert subnets_of(put(world, port, host="b1")) == {b4, b6}

    none = put(world, world.add_port(project, dual, fixed_ips=()), host="a1")
    assert (none.ip_allocation, none.bound, none.fixed_ips) == ("none", True, ())


def test_an_address_ties_a_port_to_its_segment(world, network, dual):
    a4, a6, b4, _ = (subnet.id for subnet in dual.subnets)
    port = network.create_port(new_port(dual, fixed_ips=any_in(a4)))
    assert (port.ip_allocation, subnets_of(port)) == ("immediate", {a4, a6})
    assert refusal(put, world, port, host="b1") is Code.SEGMENT_UNREACHABLE
    assert refusal(put, world, port, host="a1", fixed_ips=any_in(b4)) is Code.SEGMENT_UNREACHABLE
    assert world.port(port.id) == port
    for asked in (any_in(a4) + any_in(b4), (FixedIp(subnet_id=a6, ip_address="fd01::5"),)):
        assert refusal(network.create_port, new_port(dual, fixed_ips=asked)) is Code.ADDRESS_INVALID


def test_one_put_trades_addresses_across_segments_and_can_be_repeated(world, network, dual):
    a4, a6, b4, b6 = (subnet.id for subnet in dual.subnets)
    port, rival = (put(world, network.create_port(new_port(dual)), host="a1") for _ in range(2))
    trade = {"host": "b1", "fixed_ips": any_in(b4), "drop_subnets": (a6,)}
    traded = put(world, port, **trade)
    assert (traded.bound, traded.mac_address) == (True, port.mac_address)
    assert subnets_of(traded) == {b4, b6}
    assert same(put(world, port, **trade), traded)

    assert refusal(put, world, rival, **trade) is Code.SEGMENT_EXHAUSTED
    assert world.port(rival.id) == rival
    fresh = network.create_port(new_port(dual))
    assert refusal(put, world, fresh, host="b1", device_id="vm") is Code.SEGMENT_EXHAUSTED
    assert world.port(fresh.id) == fresh

    assert subnets_of(put(world, port, host="a1", fixed_ips=any_in(a4))) == {a4, a6, b6}
    assert network.free_addresses([dual.id])[b4] == 1


def test_a_slaac_address_outlives_an_empty_list_and_still_ties_the_port(world, network, dual):
    _, a6, b4, b6 = (subnet.id for subnet in dual.subnets)
    port = put(world, network.create_port(new_port(dual)), host="a1")
    # The old host still decides which SLAAC addresses come unasked.
    assert subnets_of(put(world, port, host="", fixed_ips=())) == {a6}
    assert refusal(put, world, port, host="b1") is Code.SEGMENT_UNREACHABLE
    assert put(world, port, fixed_ips=(), drop_subnets=(a6,)).fixed_ips == ()
    assert subnets_of(put(world, port, host="b1")) == {b4, b6}


def test_a_failed_binding_keeps_the_address_that_it_took(world, network, dual):
    world.kill_agent("b1")
    port = put(world, network.create_port(new_port(dual)), host="b1")
    assert (port.vif_type, len(port.fixed_ips)) == ("binding_failed", 2)
    assert put(world, port, host="").fixed_ips == port.fixed_ips
    assert network.free_addresses([dual.id])[dual.subnets[2].id] == 0


def test_an_address_that_is_kept_is_not_checked_against_the_host(world, network, project):
    net = world.add_routed_network(project, {"rack-a": ["10.1.0.0/24"], "rack-b": ["10.2.0.0/24"]})
    port = put(world, network.create_port(new_port(net)), host="a1", device_owner="compute:x")
    assert refusal(network.create_binding, port, "b1", {}) is Code.BINDING_FAILED
    assert put(world, port, host="b1", fixed_ips=port.fixed_ips).vif_type == "binding_failed"


def test_an_ipv6_only_port_crosses_segments_by_dropping_its_subnet(
    world, network, placement, project
):
    net = world.add_routed_network(
        project, {"rack-a": [slaac("fd01::/64")], "rack-b": [slaac("fd02::/64")]}
    )
    a6, b6 = (subnet.id for subnet in net.subnets)
    port = put(world, network.create_port(new_port(net)), host="a1")
    assert subnets_of(port) == {a6}
    moved = put(world, port, host="b1", fixed_ips=(), drop_subnets=(a6,))
    assert (moved.bound, subnets_of(moved)) == (True, {b6})
    assert placement.segment_aggregate(net.segments[0].id) is None


def test_a_bind_skips_full_subnets_and_those_for_other_owners(world, network, project):
    net = world.add_routed_network(
        project,
        {
            "rack-a": [
                Sub("10.1.0.0/24", size=1),
                Sub("10.1.1.0/24", size=1),
                "fd01::/64",
                Sub("10.1.2.0/24", service_types=("network:router_gateway",)),
            ],
            "rack-b": [],
        },
    )
    first, second, v6, _ = (subnet.id for subnet in net.subnets)
    ports = [network.create_port(new_port(net)) for _ in range(3)]
    bind = {"host": "a1", "device_owner": "compute:x"}
    assert refusal(put, world, ports[0], host="b1") is Code.SEGMENT_UNREACHABLE
    assert {frozenset(subnets_of(put(world, port, **bind))) for port in ports[:2]} == {
        frozenset({first, v6}),
        frozenset({second, v6}),
    }
    assert refusal(put, world, ports[2], **bind) is Code.SEGMENT_EXHAUSTED


def test_a_subnet_for_servers_can_be_named_only_once_the_port_has_that_owner(
    world, network, project
):
    racks = {"rack-a": [Sub("10.1.0.0/24", service_types=("compute:x",))]}
    closed = world.add_routed_network(project, racks)
    assert refusal(network.create_port, new_port(closed)) is Code.NO_FREE_ADDRESS
    net = world.add_routed_network(project, racks | {"rack-b": ["10.2.0.0/24"]})
    bind = {"host": "a1", "device_owner": "compute:x"}
    named, unnamed = (network.create_port(new_port(net)) for _ in range(2))
    assert put(world, unnamed, **bind).fixed_ips
    asked = any_in(net.subnets[0].id)
    assert refusal(put, world, named, fixed_ips=asked, **bind) is Code.SEGMENT_UNREACHABLE
    put(world, named, device_owner="compute:x")
    assert put(world, named, fixed_ips=asked, **bind).fixed_ips
