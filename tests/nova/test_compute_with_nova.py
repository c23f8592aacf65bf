"""The upgraded compute's overrides. These are skipped where Nova is not installed."""

import pytest

from tests.nova.test_with_nova import probe as probe_in_module  # noqa: F401


@pytest.fixture
def probe(probe_in_module):  # noqa: F811
    return lambda name, *args: probe_in_module(f"compute_probes.{name}", *args)


def test_a_hand_off_at_stage_compute_is_left_to_novas_own_code(probe):
    assert probe("build_at_stage_compute") == [["made by Nova"], 0]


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


@pytest.mark.parametrize(
    ("action", "end", "calls"),
    [
        ("attach", "done", ["follow"]),
        ("detach", "done", ["follow"]),
        ("delete", "done", ["show"]),
        ("refused delete", "Neutron refused", ["show", "ping"]),
    ],
)
def test_a_users_action_ends_as_on_stock_while_the_service_hangs(probe, action, end, calls):
    assert probe("calls_to_a_hung_service", action, True) == [end, calls]
    assert probe("calls_to_a_hung_service", action, False) == [end, []]


def test_news_during_the_builds_read_reaches_nova_after_the_build_has_written_the_cache(probe):
    assert probe("events_that_reach_nova") == [
        ["network-changed", "other", False],
        ["network-vif-deleted", "other", False],
        ["network-vif-plugged", "port-1", False],
        ["network-changed", "port-1", True],
    ]
