"""Nothing reaches a guest, and nothing is refused, on a cache's word alone."""

import math
from dataclasses import replace

import pytest

from flows.model import Candidate, Nic, Rights, Stage
from flows.model.errors import Code
from flows.model.resources import Route
from orchestrator.compute import finish_with
from tests.doubles import Sub
from tests.lifecycle.rig import refused, subnets
from tests.worlds import cloud_of

OLD = {
    "dns_nameservers": ("192.0.2.1",),
    "host_routes": (Route(destination="::/0", nexthop="::1"),),
}


def cache(rig, old):
    """The cache has this copy of the network, until it is read again."""

    def read(call):
        if call.kwargs.get("fresh"):
            rule.cancel()
            return call.run()
        return {key: old if key == old.id else each for key, each in call.run().items()}

    rule = rig.world.on("networks", read, math.inf)


def in_two_steps(rig, net):
    server = rig.client.prepare(rig.request(net)).server
    return rig.client.bind(server, [Candidate(host="a1")])


def on_the_compute(rig, net):
    given = rig.boot(net, max_stage=Stage.CREATE)
    world = rig.world
    return finish_with(world.network(), world.placement(), rig.clock, given, given.placed, 60)


WAYS = {
    "compute": on_the_compute,
    "bind": in_two_steps,
    "allocate": lambda rig, net: rig.boot(net),
    "reschedule": lambda rig, net: rig.client.reschedule(rig.boot(net, hosts=("a1", "b1")).server),
    "attach": lambda rig, net: rig.client.attach(
        rig.boot(mode="none").server, Nic(network_id=net.id)
    ),
    "show": lambda rig, net: rig.client.show(rig.boot(net).server),
}


@pytest.mark.parametrize("kind", ["plain", "routed"])
@pytest.mark.parametrize("way", WAYS)
def test_a_guest_gets_the_dns_servers_and_routes_that_neutron_has_now(rig, way, kind):
    net = getattr(rig, kind)()
    cache(rig, replace(net, subnets=tuple(replace(each, **OLD) for each in net.subnets)))
    [network] = WAYS[way](rig, net).networks
    assert [(each.dns_nameservers, each.host_routes) for each in network.subnets] == [((), ())]


def test_a_guest_gets_the_mtu_that_neutron_has_now(rig):
    net = rig.plain()
    cache(rig, replace(net, mtu=9000, revision=0))
    assert in_two_steps(rig, net).networks[0].mtu == net.mtu


def test_a_bind_makes_two_reads_for_any_number_of_nics(rig):
    nets = [rig.plain(), rig.plain(), rig.plain()]
    server = rig.client.prepare(rig.request(*nets)).server
    rig.world.calls.clear()
    rig.client.bind(server, [Candidate(host="a1")])
    reads = [call for call in rig.world.calls if not call.write and call.service == "network"]
    uncached = [call.method for call in reads if call.method != "networks" or call.kwargs["fresh"]]
    assert sorted(uncached) == ["revisions", "subnets"]


@pytest.mark.sandbox
@pytest.mark.parametrize("world", ["real"], indirect=True)
@pytest.mark.parametrize("kind", ["plain", "routed"])
def test_a_bind_on_a_worker_that_has_not_cached_the_network_reads_it_only_once(rig, kind):
    server = rig.client.prepare(rig.request(getattr(rig, kind)())).server
    rig.world.cloud = cloud_of(rig.world.sandbox)
    rig.world.calls.clear()
    [network] = rig.client.bind(server, [Candidate(host="a1")]).networks
    assert len(network.subnets) == 1
    assert [rig.world.count(each) for each in ("networks", "revisions", "subnets")] == [1, 0, 0]


def test_a_compute_that_binds_reads_the_network_only_once(rig):
    given, world = rig.boot(rig.routed(), max_stage=Stage.CREATE), rig.world
    world.calls.clear()
    done = finish_with(world.network(), world.placement(), rig.clock, given, given.placed, 60)
    assert done.ports[0].port.bound
    assert [world.count(each) for each in ("networks", "revisions", "subnets")] == [1, 0, 0]


def test_a_build_that_has_waited_on_the_compute_takes_no_network_from_a_cache(rig):
    net, world = rig.plain(), rig.world
    given = replace(rig.boot(net), networks=())
    cache(rig, replace(net, mtu=9000))
    done = finish_with(world.network(), world.placement(), rig.clock, given, given.placed, 60)
    assert done.networks[0].mtu == net.mtu


@pytest.mark.parametrize(("batch_size", "counts"), [(1, 1), (2, 2)])
def test_only_a_batch_counts_the_free_addresses_again_at_its_bind(rig, batch_size, counts):
    server = rig.client.prepare(rig.request(rig.routed(), batch_size=batch_size)).server
    rig.client.bind(server, [Candidate(host="a1")])
    assert rig.world.count("free_addresses") == counts


def test_a_rack_that_has_filled_since_the_prepare_costs_one_attempt(rig):
    net = rig.routed(a=[Sub("10.1.0.0/24", size=1)])
    server = rig.client.prepare(rig.request(net)).server
    rig.boot(net, hosts=("a1",))
    rig.world.calls.clear()
    assert (
        rig.client.bind(server, [Candidate(host=each) for each in ("a1", "a2", "b1")]).host == "b1"
    )
    assert [call.args[1].host for call in rig.world.writes] == ["a1", "b1"]


def test_f37_a_subnet_added_to_a_full_rack_serves_at_once(rig):
    net = rig.routed(a=[Sub("10.1.0.0/24", size=0), "10.3.0.0/24"])
    cache(rig, replace(net, subnets=(net.subnets[0], net.subnets[2]), revision=0))
    prepared = rig.client.prepare(rig.request(net))
    assert [len(each) for each in prepared.constraints.member_of] == [2]
    bound = rig.client.bind(prepared.server, [Candidate(host="a1")])
    assert subnets(bound.ports[0].port) == {net.subnets[1].id}


def test_sharing_that_has_ended_stops_the_boot_whatever_the_cache_says(rig):
    net = rig.world.add_network(rig.world.add_project(), "10.0.0.0/24")
    cache(rig, replace(net, revision=0))
    nova = rig.nova(token=rig.world.add_token(rig.project))
    with refused(Code.NETWORK_NOT_FOUND, net.id):
        nova.prepare(rig.request(net, rights=Rights(any_network=True)))
    assert rig.ports() == []
