"""The operator's brake, and the servers that clean-up could not decide about."""

import pytest

from flows.model import Nic, Request


def test_a_pause_shows_its_reason_until_it_is_resumed(conductor, portctl):
    assert portctl("cleanup", "status").rows["paused"] is False
    paused = portctl("cleanup", "pause", "--reason", "new database").rows
    assert (paused["paused"], paused["reason"]) == (True, "new database")
    assert paused["since"].endswith("Z") and conductor.cleanup_status().paused
    assert portctl("cleanup", "status").rows == paused
    resumed = portctl("cleanup", "resume").rows
    assert resumed == {"paused": False, "reason": None, "since": None, "undecided": 0}


def test_a_pause_says_that_it_does_not_reach_nova(conductor, portctl):
    assert "pause_cleanup in nova.conf" in portctl("cleanup", "pause").err


def test_a_reason_that_cannot_be_stored_pauses_nothing(conductor, portctl):
    ran = portctl("cleanup", "pause", "--reason", "x" * 1000)
    assert (ran.status, conductor.cleanup_status().paused) == (1, False)
    assert "reason" in ran.err


def test_the_brake_needs_no_worker(portctl, config, tmp_path):
    config.write_text(
        "[DEFAULT]\ntransport_url = kombu+memory:///\n"
        f"[database]\nconnection = sqlite:///{tmp_path}/ledger.sqlite\n"
    )
    assert "no ledger" in portctl("cleanup", "pause").err
    portctl("db", "sync")
    assert portctl("cleanup", "pause", "--timeout", "1").rows["paused"] is True


@pytest.mark.parametrize(
    "command", ["cleanup pause", "cleanup resume", "cleanup status", "reconcile --apply"]
)
def test_a_ledger_that_does_not_exist_is_refused(estate, portctl, tmp_path, command):
    ran = portctl(*command.split())
    assert (ran.status, ran.out) == (3 if "reconcile" in command else 1, "")
    assert "There is no ledger" in ran.err
    assert not (tmp_path / "state").exists()


def test_an_undecided_server_shows_why_it_is_kept(estate, conductor, portctl):
    nics = (Nic(network_id=estate.plain().id),)
    server = conductor.allocate(Request(server="web", project_id=estate.project, nics=nics)).server
    portctl("list").only(undecided=None)
    conductor.question(server, "its row is missing")
    assert "its row is missing" in portctl("list", format="table").out
    assert portctl("show", server).rows["undecided"] == "its row is missing"
    assert portctl("cleanup", "status").rows["undecided"] == 1
