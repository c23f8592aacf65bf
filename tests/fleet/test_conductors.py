"""The gate holds the stage back for a stock conductor, and never for one of ours."""

from dataclasses import replace

import pytest

from flows.model.errors import Code, PortError
from orchestrator.conductor.fleet import conductors
from orchestrator.conductor.fleet.messages import Fallback, Result
from tests.doubles import World
from tests.fleet.rig import REPORT, Cells
from tests.lifecycle.rig import refused


@pytest.fixture
def cloud():
    """A healthy cloud: an API-level conductor, and one in cell1 on the same host."""
    cloud = Cells(World())
    cloud.api, cloud.in_cell = cloud.start("ctl1", "cell0"), cloud.start("ctl1", "cell1")
    assert cloud.run(30) == ["bind"]
    return cloud


def problems(cloud):
    checks = cloud.client().status().checks
    return [each.detail for each in checks if each.result not in (Result.OK, Result.SKIP)]


def test_a_stock_conductor_holds_the_stage_back_though_its_host_runs_ours_for_other_cells(cloud):
    stock = cloud.start("ctl1", "cell2", "stock")
    assert cloud.run(30)[-1] == "compute"
    assert cloud.run(120) == ["compute"]
    assert cloud.holdbacks() == ["a stock nova-conductor on ctl1 (cell cell2)"]
    stock.kill()
    cloud.start("ctl1", "cell2")
    assert cloud.run(90) == ["bind"]


def test_the_gate_knows_the_stock_conductors_before_the_first_boot():
    cloud = Cells(World())
    cloud.start("ctl2", "cell1", "stock")
    cloud.run(10)
    cloud.start("ctl1", "cell0").reports.catch_up()
    assert cloud.holdbacks() == ["a stock nova-conductor on ctl2 (cell cell1)"]


def test_the_service_does_not_count_as_up_until_it_has_a_report(cloud):
    cloud.dead_workers.add("cell0")
    cloud.run(20)
    with pytest.raises(PortError):
        cloud.api.reports.catch_up()


def test_ours_in_place_of_the_only_stock_conductor_serves_at_once():
    cloud = Cells(World())
    stock = cloud.start("ctl1", "cell0", "stock")
    cloud.run(30)
    stock.kill()
    cloud.start("ctl1", "cell0")
    assert cloud.run(90) == ["bind"]


def test_the_row_of_a_stock_conductor_that_is_gone_stops_counting(cloud):
    stock = cloud.start("old", "cell1", "stock")
    cloud.run(30)
    stock.kill()
    assert cloud.run(90) == ["compute", "bind"]
    assert cloud.run(120) == ["bind"]


@pytest.mark.parametrize(("end", "away"), [("kill", 5), ("kill", 700), ("stop", 5), ("stop", 70)])
def test_a_conductor_that_ends_and_comes_back_is_never_taken_for_stock(cloud, end, away):
    getattr(cloud.in_cell, end)()
    assert cloud.run(away) == ["bind"]
    cloud.start("ctl1", "cell1")
    assert cloud.run(90) == ["bind"]


def test_one_forked_worker_that_stops_does_not_speak_for_the_others(cloud):
    cloud.start("ctl1", "cell1")
    cloud.run(5)
    cloud.in_cell.stop()
    assert cloud.run(120) == ["bind"]


def test_a_manager_that_is_stopped_and_started_in_one_process_reports_again(cloud):
    cloud.in_cell.stop()
    cloud.in_cell.every(10, cloud.in_cell._beat)
    cloud.in_cell.reports.start(cloud.in_cell.every)
    assert cloud.run(120) == ["bind"]


@pytest.mark.parametrize("down", [["cell1"], ["cell0", "cell1", "cell2"]])
def test_an_outage_of_workers_makes_no_conductor_stock(cloud, down):
    cloud.dead_workers.update(down)
    assert cloud.run(700) == ["bind"]
    cloud.dead_workers.clear()
    assert cloud.run(90) == ["bind"]


def test_a_dead_conductor_is_a_problem_only_while_its_cell_has_no_other(cloud):
    cloud.in_cell.kill()
    cloud.run(90)
    assert problems(cloud) == ["Every conductor of cell cell1 is down."]
    cloud.start("ctl2", "cell1")
    cloud.run(30)
    assert problems(cloud) == []


def test_status_names_the_bus_that_has_no_worker(cloud):
    cloud.dead_workers.add("cell1")
    cloud.run(30)
    assert problems(cloud) == [
        "No worker answers on bus-cell1.",
        "Stopped without warning: worker-3.",
    ]


