"""Reconcile brings the ledger in line with the cloud, and writes nowhere else."""

import contextlib
import math
import sqlite3
from dataclasses import replace

import pytest

from flows.model import Candidate, Nic, Request, State, markers
from flows.model.errors import Code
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
    conductor.bind(server, [Candidate(host="a1", claimed=True, zone="nova")])
    conductor.commit(server)
    estate.launch(server)


def running(estate, conductor):
    server = conductor.prepare(request(estate)).server
    finish(estate, conductor, server)
    return server


def test_an_empty_ledger_gets_novas_servers_but_no_strangers_port(estate, reconcile):
    network = estate.plain()
    server, port = estate.boot("b1", network)
    estate.boot("a1")
    owner = markers.OWNER_PREFIX + "k8s"
    estate.add_port(estate.add_project(), network, device_id=server, device_owner=owner)
    row, [record] = reconcile("UNRECORDED")
    assert (row["server"], record.caller, record.host) == (server, "nova", "b1")
    assert [(each.port.id, each.owned) for each in record.ports] == [(port, False)]


def test_a_boot_that_ended_after_the_dump_keeps_its_ownership(estate, conductor, backup, reconcile):
    mine = Nic(port_id=estate.add_port(estate.project, estate.plain()).id)
    server = conductor.prepare(request(estate, None, mine)).server
    restore = backup()
    finish(estate, conductor, server)
    restore()
    _, [record] = reconcile("OUTDATED")
    assert (record.state, record.host) == (State.COMMITTED, "a1")
    assert [each.owned for each in record.ports] == [True, False]


@pytest.mark.parametrize("host", ["b1", None])
def test_a_server_that_has_moved_or_was_offloaded(estate, conductor, reconcile, host):
    state = "active" if host else "shelved_offloaded"
    estate.become(running(estate, conductor), host=host or "a1", state=state)
    _, [record] = reconcile("OUTDATED")
    assert record.host == host


def test_a_port_that_was_detached_since_leaves_the_record(estate, conductor, reconcile):
    server = running(estate, conductor)
    estate.remove_port(conductor.show(server).ports[0].port.id)
    _, [record] = reconcile("OUTDATED")
    assert record.ports == ()


def test_an_undecided_server_that_runs_is_decided(estate, conductor, reconcile):
    conductor.question(running(estate, conductor), "Nova has no row")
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


@pytest.mark.parametrize("work", ["building", "migrating", "migration", "attach", "k8s"])
def test_work_in_progress_is_left_alone(estate, conductor, portctl, work):
    if work == "k8s":
        replace(conductor, caller="k8s").prepare(request(estate, "pod"))
    else:
        server, _ = estate.boot("a1", estate.plain())
        {
            "building": lambda: estate.become(server, state="building"),
            "migrating": lambda: estate.become(server, task="migrating"),
            "migration": lambda: estate.add_migration(server, "live-migration", "running"),
            "attach": lambda: estate.begin_action(server, "attach_interface"),
        }[work]()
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


@pytest.mark.parametrize("deleted", [False, True])
def test_a_record_is_never_released(estate, conductor, portctl, deleted):
    server = running(estate, conductor)
    (estate.delete if deleted else estate.servers.pop)(server)
    estate.calls.clear()
    before, ran = list(conductor.list_servers()), portctl("reconcile", "--apply")
    kind, result, status = ("ENDED", "left", 0) if deleted else ("UNKNOWN_SERVER", "manual", 1)
    ran.only(kind=kind, result=result)
    assert (ran.status, estate.writes, list(conductor.list_servers())) == (status, [], before)


def test_a_marked_port_that_no_record_lists_is_reported(estate, conductor, portctl, backup):
    restore = backup()
    [made] = conductor.prepare(request(estate)).ports
    restore()
    estate.add_port(estate.project, estate.plain(), description=markers.description("no id!"))
    ran = portctl("reconcile", "--apply")
    detail = ran.only(kind="UNLISTED_PORT", result="manual")["detail"]
    assert (ran.status, detail.split()[:4]) == (1, ["openstack", "port", "delete", made.port.id])


@pytest.mark.parametrize("lost", ["cell", "nova", "/ports", "/servers/detail", "/os-migrations"])
def test_nothing_is_adopted_while_something_cannot_be_asked(estate, conductor, portctl, lost):
    for host in ("a1", "b1"):
        estate.boot(host, estate.plain())
    if lost == "cell":
        estate.lost_cell.add("b1")
    estate.has_nova = lost != "nova"
    estate.refuse("GET", Code.UNAVAILABLE, math.inf, lambda call: call.args[0] == lost)
    ran = portctl("reconcile", "--apply")
    assert (ran.status, ran.out, list(conductor.list_servers())) == (3, "", [])
