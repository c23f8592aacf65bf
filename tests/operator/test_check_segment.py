import pytest

from flows.model.errors import Code
from tests.doubles import Sub, slaac


@pytest.fixture
def check(estate, portctl):
    """The checks that are not ok, with their results."""

    def run(network, rack, *more):
        ran = portctl("check-segment", network.id, rack, *more)
        assert ran.status == ("FAIL" in ran.column("result"))
        assert estate.ports(estate.project) == []
        return {
            row["host"] or row["check"]: row["result"] for row in ran.rows if row["result"] != "ok"
        }

    return run


def test_a_ready_rack_with_one_address_is_probed_on_each_host(estate, check):
    network = estate.routed(b=[Sub("10.2.0.0/24", size=1)])
    assert (check(network, "rack-b"), estate.writes) == ({"bind": "skip"}, [])
    assert check(network, network.segments[1].id, "--probe") == {}
    assert [call.args[1].host for call in estate.calls if call.method == "update_port"] == [
        "b1",
        "b2",
    ]


def test_a_segment_with_no_subnet(estate, check):
    assert check(estate.routed(b=[]), "rack-b", "--probe")["subnet"] == "FAIL"


def test_a_segment_with_no_hosts(estate, check):
    network = estate.add_routed_network(estate.project, {"rack-c": ["10.3.0.0/24"]})
    assert check(network, "rack-c") == {"hosts-mapped": "FAIL", "aggregate": "FAIL", "bind": "skip"}


def test_a_host_outside_the_aggregate_and_no_inventory(estate, check, portctl):
    network = estate.routed()
    estate.unaggregated.add("a2")
    estate.segment_totals.clear()
    assert check(network, "rack-a", "--probe") == {"aggregate": "FAIL", "inventory": "FAIL"}
    assert "lacks a2" in portctl("check-segment", network.id, "rack-a").out


def test_a_host_whose_mapping_another_agent_has_replaced(estate, check, portctl):
    network = estate.routed()
    estate.with_sriov |= {"a1", "a2"}
    assert check(network, "rack-a") == {"bind": "skip"}
    estate.unaggregated |= {"a1", "a2"}
    assert check(network, "rack-a")["hosts-mapped"] == "FAIL"
    ran = portctl("capacity")
    assert (ran.rows[0]["fits"], ran.rows[0]["limit"]) == (0, "hosts")
    assert "rack-a does not count a1, a2" in ran.err


def test_only_the_last_dead_agent_fails_the_segment(estate, check):
    network = estate.routed()
    estate.kill_agent("a1")
    assert check(network, "rack-a", "--probe") == {"hosts-mapped": "warn", "a1": "skip"}
    estate.kill_agent("a2")
    assert check(network, "rack-a")["hosts-mapped"] == "FAIL"


def test_a_stopped_controller_that_has_left_the_aggregate_is_a_warning(estate, check):
    network = estate.routed()
    estate.kill_agent("a1")
    estate.unaggregated.add("a1")
    found = check(network, "rack-a", "--probe")
    assert found == {"hosts-mapped": "warn", "aggregate": "warn", "a1": "skip"}


def test_a_stopped_controller_whose_agent_is_gone_is_a_warning(estate, check, portctl):
    network = estate.routed()
    estate.agentless.add("a1")
    assert check(network, "rack-a", "--probe") == {"aggregate": "warn"}
    assert "start the network agent on a1" in portctl("check-segment", network.id, "rack-a").out


def test_a_bind_that_fails_on_a_live_host_fails_the_check(estate, check):
    estate.refuse("update_port", Code.BINDING_FAILED)
    assert check(estate.routed(), "rack-a", "--probe") == {"a1": "FAIL"}


@pytest.mark.parametrize("subnet", [slaac("fd02::/64"), "fd02::/64"], ids=["slaac", "pool"])
def test_an_ipv6_segment_needs_nothing_in_placement(estate, check, subnet):
    found = check(estate.routed(b=[subnet]), "rack-b", "--probe")
    assert found == {"aggregate": "skip", "inventory": "skip"}


def test_a_probe_whose_reply_is_lost_leaves_no_port(estate, portctl):
    estate.lose_reply("create_port")
    ran = portctl("check-segment", estate.routed().id, "rack-a", "--probe")
    assert (ran.status, estate.ports(estate.project)) == (3, [])


def test_a_probe_that_cannot_be_deleted_is_named(estate, portctl):
    estate.refuse("delete_port", times=10)
    ran = portctl("check-segment", estate.routed().id, "rack-a", "--probe")
    [left] = estate.ports(estate.project)
    assert ran.status == 3 and left.description in ran.err
