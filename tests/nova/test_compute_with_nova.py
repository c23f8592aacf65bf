"""The upgraded compute's overrides. These are skipped where Nova is not installed."""

import pytest

from tests.nova.test_with_nova import probe as probe_in_module  # noqa: F401


@pytest.fixture
def probe(probe_in_module):  # noqa: F811
    return lambda name, *args: probe_in_module(f"compute_probes.{name}", *args)


def test_a_build_that_a_stock_conductor_has_rescheduled_keeps_its_nic(probe):
    assert probe("bind_after_a_stock_conductors_reschedule") == [1, "a1"]


def test_a_build_that_has_waited_reads_its_networks_again(probe):
    assert probe("networks_trusted_after", -3600) == 1
    assert probe("networks_trusted_after", 60) == 0


def test_a_physical_functions_row_gets_the_new_mac_and_keeps_its_tag_and_place(probe):
    assert probe("rows_made_after_a_bind", "direct-physical", "b4:96:91:00:00:01") == [
        "deleted",
        ["b4:96:91:00:00:01", "t0"],
        ["fa:16:3e:00:00:01", "t1"],
    ]
    assert probe("rows_made_after_a_bind", "direct-physical", "fa:16:3e:00:00:09") == []


def test_a_refused_delete_goes_on_only_if_a_sweep_will_free_the_ports(probe):
    assert probe("refused_delete", True, "ours") == ["deleted", 0]
    for ours, conductor in (True, "stock"), (True, "silent"), (False, "ours"):
        assert probe("refused_delete", ours, conductor) == "refused"


def test_a_delete_preserves_the_users_ports_that_are_still_attached(probe):
    assert probe("ports_that_a_delete_preserves", [1], [], [0, 1]) == [[1], 1]
    assert probe("ports_that_a_delete_preserves", [1], [[1, False]], [0, 1]) == [[1], 1]
    assert probe("ports_that_a_delete_preserves", [1], [[1, True]], [0, 1]) == [[], 0]


def test_a_delete_leaves_a_port_that_another_device_has_taken(probe):
    assert probe("ports_that_a_delete_preserves", [1], [[0, False]], [0]) == [[], 1]


def test_news_during_the_builds_read_reaches_nova_after_the_build_has_written_the_cache(probe):
    assert probe("events_that_reach_nova") == [
        ["network-changed", "other", False],
        ["network-vif-deleted", "other", False],
        ["network-vif-plugged", "port-1", False],
        ["network-changed", "port-1", True],
    ]


def test_an_event_in_a_move_is_handled_if_neutron_has_no_routers(probe):
    assert probe("event_in_a_move_without_routers") == 1500


def test_the_source_of_a_move_keeps_what_the_target_stores_while_neutron_answers(probe):
    assert probe("event_while_the_target_stores_a_new_mtu") == 9000


def test_an_offload_waits_for_the_tracker_again_only_to_free_a_device(probe):
    assert probe("frees_devices_after_an_offload", ["function"])
    assert not probe("frees_devices_after_an_offload", [])
