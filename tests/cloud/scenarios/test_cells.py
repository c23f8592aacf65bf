"""Two cells, one for each rack. The cloud must have been started with CLOUD_CELLS=2."""

import time

import pytest
import tools
from harness import BIND, DELETE, RACKS, addresses, cloud, eventually, fault_of, host_of

pytestmark = pytest.mark.skipif(
    cloud.CELLS.get("cell2") != ["b1", "b2"], reason="needs CLOUD_CELLS=2, with a rack in each cell"
)


def test_boot_in_each_cell(lab):
    for host in ("a1", "b1"):
        lab.prefer(host)
        assert host_of(lab.boot(lab.shared("routed"))) == host


def test_multi_create_across_cells(lab):
    requested = lab.request(
        lab.shared("routed"), min_count=4, max_count=4, return_reservation_id=True
    )
    assert {RACKS[host_of(lab.active(each))] for each in requested} == {"rack-a", "rack-b"}


def test_cell_conductor_killed_in_a_reschedule(lab):
    """The super-conductor ends the server when the cell's host says that the process has ended."""
    server = tools.reschedule_held_in_bind(lab)
    lab.crash("cell1")
    lab.heal()
    assert lab.settle(server, seconds=90)["status"] == "ERROR"
    lab.assert_nothing_made()


def test_cell_conductor_killed_before_the_build(lab):
    lab.prefer("a1")
    lab.inject({"match": BIND, "delay_after": 3})
    server = lab.request(lab.shared("overlay0"))
    lab.await_fault()
    lab.crash("cell1")
    time.sleep(10)
    lab.heal()
    lab.settle(server, seconds=90)
    lab.active(server)


@pytest.mark.parametrize("end", ["confirmResize", "revertResize"])
def test_cross_cell_resize(lab, end):
    lab.prefer("a1")
    server = lab.boot(lab.shared("overlay0"))
    (first,) = lab.ports(server)
    lab.act(server, "migrate", {"host": "b1"})
    assert host_of(lab.settle(server, "VERIFY_RESIZE", 120)) == "b1"
    time.sleep(10)  # The sweep sees a row in each cell.
    lab.act(server, end)
    assert host_of(lab.active(server)) == ("b1" if end == "confirmResize" else "a1")
    (last,) = lab.ports(server)
    assert (last["id"], addresses(last)) == (first["id"], addresses(first))


def test_a_batch_spills_into_the_other_cell(lab):
    lab.prefer("a1", "a2", "b1")
    requested = lab.request(
        lab.routed(a=2, b=50), min_count=5, max_count=5, return_reservation_id=True
    )
    racks = [RACKS[host_of(lab.active(each))] for each in requested]
    assert sorted(racks) == ["rack-a"] * 2 + ["rack-b"] * 3


def test_a_batch_leaves_a_cell_whose_agents_are_dead(lab):
    lab.prefer("a1", "a2", "b1")
    lab.silence_agents("a1", "a2")
    requested = lab.request(
        lab.shared("routed"), min_count=3, max_count=3, return_reservation_id=True
    )
    assert {RACKS[host_of(lab.active(each))] for each in requested} == {"rack-b"}


def test_a_boot_does_not_wait_for_a_slow_list_of_agents(lab):
    log, network = tools.Log("conductor"), lab.shared("overlay0")
    lab.inject({"match": r"^GET /v2.0/agents\?.*alive", "delay_before": 10})
    lab.boot(network)
    assert "taken to be alive" in log.text()


def test_a_boot_says_why_when_no_cell_has_a_live_agent(lab):
    lab.silence_agents(*RACKS)
    server = lab.reach(lab.request(lab.shared("overlay0")), "ERROR")
    assert "bind" in fault_of(server) or "bound" in fault_of(server)
    lab.assert_nothing_made()


def test_a_cell_conductor_with_the_api_database_does_not_wait_for_a_scheduler(lab):
    """No scheduler is on its bus. A call to one would end in a timeout, which is logged."""
    tools.reconfigure(lab, "cell1", API_DATABASE__CONNECTION=cloud.db("nova_api"))
    log = tools.Log("cell1")
    lab.prefer("a1", "a2")
    lab.fail("spawn", "a1", "a2")
    server = lab.reach(lab.request(lab.shared("routed")), "ERROR")
    assert lab.attempts(server) == ["a1", "a2"]
    assert "Timed out waiting for a reply" not in log.text()
    lab.assert_nothing_made()


@pytest.mark.parametrize("part", ["cell2-db", "cell2-bus"])
def test_one_cells_outage_does_not_touch_the_other(lab, part):
    """The boot is made first, because Nova's API and scheduler wait a minute for such a cell."""
    lab.prefer("a1")
    server = lab.boot(lab.shared("overlay0"))
    resume = tools.pause(lab, part)
    time.sleep(15)
    lab.inject({"match": DELETE, "action": "refuse"})  # So the sweep must free the port.
    lab.user("DELETE", "nova", f"/servers/{server['id']}")
    eventually(lambda: all(lab.fired()) and not lab.made_ports(), 30)
    resume()
