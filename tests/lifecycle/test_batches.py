"""The servers of one request are checked against their hosts' agents and addresses."""

from flows.scheduling.batches import BatchCapacity
from tests.doubles.builder import Sub
from tests.lifecycle.rig import both


def room_for(rig, *networks):
    nova = rig.nova()
    return BatchCapacity(nova.start("prepare", nova.prepare(rig.request(*networks)).server))


@both
def test_a_rack_takes_only_as_many_servers_as_it_has_addresses(rig):
    room = room_for(rig, rig.routed(a=(Sub("10.1.0.0/24", size=2),)), rig.plain())
    assert not {"a1", "a2", "b1"} & set(room.hosts_to_avoid())
    hosts = [["a1"], ["a2"], ["a1", "a2"], ["b1"], ["no-agent"]]
    assert room.fits(hosts, ()) == [True, True, False, True, True]
    assert {"a1", "a2", "b1"} & set(room.hosts_to_avoid()) == {"a1", "a2"}


@both
def test_a_server_fits_only_if_one_of_its_hosts_has_a_live_agent(rig):
    room = room_for(rig, rig.plain())
    rig.world.kill_agent("a1")
    dead = room.dead_hosts(["a1", "a2", "no-agent"])
    assert room.fits([["a1", "a2"], ["a1"], ["no-agent"]], dead) == [True, False, True]
    assert room.hosts_to_avoid() == ["a1"]


def test_addresses_are_counted_on_the_first_host_with_a_live_agent(rig):
    room = room_for(rig, rig.routed(a=(Sub("10.1.0.0/24", size=1),)))
    assert room.fits([["b1", "a1"], ["b1", "a2"]], {"b1"}) == [True, False]
