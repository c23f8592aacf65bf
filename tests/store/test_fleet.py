"""The workers' rows and counts, on each kind of database."""

from orchestrator.store import counts


def test_an_audit_replaces_the_one_before_it(rig):
    client = rig.client
    client.report_audit({"ORPHAN_PORT": 2, "WRONG_HOST": 1})
    client.report_audit({"ORPHAN_PORT": 0})
    assert counts.findings(rig.database)[0] == {"ORPHAN_PORT": 0}


def test_fallbacks_add_up_and_leave_the_recent_count_after_an_hour(database):
    for now in (1000.0, 1001.0, 5000.0):
        counts.add_fallbacks(database, "stage", 2, now)
    assert counts.fallbacks(database) == {"stage": 6}
    assert counts.fallbacks(database, 5000.0) == {"stage": 2}


def test_a_worker_whose_clock_is_wrong_is_listed(rig, server):
    rig.worker.fleet.announce()
    rig.clock.sleep(5000)
    rig.new_worker().fleet.announce()
    status = rig.client.status()
    if server:
        assert [each.up for each in status.members] == [True, True]
    else:  # SQLite has no clock of its own, and its workers share one host.
        assert [each.name for each in status.members] == ["worker-2"]
