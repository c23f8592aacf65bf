"""Reconcile brings the ledger in line with the cloud, and takes nothing from a guest."""

import contextlib
import math
import sqlite3
from dataclasses import replace

import pytest

from flows.model import Candidate, MoveRequest, Nic, Request, State, markers
from flows.model.errors import Code
from tests.lifecycle.rig import refused
from tests.operator.estate import SMALL


@pytest.fixture
def backup(conductor, tmp_path):
    """Dump the ledger. Gives the function that loads the dump."""
    path = tmp_path / "state/port-orchestrator/ledger.sqlite"

    def copy(source, target):
        with (
            contextlib.closing(sqlite3.connect(source)) as old,
            contextlib.closing(sqlite3.connect(target)) as new,
        ):
            old.backup(new)

    def dump():
        copy(path, tmp_path / "dump")
        return lambda: copy(tmp_path / "dump", path)

    return dump


@pytest.fixture
def reconcile(estate, conductor, portctl):
    """Plan, apply and see nothing left. Gives the row, and the ledger's records."""

    def run(kind, result="adopted"):
        estate.calls.clear()
        before, planned = list(conductor.list_servers()), portctl("reconcile")
        planned.only(kind=kind, result="planned")
        assert (planned.status, list(conductor.list_servers())) == (1, before)
        done = portctl("reconcile", "--apply")
        row, again = done.only(kind=kind, result=result), portctl("reconcile")
        assert (done.status, again.status, again.rows, estate.writes) == (0, 0, [], [])
        return row, list(conductor.list_servers())

    return run


def request(estate, server=None, *more, **fields):
    nics = (Nic(network_id=estate.plain().id), *more)
    server = server or estate.state.new_id()
    return Request(server=server, project_id=estate.project, nics=nics, **fields)


def finish(estate, conductor, server):
    conductor.bind(server, [Candidate(host="a1")])
    conductor.commit(server)


def running(estate, conductor):
    server = conductor.prepare(request(estate)).server
    finish(estate, conductor, server)
    return server


def test_novas_servers_are_left_out(estate, in_nova, conductor, portctl):
    estate.boot("b1", estate.plain())
    for host in None, "a1":
        server = in_nova.prepare(request(estate)).server
        if host:
            in_nova.bind(server, [Candidate(host=host, claimed=True, zone="nova")])
    ran = portctl("reconcile", "--apply")
    assert (ran.status, ran.rows, list(conductor.list_servers())) == (0, [], [])


def test_a_boot_that_ended_after_the_dump_keeps_its_ownership(estate, conductor, backup, reconcile):
    mine = Nic(port_id=estate.add_port(estate.project, estate.plain()).id)
    server = conductor.prepare(request(estate, None, mine)).server
    restore = backup()
    finish(estate, conductor, server)
    restore()
    conductor.question(server, "its hold has lapsed")
    _, [record] = reconcile("OUTDATED")
    assert (record.state, record.host) == (State.COMMITTED, "a1")
    assert [each.owned for each in record.ports] == [True, False]


def test_a_server_that_has_moved(estate, conductor, backup, reconcile):
    server = conductor.allocate(request(estate, "pod", resources=SMALL)).server
    restore = backup()
    conductor.move(server, MoveRequest(hosts=("b1",)))
    restore()
    _, [record] = reconcile("OUTDATED")
    assert record.host == "b1"


def test_a_port_that_was_detached_since_leaves_the_record(estate, conductor, reconcile):
    two = request(estate, None, Nic(network_id=estate.plain().id))
    kept, lost = (each.port.id for each in conductor.allocate(two).ports)
    estate.remove_port(lost)
    _, [record] = reconcile("OUTDATED")
    assert [each.port.id for each in record.ports] == [kept]


def test_an_undecided_server_that_runs_is_decided(estate, conductor, reconcile):
    conductor.question(running(estate, conductor), "its row is missing")
    _, [record] = reconcile("OUTDATED")
    assert record.undecided == ""


@pytest.mark.parametrize("has_nova", [True, False])
def test_another_callers_server_is_adopted_as_its(estate, conductor, backup, reconcile, has_nova):
    estate.has_nova, restore = has_nova, backup()
    made = replace(conductor, caller="k8s").allocate(request(estate, "pod", resources=SMALL))
    restore()
    _, [record] = reconcile("UNRECORDED")
    assert (record.server, record.caller, record.host) == ("pod", "k8s", made.host)


