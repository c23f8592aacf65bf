"""The gate, the sweep's queries and the shutdown, on the installed Nova's own databases."""

from importlib import metadata

import pytest

from flows.model.keepers import DRAIN_REQUEST
from tests.nova.test_with_nova import probe as probe_in_module  # noqa: F401


@pytest.fixture(scope="module")
def probe(probe_in_module, tmp_path_factory):  # noqa: F811
    probe_in_module("conductor_probes.set_up", str(tmp_path_factory.mktemp("nova")))
    return lambda name, *args: probe_in_module(f"conductor_probes.{name}", *args)


def test_a_cloud_that_does_not_change_costs_one_ping_each_time(probe):
    upgraded = dict.fromkeys("abc", "ours")
    stages, sweeper, silent_cells = probe("stages", "cell1", upgraded, upgraded, upgraded)
    assert stages == [["bind", "", 3], ["bind", "", 1], ["bind", "", 1]]
    assert (sweeper, silent_cells) == ("a", ["cell3"])


def test_the_stage_follows_an_upgrade_and_a_rollback(probe):
    stock, ours = {"a": "stock"}, {"a": "ours"}
    held = ["compute", "there is a stock nova-conductor on a (cell cell1)", 1]
    stages, sweeper, _ = probe("stages", "cell0", stock, ours, stock)
    assert (stages, sweeper) == ([held, ["bind", "", 1], held], "own")


def test_a_stock_conductor_does_not_hide_the_rollback_of_the_one_that_sweeps(probe):
    before, after = {"a": "ours", "b": "stock"}, {"a": "stock", "b": "stock"}
    assert probe("stages", "cell1", before, before)[1] == "a"
    assert probe("stages", "cell1", before, after)[1] == "own"


def test_a_conductor_above_the_cells_sweeps_if_there_is_one(probe):
    assert probe("stages", "cell0", {"a": "ours"})[1] == "own"


def test_a_typing_error_stops_a_start_and_changes_nothing_in_a_reload(probe):
    assert probe("percent_after", "10%") == ["[port_orchestrator] percent"]
    assert probe("percent_after", "5", "10%", "20") == [5, 5, 20]


def test_a_bus_that_hangs_delays_nobody_and_its_backlog_is_bounded(probe):
    assert probe("messages_sent_by_a_listener_that_hung", 1500) == [0, 1000]


def test_a_silent_conductor_holds_the_stage_only_if_it_has_never_answered(probe):
    silent = {"a": "silent"}
    stages, *_ = probe("stages", "cell0", silent, {"a": "ours"}, silent)
    assert [stage for stage, *_ in stages] == ["compute", "bind", "bind"]


def test_a_stock_compute_that_is_up_holds_back_only_ports_with_a_resource_request(probe):
    plain, guaranteed = probe("stages_with_computes")
    assert (plain, guaranteed) == (["bind", ""], ["compute", "stock runs a stock nova-compute"])


@pytest.mark.parametrize(
    ("text", "in_nova_conf", "stage"),
    [
        ("[rollout]\nobserve = true\n", None, "compute"),
        ("[upgrade]\nstage = compute\n", None, "compute"),
        ("[rollout]\nobserve = true\n", "auto", "bind"),
        ("[conductor]\nmax_operations = 8\n", None, "bind"),
    ],
)
def test_an_operator_who_only_observed_does_not_begin_to_serve(
    probe, tmp_path, text, in_nova_conf, stage
):
    assert probe("stage_beside_a_service_file", str(tmp_path), text, in_nova_conf) == stage


def test_the_sweep_finds_each_kind_of_server_and_no_other(probe):
    assert probe("what_the_sweep_reads") == {
        "changed": [
            "aborted",
            "deleted",
            "deleted-before-its-claim",
            "deleted-in-a-queue",
            "moved",
        ],
        "ports left": ["aborted", "deleted-in-its-bind", "left-a-port"],
        "waiting": ["in-its-bind"],
        "migrating": ["moving"],
    }


def test_a_drain_changes_no_address_while_a_conductor_is_stock(probe):
    assert probe("probes_that_the_sweep_sees", True) == ["left", "waited for"]
    assert probe("probes_that_the_sweep_sees", None) == ["left"]


def test_a_cell_that_is_added_later_is_swept(probe):
    assert probe("sweep_of_a_cell_that_is_added_later") == [["ours", "user's"], []]


def test_the_sweep_waits_for_a_conductor_that_still_binds_a_failed_build(probe):
    both = ["ours", "user's"]
    assert probe("sweep_of_a_failed_build_that_is_still_being_bound") == [[both, both], [[], []]]


def test_the_sweep_frees_a_failed_build_only_once_it_has_a_fault(probe):
    both = ["ours", "user's"]
    found = probe("sweep_of_a_build_that_a_restarted_compute_has_put_in_error")
    assert found == [[both, both], [[], []]]


def test_a_port_that_was_handed_back_leaves_the_info_cache_at_once(probe):
    assert probe("sweep_of_a_failed_build_whose_port_cannot_be_deleted") == [["ours"], ["ours"]]


def test_a_late_bind_is_undone_even_after_the_row_is_archived(probe):
    assert probe("sweep_of_a_bind_that_lands_after_the_delete_and_the_archive") == [[], None]


def test_a_claim_is_dropped_again_until_placement_answers(probe):
    assert probe("claims_while_placement_is_away") == [True, True, False]


def test_the_cache_forgets_a_users_port_only_when_no_bind_of_it_can_arrive(probe):
    left, late_bind = probe("sweep_of_a_failed_build_whose_bind_may_still_arrive")
    assert (left, late_bind) == ([[], []], "CONCURRENT_UPDATE")


def test_an_overruled_conductor_cannot_send_its_build(probe):
    assert probe("race_for_a_boot") == [[True, False], True]


def test_a_process_has_ended_also_if_another_one_has_its_id(probe):
    assert probe("ended_processes") == [False, True, True]


@pytest.mark.parametrize("release", [32, 33, 34])
def test_at_shutdown_boots_finish_first(probe, release):
    if release > max(32, int(metadata.version("nova").partition(".")[0])):
        pytest.skip("The installed Nova lacks that release's way to stop.")
    calls = ["tasks.threads.drain", "tasks.services.listener.stop", "periodic.stop"]
    assert probe("shut_down", release) == calls


def test_marking_a_users_port_keeps_what_another_action_has_stored(probe):
    assert probe("metadata_after_a_mark", True) == ["virtio", ["p"], []]
    assert probe("metadata_after_a_mark", False) == ["virtio", [], []]


def test_only_a_drains_move_depends_on_the_list_of_keepers(probe):
    assert probe("move_whose_keepers_cannot_be_listed", "req-1") == "scheduled by Nova"
    assert probe("move_whose_keepers_cannot_be_listed", DRAIN_REQUEST + "1") == "refused"


def test_a_late_claim_is_dropped_although_placement_failed_once(probe):
    assert probe("claims_dropped_despite_an_error") == ["a", "a", "b"]
