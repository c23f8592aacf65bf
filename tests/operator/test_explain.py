"""explain, for Nova's servers and for ports. Nova's replies are as its source code builds them."""

import json
import math
from dataclasses import replace

import pytest

from flows.model import Candidate, Nic, Request
from flows.model.errors import Code, PortError
from orchestrator.clients.servers import Server
from tests.doubles import Sub

BUILD = "compute__do_build_and_run_instance"
RETRIES = "Exceeded maximum number of retries. "


def event(name=BUILD, host="controller", details=None, ended=True):
    return {
        "event": name,
        "host": host,
        "start_time": "2026-01-01T00:00:01.000000",
        "finish_time": "2026-01-01T00:00:03.000000" if ended else None,
        "result": ("Error" if details else "Success") if ended else None,
        "details": details,
    }


@pytest.fixture
def nova(estate):
    """Gives Nova a server named web, with the events of its boot and its fault."""

    def add(*events, fault=None, details="", state="error", **fields):
        key = estate.state.new_id()
        updated = "2026-01-01T00:00:04Z"
        estate.servers[key] = Server(id=key, name="web", state=state, updated=updated, **fields)
        if events:
            estate.add_action(key, "create", events=events, age=60)
        if fault:
            estate.faults[key] = {"message": fault, "details": details, "created": updated}
        return key

    return add


def prepare(estate, in_nova, server, network):
    nics = (Nic(network_id=network.id),)
    return in_nova.prepare(Request(server=server, project_id=estate.project, nics=nics))


def story(ran):
    assert ran.status == 0, ran.err
    return [(row["operation"], row["step"], row["host"], row["result"]) for row in past(ran).rows]


def past(ran):
    """Without the verdict."""
    return replace(ran, out=json.dumps([row for row in ran.rows if row["operation"] != "now"]))


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("No valid host was found. ", "Placement offered no host"),
        ("No valid host was found. There are not enough hosts available.", "scheduler's filters"),
    ],
)
def test_a_boot_that_found_no_host(estate, portctl, in_nova, nova, fault, said):
    server = nova(event("conductor_schedule_and_build_instances", details=fault), fault=fault)
    prepare(estate, in_nova, server, estate.plain())
    in_nova.release(server)
    ran = portctl("explain", "web")
    assert story(ran) == [
        ("prepare", "end", None, "ok"),
        ("release", "end", None, "ok"),
        ("boot", "schedule", None, "ERROR"),
        ("boot", "end", None, "ERROR"),
    ]
    assert ran.rows[-1]["detail"].startswith(fault) and said in ran.rows[-1]["detail"]
    assert (ran.rows[-1]["request_id"], ran.err) == ("req-create", "")


def test_a_boot_that_failed_to_spawn_on_three_hosts(estate, portctl, in_nova, nova):
    fault = RETRIES + "Exceeded max scheduling attempts 3 for instance x. Last exception: no disk"
    server = nova(*(event(host=each) for each in ("a1", "a2", "b1")), fault=fault)
    prepare(estate, in_nova, server, estate.plain())
    ran = past(portctl("explain", "web"))
    assert story(ran)[1:] == [
        ("boot", "build", "a1", "RESCHEDULED"),
        ("boot", "build", "a2", "RESCHEDULED"),
        ("boot", "build", "b1", "ERROR"),
        ("boot", "end", None, "ERROR"),
    ]
    assert ran.column("attempt")[1:] == [1, 2, 3, None]
    assert ran.column("detail")[-2:] == ["no disk", fault]


@pytest.mark.parametrize("deleted", [False, True])
def test_each_build_has_the_reason_that_the_conductor_kept(estate, portctl, nova, deleted):
    fault = RETRIES + "Exhausted all hosts"
    server = nova(
        event(host="a1"),
        event("port_orchestrator_failed_build", "a1", "no disk"),
        event(host="a2"),
        event("port_orchestrator_failed_build", "a2", "no memory"),
        event("port_orchestrator_fault", None, fault),
        fault=fault,
    )
    if deleted:
        estate.delete(server)
    ran = portctl("explain", "web")
    assert past(ran).column("detail") == ["no disk", "no memory", fault]
    assert ran.column("result")[: 1 + deleted] == ["BUILD_FAILED", "DELETED"][: 1 + deleted]
    assert ran.rows[0]["detail"] == "The build failed on a1: no disk; and on a2: no memory."


@pytest.mark.parametrize(("age", "result"), [(0, "ERROR"), (61, "CANCELLED")])
def test_a_deleted_server_was_cancelled_only_if_its_build_went_on(
    estate, portctl, nova, age, result
):
    estate.delete(server := nova(event(host="a1"), fault="No disk"))
    estate.add_action(server, "delete", age=age)
    assert past(portctl("explain", server)).column("result") == [result, result]


def test_a_fault_gets_its_cause_from_its_traceback(portctl, in_nova, nova):
    details = (
        'Traceback (most recent call last):\n  File "driver.py", line 1, in spawn\n'
        "libvirt.libvirtError: cannot open the disk\n\n"
        "During handling of the above exception, another exception occurred:\n\n"
        "nova.exception.BuildAbortException: Build aborted\n"
    )
    nova(event(host="a1"), fault="Build aborted", details=details)
    said = "Build aborted (libvirt.libvirtError: cannot open the disk)"
    assert past(portctl("explain", "web")).column("detail") == [said, said]


