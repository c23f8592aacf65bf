"""Two cells, one for each rack. The cloud must have been started with CLOUD_CELLS=2."""

import time

import pytest
from harness import BIND, RACKS, addresses, cloud, eventually, host_of

pytestmark = pytest.mark.skipif(not cloud.CELLS, reason="needs CLOUD_CELLS=2")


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
    """The super-conductor ends the server while the cell's is still dead."""
    lab.prefer("a1", "a2")
    lab.fail("spawn", "a1")
    lab.inject({"match": BIND.replace("[ab][12]", "a2"), "delay_after": 4})
    server = lab.request(lab.shared("overlay0"))
    eventually(lambda: all(lab.fired()), 90, every=0.05)
    lab.crash("cell1")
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
