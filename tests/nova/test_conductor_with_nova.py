"""The conductor's list of cells, and its shutdown, against the installed Nova's code."""

import pytest

from tests.nova.test_with_nova import probe  # noqa: F401


def test_each_cell_is_listed_on_its_own(probe, tmp_path):  # noqa: F811
    found = probe("conductor_probes.count_cells", str(tmp_path))
    first = {cell["name"]: cell for cell in found["first"]}
    assert {
        name: cell["conductors"] and sorted((row["host"], row["up"]) for row in cell["conductors"])
        for name, cell in first.items()
    } == {
        "cell0": [("ctl1", True)],
        "cell1": [("ctl1", True), ("gone", False)],
        "cell2": None,
        "cell3": None,
    }
    own = [
        n
        for n, c in first.items()
        for row in c["conductors"] or ()
        if row["id"] == found["service"]
    ]
    assert own == ["cell0"]
    assert max(row["silent_seconds"] for row in first["cell1"]["conductors"]) // 86400 == 9
    assert [cell["computes"] for cell in first.values()] == [[], ["a1"], [], []]
    assert [cell["computes"] for cell in found["second"]] == [None] * 4
    assert found["hung"] == 1


@pytest.mark.parametrize("release", [32, 33, 34])
def test_at_shutdown_boots_finish_before_the_service_is_told(probe, release):  # noqa: F811
    assert probe("conductor_probes.shut_down", release) == [
        "tasks.threads.drain",
        "holds.tell_service",
        "tasks.choice.stop",
        "service.stop_periodic_calls",
        "reports.leave",
    ]