def test_another_callers_released_server_is_forgotten(estate, conductor, backup, reconcile):
    k8s = replace(conductor, caller="k8s")
    k8s.allocate(request(estate, "pod", resources=SMALL))
    restore = backup()
    k8s.release("pod")
    restore()
    assert reconcile("OUTDATED", "forgotten")[1] == []


def test_work_in_progress_is_left_alone(estate, conductor, portctl):
    conductor.prepare(request(estate, "pod"))
    before, ran = list(conductor.list_servers()), portctl("reconcile", "--apply")
    assert (ran.status, ran.rows, list(conductor.list_servers())) == (0, [], before)
    assert "Skipped 1 server that is being built" in ran.err


def test_a_server_with_an_operation_running_is_left_alone(estate, conductor, portctl, backup):
    server, restores = conductor.prepare(request(estate)).server, []
    estate.before("update_port", lambda _: restores.append(backup()))
    finish(estate, conductor, server)
    restores[0]()
    ran = portctl("reconcile", "--apply")
    assert (ran.rows, "Skipped 1 server that is being built" in ran.err) == ([], True)


def test_a_marked_port_that_no_record_lists_is_deleted(estate, conductor, portctl, backup):
    restore = backup()
    [made] = conductor.prepare(request(estate)).ports
    restore()
    estate.add_port(estate.project, estate.plain(), description=markers.description("no id!"))
    portctl("reconcile").only(kind="UNLISTED_PORT", result="planned")
    assert estate.port(made.port.id)
    ran = portctl("reconcile", "--apply")
    ran.only(kind="UNLISTED_PORT", result="deleted")
    assert (ran.status, estate.port(made.port.id)) == (0, None)


@pytest.mark.parametrize("name", ["pod", "6f1d2c3e-8a47-4b90-a5c1-0d9e7f3b2a68"])
def test_an_allocation_that_no_record_explains_is_reported(
    estate, conductor, portctl, backup, name
):
    estate.boot("a1")
    conductor.allocate(request(estate, "known", resources=SMALL))
    restore = backup()
    conductor.allocate(
        Request(server=name, project_id=estate.project, mode="none", resources=SMALL)
    )
    restore()
    row = portctl("reconcile", "--apply").only(kind="UNLISTED_ALLOCATION", result="manual")
    assert row["server"] == markers.consumer(name)
    assert estate.allocation(row["server"]).providers


def test_a_port_that_an_earlier_release_has_left_is_reported(estate, conductor, portctl):
    left = estate.add_port(estate.project, estate.plain(), description=markers.description("pod"))
    assert left.id in portctl("reconcile").only(kind="UNLISTED_PORT", server="pod")["detail"]


def test_nothing_is_adopted_while_neutron_cannot_be_asked(estate, conductor, portctl, backup):
    restore = backup()
    running(estate, conductor)
    restore()
    estate.refuse("GET", Code.UNAVAILABLE, math.inf, lambda call: call.args[0] == "/ports")
    ran = portctl("reconcile", "--apply")
    assert (ran.status, ran.out, list(conductor.list_servers())) == (3, "", [])


def test_a_caller_cannot_reach_the_allocation_of_a_migration_of_novas(estate, conductor):
    novas, _ = estate.boot("a2", estate.plain())
    migration, held = (
        estate.add_migration(novas, "migration", "finished"),
        {estate.provider("a1"): SMALL},
    )
    estate.hold(migration, held)
    own = conductor.prepare(request(estate, "pod")).server
    conductor.bind(own, [Candidate(host="a1", claimed=True)])
    conductor.commit(own)
    for call in (
        lambda: conductor.prepare(request(estate, migration)),
        lambda: conductor.move(own, MoveRequest(move_id=migration)),
    ):
        with refused(Code.WRONG_CALLER, migration):
            call()
    assert estate.allocation(migration).providers == held
    estate.hold(unrelated := estate.state.new_id(), held)
    assert conductor.prepare(request(estate, unrelated)).ports