@pytest.mark.parametrize(("end", "seconds"), [("kill", 90), ("stop", 50)])
def test_a_host_that_comes_back_as_stock_is_noticed_and_stays_so_after_an_outage(
    cloud, end, seconds
):
    cloud.run(60)
    getattr(cloud.in_cell, end)()
    cloud.start("ctl1", "cell1", "stock")
    assert cloud.run(seconds) == ["bind", "compute"]
    cloud.dead_workers.update(cloud.workers)
    cloud.run(120)
    cloud.dead_workers.clear()
    assert cloud.run(90) == ["compute"]


def test_a_ledger_from_an_earlier_installation_does_not_hide_a_stock_conductor(cloud):
    cloud.api.stop()
    cloud.in_cell.stop()
    cloud.dead_workers.update(cloud.workers)
    cloud.start("ctl1", "cell1", "stock")
    cloud.run(100)
    cloud.dead_workers.clear()
    cloud.start("ctl1", "cell0")
    assert cloud.run(30) == ["compute"]


def test_a_cell_whose_database_is_silent_keeps_the_conductors_that_it_had(cloud):
    cloud.silent_databases.add("cell1")
    assert cloud.run(120) == ["bind"]
    assert problems(cloud) == ["The conductors of cell cell1 cannot be listed."]
    cloud.start("ctl2", "cell2", "stock")
    cloud.run(30)
    cloud.silent_databases.add("cell2")
    assert cloud.run(120) == ["compute"]
    del cloud.workers["cell2"]  # Its mapping is deleted.
    assert cloud.run(30)[-1] == "bind"


def test_a_drop_in_of_the_first_release_is_not_stock_until_stock_replaces_it(cloud):
    earlier = cloud.start("ctl2", "cell2", "earlier")
    assert cloud.run(120) == ["bind"]
    earlier.kill()
    assert cloud.run(120) == ["bind"]
    cloud.start("ctl2", "cell2", "stock")
    assert cloud.run(30)[-1] == "compute"


@pytest.mark.parametrize("cell", ["cell1", "cell2"], ids=["same-cell", "other-cell"])
def test_conductors_on_one_host_do_not_overwrite_each_others_settings(cloud, cell):
    held = cloud.start("ctl1", cell, held=True)
    assert cloud.run(120) == ["compute"]
    assert cloud.holdbacks() == [f"[neutron] auth_type of nova-conductor on ctl1 (cell {cell})"]
    held.stop()
    assert cloud.run(60) == ["bind"]


def test_a_report_that_comes_after_the_goodbye_changes_nothing(cloud):
    held = replace(REPORT, cells=None, holdbacks=("[upgrade_levels] compute",))
    cloud.client().report_conductor(replace(held, leaving=True))
    cloud.client().report_conductor(held)
    assert cloud.holdbacks() == []


def test_each_fallback_is_counted_once_whatever_is_lost_and_for_an_hour(cloud):
    cloud.api.fallbacks.count(PortError(Code.UNAVAILABLE, "No answer."), 3)
    cloud.lose_replies = True
    cloud.run(40)
    cloud.api.fallbacks.count(PortError(Code.INTERNAL, "A defect."))
    cloud.lose_replies = False
    cloud.run(40)
    cloud.in_cell.fallbacks.count(Fallback.BARE_METAL)
    cloud.in_cell.stop()
    assert cloud.client().status().fallbacks == {"unavailable": 3, "error": 1, "bare_metal": 1}
    cloud.clock.sleep(3700)
    assert cloud.client().status().fallbacks == {}


def test_a_wrong_clock_is_named_and_makes_nobody_stock(cloud):
    cloud.start("late", "cell2", clock_ahead=-300)
    assert cloud.run(90) == ["bind"]
    [problem] = problems(cloud)
    assert "is 300 s ahead of that of conductor late" in problem


def test_one_conductor_lists_the_computes_every_five_minutes(cloud):
    cloud.start("ctl2", "cell0")
    cloud.run(300)
    assert cloud.lists_of_computes == 2


def test_the_processes_of_past_restarts_are_forgotten(cloud):
    for _ in range(3):
        cloud.conductors[-1].kill()
        cloud.start("ctl1", "cell1")
        cloud.run(5)
    cloud.run(700)
    with cloud.database.transaction() as connection:
        assert len(conductors.PROCESSES.all(connection)) == 2


@pytest.mark.parametrize(
    "change",
    [{"seconds": 1e9}, {"host": "a\nb"}, {"process": "p" * 256}, {"fallbacks": {"error": -1}}],
)
def test_a_report_beyond_the_limits_is_refused(change):
    with refused(Code.INVALID_REQUEST):
        Cells(World()).client().report_conductor(replace(REPORT, **change))
