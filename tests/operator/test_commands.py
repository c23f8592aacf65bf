"""What the commands that examine a cloud share: arguments, exit codes and output."""

import sqlite3
import threading
from contextlib import closing

import pytest

from flows.model import Nic, Request, markers
from flows.model.errors import Code, PortError
from orchestrator.clients.inventory import CHUNK, PARALLEL_READS, read_each

COMMANDS = [
    ["audit"],
    ["repair", "--all"],
    ["capacity"],
    ["drain-plan", "a1"],
    ["check-segment", "net", "rack-a"],
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_refused_account_is_exit_3(estate, portctl, command):
    estate.refuse("GET", Code.CREDENTIALS_REFUSED)
    ran = portctl(*command)
    assert (ran.status, ran.out) == (3, "")
    assert "Could not check" in ran.err


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_reply_that_makes_no_sense_is_exit_3_and_no_finding(estate, portctl, command):
    estate.on("GET", lambda _: (200, {"services": [{}]}))
    ran = portctl(*command)
    assert (ran.status, ran.out) == (3, "")


def test_a_deleted_server_is_clean_once_it_is_repaired(estate, portctl):
    [server] = estate.boot("a1")
    estate.delete(server)
    portctl("repair", "--all", "--apply", "--server", server).only(result="repaired")
    ran = portctl("audit", "--server", server)
    assert (ran.status, ran.rows) == (0, [])
    assert "no port or allocation is left" in ran.err


@pytest.mark.parametrize("count, words", [(1, "1 server that is"), (3, "3 servers that are")])
@pytest.mark.parametrize("command", COMMANDS[:2], ids=lambda command: command[0])
def test_the_busy_servers_that_were_skipped_are_named(estate, portctl, command, count, words):
    for _ in range(count):
        server, port = estate.boot("a1", estate.plain(), name="web")
        estate.edit_port(port, host="a2")
        estate.become(server, task="migrating")
    ran = portctl(*command)
    assert (ran.status, ran.rows) == (0, [])
    assert f"Skipped {words} being built, moved or deleted." in ran.err
    assert f"web ({server}): migrating" in ran.err


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("audit", "No problem was found."),
        ("repair --all", "There is nothing to repair."),
        ("reconcile", "No difference was found."),
        ("drain-plan a1 a2", "There is no server on a1, a2."),
    ],
)
def test_a_sentence_takes_the_place_of_an_empty_table(estate, portctl, conductor, command, said):
    ran = portctl(*command.split(), format="table")
    assert (ran.status, ran.out, ran.err) == (0, "", f"portctl: {said}\n")
    assert "| server" in portctl(*command.split(), "--print-empty", format="table").out


def test_a_server_that_nova_hides_is_not_taken_for_gone(estate, portctl, conductor):
    server, port = estate.boot("a1", estate.plain())
    estate.hidden.add(server)
    assert len(portctl("drain-plan", "a1").rows) == 1
    estate.edit_port(port, host="b1")
    for command in "audit", "audit --host a1", "audit --host b1", "drain-plan b1":
        ran = portctl(*command.split())
        assert (ran.status, ran.out) == (3, "") and "administrator's account" in ran.err


def test_a_damaged_record_stops_no_check(estate, portctl, conductor, tmp_path):
    nics = (Nic(network_id=estate.plain().id),)
    conductor.allocate(Request(server="pod", project_id=estate.project, nics=nics))
    owner = markers.OWNER_PREFIX + "k8s"
    estate.add_port(estate.project, estate.plain(), device_id="unrecorded", device_owner=owner)
    server, _ = estate.boot("a1", estate.plain())
    estate.delete(server)
    with closing(sqlite3.connect(tmp_path / "state/port-orchestrator/ledger.sqlite")) as ledger:
        ledger.executescript("update servers set record = '{'")
    assert portctl("reconcile").column("result") == ["manual", "planned"]
    repairs = {row["kind"]: row["result"] for row in portctl("repair", "--all").rows}
    assert repairs.get("ORPHAN_PORT") != "planned" and repairs["LEAKED_ALLOCATION"] == "planned"


@pytest.mark.parametrize("name", ["x" * 100_000, "\ud800"], ids=["long", "surrogate"])
def test_a_strange_name_gets_a_short_refusal(estate, conductor, name):
    for arguments in ({"network": name}, {"flavor": name}, {"resources": {name: 1}}):
        with pytest.raises(PortError) as refusal:
            conductor.capacity(**arguments)
        assert refusal.value.code.status < 500 and len(refusal.value.message.encode()) < 300


def test_no_credentials_is_exit_3(portctl):
    assert portctl("audit").status == 3


@pytest.mark.parametrize(
    "command",
    [
        "repair",
        "repair f1",
        "repair 0123456789 --all",
        "audit --host c9",
        "audit --server nobody",
        "audit --server twin",
        "audit --settle nan",
        "capacity nowhere",
        "capacity twin",
        "capacity --flavor vast",
        "capacity --min-free -1",
        "drain-plan",
        "drain-plan c9",
        "drain-plan a1 c9",
        "drain-plan --segment rack-z",
        "drain-plan a1 --without c9",
        "check-segment net rack-z",
    ],
)
def test_bad_arguments_are_exit_2(estate, portctl, command):
    estate.routed(name="net")
    for _ in "12":
        estate.boot("a1", estate.plain(name="twin"), name="twin")
    ran = portctl(*command.split())
    assert (ran.status, ran.out) == (2, "")


def test_an_audit_can_be_narrowed(estate, portctl):
    network = estate.plain()
    (web, first), (db, second) = (estate.boot(h, network, name=f"({h}") for h in ("a1", "a2"))
    estate.edit_port(first, host="b1")
    estate.edit_port(second, host="b2")
    portctl("audit", "--server", "(a1").only(server=web)
    portctl("audit", "--server", db.upper()).only(server=db)
    portctl("audit", "--host", "a1").only(server=web)
    portctl("audit", "--host", "b2").only(server=db)
    assert portctl("audit", "--host", "b2", "--server", web).rows == []


def test_a_table_has_names_beside_ids_and_keeps_hostile_ones_text(estate, portctl):
    server, port = estate.boot("a1", estate.plain(), name="\x1b[2Jweb")
    estate.edit_port(port, host="=cmd()", name="eth0\r")
    table = portctl("audit", format="table").out
    assert server[:8] in table and r"\x1b[2Jweb" in table and r"eth0\r" in table
    assert table.replace("\n", "").isprintable()
    assert '"\'=cmd()"' in portctl("audit", format="csv").out
    row = portctl("audit").only(server=server, actual="=cmd()")
    assert list(row) == ["id", "kind", "server", "port", "expected", "actual", "repair"]


def test_progress_shows_on_a_terminal_only_and_is_wiped(estate, portctl):
    estate.boot("a1", estate.plain())
    shown = portctl("audit", terminal=True).err
    assert "Reading bindings: 1 of 1" in shown and shown.endswith(" \r")
    assert portctl("audit").err == ""


def test_reads_overlap_up_to_the_bound_and_stop_at_an_error():
    together, threads, read = threading.Barrier(PARALLEL_READS, timeout=60), set(), []

    def meet(item):
        threads.add(threading.current_thread())
        together.wait()
        return item

    items = range(PARALLEL_READS * 4)
    assert list(read_each(meet, items)) == list(items)
    assert len(threads) == PARALLEL_READS
    with pytest.raises(ZeroDivisionError):
        list(read_each(lambda item: read.append(1 / item), range(10 * CHUNK)))
    assert len(read) < CHUNK