@pytest.mark.parametrize(
    ("events", "fields", "results"),
    [
        ([], {"state": "building"}, ["running"]),
        ([event(host="a1", ended=False)], {"state": "building"}, ["running", "running"]),
        ([event(host="a1")], {"state": "building"}, ["RESCHEDULED", "running"]),
        ([event(host="a1")], {"fault": RETRIES + "Exhausted all"}, ["RESCHEDULED", "ERROR"]),
        ([event(host="a1")], {"launched_at": "2026", "fault": "A move failed"}, ["ok", "ok"]),
    ],
)
def test_only_a_failed_boot_ends_in_an_error(portctl, in_nova, nova, events, fields, results):
    assert past(portctl("explain", nova(*events, **fields))).column("result") == results


def test_without_a_ledger_novas_part_is_shown_and_none_is_made(portctl, nova, tmp_path):
    nova(event(host="a1"), fault="No disk")
    ran = portctl("explain", "web")
    assert story(ran)[-1] == ("boot", "end", None, "ERROR") and "no ledger" in ran.err
    assert not list(tmp_path.rglob("*.sqlite*"))


def test_a_reader_gets_the_fault_of_another_projects_server(estate, portctl, in_nova, nova):
    estate.hidden.add(nova(event(host="a1"), fault="No disk"))
    past(portctl("explain", "web")).only(result="ERROR", detail="No disk")


@pytest.mark.parametrize(("bind", "result"), [(True, "NO_VALID_HOST"), (False, "UNKNOWN")])
def test_without_nova_the_ledger_says_why(estate, portctl, in_nova, nova, bind, result):
    server = nova(fault="No valid host")
    prepare(estate, in_nova, server, estate.plain())
    if bind:
        estate.kill_agent("a1")
        with pytest.raises(PortError):
            in_nova.bind(server, [Candidate(host="a1")])
    in_nova.release(server)
    estate.refuse("GET", Code.UNAVAILABLE, times=math.inf)
    ran = portctl("explain", server)
    assert story(ran)[-2:] == [("release", "end", None, "ok"), ("boot", "end", None, result)]
    assert "Nova's part of the boot is not shown. UNAVAILABLE" in ran.err


def test_a_port_that_waits_for_a_host(estate, portctl, in_nova, nova):
    network = estate.routed(a=[Sub("10.1.0.0/24", size=1)])
    estate.boot("a1", network)
    server = nova(state="building", task="scheduling")
    port = prepare(estate, in_nova, server, network).ports[0].port.id
    ran = portctl("explain", port)
    assert story(ran)[-2:] == [("boot", "end", None, "running"), ("port", "end", None, "DEFERRED")]
    assert ran.rows[-1]["detail"].endswith("These segments are full: rack-a.")
    in_nova.release(server)
    assert story(portctl("explain", "--port", port))[-1][-1] == "PORT_NOT_FOUND"


@pytest.mark.parametrize(
    ("host", "result", "said"),
    [
        ("a1", "SEGMENT_EXHAUSTED", "Segment rack-a of host a1 has no free address."),
        ("c1", "SEGMENT_UNREACHABLE", "Host c1 is on no segment"),
        ("c9", "SEGMENT_UNREACHABLE", "No agent maps c9"),
        ("b1", "NO_ADDRESS", "openstack port set --fixed-ip subnet="),
    ],
)
def test_a_port_with_a_host_and_no_address(estate, portctl, in_nova, host, result, said):
    network = estate.routed(a=[Sub("10.1.0.0/24", size=1)])
    estate.boot("a1", network)
    estate.add_host("c1", "rack-c")
    row = estate.state.ports[estate.add_port(estate.project, network).id]
    row.port = replace(row.port, host=host, name="eth0")
    assert said in portctl("explain", "eth0").only(result=result, port=row.port.id)["detail"]


def test_other_reasons_for_no_address(estate, portctl, in_nova):
    def detail(network, **fields):
        row = estate.state.ports[estate.add_port(estate.project, network).id]
        row.port = replace(row.port, **fields)
        return portctl("explain", "--port", row.port.id).only()["detail"]

    assert "has no subnet" in detail(estate.add_network(estate.project))
    assert "empty list" in detail(estate.plain(), fixed_ips=(), ip_allocation="none")
    small = estate.add_network(estate.project, Sub("10.5.0.0/24", size=1))
    assert "has no free address" in detail(small, fixed_ips=())
    assert "and is not bound" in detail(estate.plain())


@pytest.mark.parametrize(
    ("words", "status"),
    [("nobody", 1), ("--port nobody", 1), ("--port 99999999-9999-4999-8999-999999999999", 1)]
    + [("", 2), ("web --port eth0", 2)],
)
def test_nothing_to_explain(estate, portctl, in_nova, words, status):
    ran = portctl("explain", *words.split())
    assert (ran.status, ran.out, "NOT_FOUND" in ran.err) == (status, "", status == 1)
