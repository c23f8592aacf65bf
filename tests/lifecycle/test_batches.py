"""The servers of one request are counted against the addresses of their hosts' segments."""

from flows.model import NOVA
from orchestrator.direct import Direct
from tests.doubles.builder import Sub
from tests.lifecycle.rig import both


@both
def test_a_rack_takes_only_as_many_servers_as_it_has_addresses(rig):
    net = rig.routed(a=(Sub("10.1.0.0/24", size=2),))
    prepared = rig.caller(NOVA).prepare(rig.request(net, rig.plain(), resources={}))
    direct = Direct(rig.world.network(), rig.world.placement(), rig.clock, NOVA, 60)
    room = direct.room_for(prepared)
    assert not {"a1", "a2", "b1"} & set(room.hosts_without_room())
    hosts = ("a1", "a2", "a1", "b1", "no-agent")
    assert [room.take(host) for host in hosts] == [True, True, False, True, True]
    assert {"a1", "a2", "b1"} & set(room.hosts_without_room()) == {"a1", "a2"}
