"""The fleet's rows and counts, on each kind of database."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from orchestrator.conductor.fleet.messages import Result
from orchestrator.rpc.fleet_client import FleetClient
from orchestrator.store import counts
from tests.fleet.rig import REPORT, census


def test_reports_that_arrive_together_are_all_counted_and_judged_as_one(rig):
    client, hosts = FleetClient.of(rig.caller("nova")), [f"höst-{n}" for n in range(6)]
    cells = census(*hosts, "stock")
    reports = [replace(REPORT, process=h, service=f"row-{h}", host=h, cells=cells) for h in hosts]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(client.report_conductor, reports * 2))
    assert [each.name for each in client.gate().holdbacks] == [
        "a stock nova-conductor on stock (cell cell1)"
    ]
    assert client.status().fallbacks == {"unavailable": 12}


def test_an_audit_replaces_the_one_before_it(rig):
    client = FleetClient.of(rig.client)
    client.report_audit({"ORPHAN_PORT": 2, "WRONG_HOST": 1})
    client.report_audit({"ORPHAN_PORT": 0})
    with rig.database.transaction() as connection:
        assert counts.findings(connection)[0] == {"ORPHAN_PORT": 0}


def test_a_worker_whose_clock_is_wrong_is_listed_and_named(rig, server):
    rig.worker.fleet.announce()
    rig.clock.sleep(5000)
    rig.new_worker().fleet.announce()
    status = FleetClient.of(rig.client).status()
    [clocks] = (each for each in status.checks if each.name == "clocks")
    if server:
        assert [each.up for each in status.members] == [True, True]
        assert (clocks.result, clocks.detail[:31]) == (
            Result.WARN,
            "The clock of worker worker-2 is",
        )
    else:  # SQLite has no clock of its own, and its workers share one host.
        assert [each.name for each in status.members] == ["worker-2"]
