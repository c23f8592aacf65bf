"""The computes' reports, from the drop-ins' periodic code to the ledger, on a virtual clock."""

from dataclasses import replace

import pytest

from benchmarks import scale
from flows.model import NOVA
from flows.model.errors import Code, PortError
from orchestrator.nova import reporting
from orchestrator.nova.fallbacks import Fallbacks
from tests.doubles import World
from tests.lifecycle.rig import Rig, refused


@pytest.fixture
def cloud():
    cloud = scale.Cloud(computes=600, conductors=2, workers=1)
    cloud.run(30)
    return cloud


def test_many_computes_report_rarely_and_all_count_as_upgraded(cloud):
    reports = 0
    for _ in range(24):
        reports += cloud.run(5)["report"]
        assert cloud.taken_for_stock() == set()
    assert reports / 120 < 12  # One report in each interval would make 30 a second.


def test_a_host_that_comes_back_as_stock_without_warning_is_noticed_within_a_minute(cloud):
    cloud.signatures["compute-599"] = ""
    cloud.run(60)
    assert cloud.taken_for_stock() == {"compute-599"}


def test_an_earlier_heartbeat_does_not_bring_back_a_report_that_was_withdrawn(cloud):
    cloud.signatures["compute-599"] = ""
    cloud.computes["compute-599"].withdraw(cloud.client)
    cloud.run(10)
    assert cloud.taken_for_stock() == {"compute-599"}


def test_the_heartbeats_bring_every_report_back_after_an_outage(cloud):
    cloud.rig.clock.sleep(600)
    assert len(cloud.taken_for_stock()) == 600
    cloud.run(21)
    assert cloud.taken_for_stock() == set()


def test_a_drop_in_of_the_first_release_gets_the_empty_reply_that_it_expects():
    arguments = {"caller": NOVA, "name": "a1", "version": 2, "seconds": 60}
    reply = Rig(World()).client.send("report", {}, arguments, 1)
    assert (reply["result"], reply["error"]) == (None, None)


def test_with_a_service_of_the_first_release_a_compute_reports_in_each_interval():
    sent, jobs = [], []

    def send(method, *_):
        if method != "report":
            raise PortError(Code.UNSUPPORTED, "It is too old.")
        sent.append(method)
        return {"result": None}

    client = replace(Rig(World()).client, send=send)
    conductor = reporting.ConductorReports(
        lambda: client, "c", 20, 10, dict, scale.Census("c", ["c"]), Fallbacks()
    )
    for reports in conductor, reporting.ComputeReports(lambda: client, "a1", 20, signed=True):
        reports.start(lambda _seconds, job: jobs.append(job))
    conductor.hear("a1", reporting.SIGNATURE)
    for job in jobs * 3:
        job()
    assert sent == ["report"] * 3


@pytest.mark.parametrize(("names", "seconds"), [(["a1"], -1), (["a1"], 1e9), (["a"] * 10_001, 9)])
def test_an_extension_beyond_the_limits_is_refused(names, seconds):
    with refused(Code.INVALID_REQUEST):
        Rig(World()).client.extend_reports(names, seconds)


def test_a_batch_delete_costs_the_same_with_many_processes():
    assert scale.batch_delete(10, conductors=8) == scale.batch_delete(10, conductors=1) == 20
