import pytest

from flows.model.errors import Code, PortError
from tests.doubles import Sub, slaac


def figures(ran, *names):
    return [tuple(row[name] for name in names) for row in ran.rows]


def test_a_row_per_segment_with_neutrons_counts(estate, portctl):
    network = estate.routed(a=[Sub("10.1.0.0/24", size=1)], b=["10.2.0.0/29", "10.3.0.0/29"])
    estate.boot("a1", network, estate.plain())
    estate.disabled.add("b1")
    ran = portctl("capacity")
    assert figures(ran, "network", "segment") == [(network.id, s.id) for s in network.segments]
    assert figures(ran, "hosts_up", "total", "used", "free", "fits", "limit") == [
        (2, 1, 1, 0, 0, "addresses"),
        (1, 10, 0, 10, 10, "addresses"),
    ]
    table = portctl("capacity", format="table").out
    assert all(text in table for text in ("rack-a", "1/2", "[##########] 100%", "[..........]"))
    assert [portctl("capacity", "--min-free", n).status for n in "01"] == [0, 1]
    assert (ran.status, estate.writes) == (0, [])


def test_the_scarcer_family_decides_and_slaac_never_runs_out(estate, portctl):
    estate.routed(a=["10.1.0.0/24", Sub("fd01::/64", size=2)], b=[slaac("fd02::/64")])
    ran = portctl("capacity", "--min-free", "2")
    assert figures(ran, "free", "fits", "limit") == [(2, 2, "addresses"), (None, None, None)]
    assert ran.status == 0


@pytest.mark.parametrize("format", ["table", "csv", "value", "json"])
@pytest.mark.parametrize("column", ["free", "usage"])
def test_every_format_sorts_by_value_with_blanks_last(estate, portctl, format, column):
    network = estate.routed(a=[slaac("fd01::/64")])
    blank, counted = (each.id[:8] for each in network.segments)
    out = portctl("capacity", "--sort-column", column, format=format).out
    assert out.index(counted) < out.index(blank)


def test_a_rack_with_no_live_host_fits_nothing(estate, portctl):
    estate.routed()
    estate.kill_agent("a1")
    estate.down.add("a2")
    assert figures(portctl("capacity"), "hosts_up", "fits", "limit")[0] == (0, 0, "hosts")


def test_a_flavor_counts_each_hosts_room(estate, portctl):
    estate.routed(b=[Sub("10.2.0.0/24", size=3)])
    estate.add_flavor("wide", vcpus=24)
    estate.boot("a1", resources={"VCPU": 20})
    ran = portctl("capacity", "--flavor", "wide")
    assert figures(ran, "fits", "limit") == [(1 + 2, "VCPU"), (3, "addresses")]


@pytest.mark.parametrize(
    "flavor, limit",
    [
        ({"ram": 10**6}, "MEMORY_MB"),
        ({"resources:VGPU": "1"}, "VGPU"),
        ({"trait:CUSTOM_GOLD": "required"}, "traits"),
    ],
)
def test_a_flavor_that_fits_nowhere_says_why(estate, portctl, flavor, limit):
    estate.routed()
    estate.add_flavor("odd", **flavor)
    assert figures(portctl("capacity", "--flavor", "id-odd"), "fits", "limit") == [(0, limit)] * 2


def test_the_networks_guarantee_limits_each_segment(estate, portctl):
    estate.routed(qos_policy_id=estate.add_policy(4_000_000))
    estate.add_flavor("small")
    ran = portctl("capacity", "--flavor", "small")
    assert figures(ran, "fits", "limit") == [(4, "NET_BW_EGR_KILOBIT_PER_SEC")] * 2


def test_a_network_that_is_not_routed_has_one_row(estate, portctl):
    estate.plain(name="vlan", physnet="rack-a")
    portctl("capacity", "vlan").only(segment=None, hosts_up=2, free=65533)


def test_a_scheduler_asks_over_rpc(estate, conductor):
    network = estate.routed(b=["fd02::/64"])
    estate.has_nova = False
    first, second = conductor.capacity(network.id, resources={"VCPU": 32})
    assert (first.segment_name, first.free, first.fits, first.limit) == ("rack-a", 253, 4, "VCPU")
    assert second.free > 2**63
    with pytest.raises(PortError) as refused:
        conductor.capacity(resources={"VCPU": 0})
    assert refused.value.code is Code.INVALID_REQUEST


def test_without_agents_the_aggregates_say_which_hosts_a_segment_has(estate, portctl):
    estate.routed()
    with_agents = portctl("capacity").rows
    estate.agentless |= set(estate.state.hosts)
    ran = portctl("capacity")
    assert (ran.rows, ran.column("hosts_up")) == (with_agents, [2, 2])
