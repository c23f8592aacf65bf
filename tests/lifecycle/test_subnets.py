"""Which subnets a port gets: with service types, and on a host that reaches two segments."""

import pytest

from flows.model import Candidate, MoveRequest, Nic
from flows.model.errors import Code
from tests.doubles import Sub, slaac
from tests.lifecycle.rig import both, refused, subnets


def reserved(number, *zones):
    return Sub(f"10.{number}.0.0/24", service_types=tuple(f"compute:{zone}" for zone in zones))


def build(rig, nic, *attempts):
    """As Nova does it. Each attempt is a host in the zone of its first letter."""
    nova = rig.nova()
    server = nova.prepare(rig.request(nic)).server
    for host in attempts:
        bound = nova.bind(server, [Candidate(host=host, zone=host[0])])
        nova.commit(server)
    rig.assert_on(bound, host)
    return bound.ports[0].port


@both
def test_f33_subnets_that_are_all_reserved_serve_the_servers_of_their_zones(rig):
    net = rig.world.add_network(rig.project, reserved(1, "a"), reserved(2, "b"))
    for host, subnet in zip(("a1", "b1"), net.subnets, strict=True):
        assert subnets(build(rig, net, host)) == {subnet.id}
    routed = rig.routed(a=[reserved(1, "a")], b=[reserved(2, "b")])
    assert subnets(build(rig, routed, "a1", "b1")) == {routed.subnets[1].id}


@pytest.mark.parametrize("other", [(), ("elsewhere",)], ids=["untyped", "other-zone"])
def test_f33_a_reschedule_takes_the_subnet_of_a_first_build(rig, other):
    net = rig.routed(b=[reserved(2, *other), reserved(3, "b")])
    assert subnets(build(rig, net, "b1")) == {net.subnets[2].id}
    assert subnets(build(rig, net, "a1", "b1")) == {net.subnets[2].id}


@pytest.mark.parametrize("address", [(), ("10.1.0.9",)])
def test_a_subnet_of_another_zone_is_never_given(rig, address):
    net = rig.world.add_network(rig.project, reserved(1, "a"))
    nic = Nic(network_id=net.id, fixed_ips=address)
    assert subnets(build(rig, nic, "a1")) == {net.subnets[0].id}
    rig.nova().release(rig.ports()[0].device_id)
    with refused(Code.NO_VALID_HOST, net.id):
        build(rig, nic, "b1")


@pytest.fixture
def two_segments(rig):
    rig.world.add_host("both", "rack-a", "rack-b")
    return rig.routed(a=["10.1.0.0/24", slaac("fd01::/64")], b=["10.2.0.0/24", slaac("fd02::/64")])


def test_a_host_on_two_segments_binds_a_port_with_slaac_on_both(rig, two_segments):
    server = rig.boot(two_segments, hosts=("both",))
    assert len(server.ports[0].port.fixed_ips) == 3
    told = rig.client.prepare_move(server.server, MoveRequest()).constraints
    assert told.excluded_hosts == ("a1", "a2", "b1", "b2")


@pytest.mark.parametrize(("host", "kept"), [("a1", slice(2)), ("b1", slice(2, 4))])
def test_a_reschedule_from_two_segments_keeps_only_what_the_host_reaches(
    rig, two_segments, host, kept
):
    server = rig.client.reschedule(rig.boot(two_segments, hosts=("both", host)).server)
    assert subnets(server.ports[0].port) == {each.id for each in two_segments.subnets[kept]}


def test_each_chosen_subnet_goes_to_the_next_free_nic_on_its_network(rig):
    net, other = rig.routed(b=("10.2.0.0/24", "10.3.0.0/24")), rig.plain()
    _, first, second = (each.id for each in net.subnets)
    server = rig.boot(other, net, net, subnets=(second.upper(), first))
    found = [each.port.fixed_ips[0].subnet_id for each in server.ports]
    assert found == [other.subnets[0].id, second, first] and server.host in ("b1", "b2")


def test_a_chosen_subnet_that_no_nic_can_take_is_refused_before_any_write(rig):
    net = rig.routed()
    for nics, count in ([rig.plain()], 1), ([rig.port(net)], 1), ([net], 2):
        rig.world.calls.clear()
        with refused(Code.ADDRESS_INVALID, net.subnets[0].id):
            rig.boot(*nics, subnets=(net.subnets[0].id,) * count)
        assert not rig.world.writes
