"""explain, history, operation and db, on the doubles."""

import math
import time

import pytest

from orchestrator.store import schema
from orchestrator.system import RealSystem

UNKNOWN = "99999999-9999-4999-8999-999999999999"


@pytest.fixture
def troubled(cloud, routed, allocate):
    """Server web finds rack-a full, no room on one host and b1's agent dead."""
    assert allocate("first", routed, "--host", "a1").code == 0
    cloud.kill_agent("b1")
    hosts = [f"--host={each}" for each in ("a2", "c9", "b1", "b2")]
    return allocate("web", routed, *hosts, "--resource", "VCPU=1").json


def test_explain_gives_each_hosts_cause(portctl, routed, troubled):
    rack_a, rack_b = (each.id for each in routed.segments)
    rows = portctl("explain", "web", "-f", "json").json
    assert [(row["attempt"], row["host"], row["segment"], row["result"]) for row in rows] == [
        (None, "a2", rack_a, "SEGMENT_EXHAUSTED"),
        (None, "c9", None, "CLAIM_REFUSED"),
        (1, "b1", rack_b, "BINDING_FAILED"),
        (2, "b2", rack_b, "ok"),
        (None, None, None, "ok"),
    ]
    table = portctl("explain", "web").out
    assert all(f"| {each}" in table for each in ("rack-a", rack_a[:8], "tight", routed.id[:8]))


def test_list_names_the_network_of_each_address(portctl, troubled):
    address = troubled["ports"][0]["fixed_ips"][0]["ip_address"]
    assert f"tight {address}" in portctl("list").out


def test_explain_needs_no_neutron(portctl, cloud, routed, troubled):
    cloud.refuse("*", times=math.inf)
    result = portctl("explain", "web")
    assert (result.code, result.err, routed.segments[0].id[:8] in result.out) == (0, "", True)


def test_explain_ends_with_the_refusal(portctl, routed, allocate):
    assert allocate("first", routed, "--host", "a1").code == 0
    assert allocate("web", routed, "--host", "a2").code == 1
    last = portctl("explain", "web", "-f", "json").json[-1]
    assert (last["step"], last["result"]) == ("end", "NO_FREE_ADDRESS")


def test_history_outlives_the_port_and_has_neutrons_request_ids(portctl, cloud, troubled):
    port = troubled["ports"][0]["id"]
    assert portctl("release", "web").code == 0
    rows = portctl("history", "--port", port.upper(), "-f", "json").json
    steps = [(row["step"], row["host"], row["result"]) for row in rows if row["step"] != "unbind"]
    assert steps == [
        ("create", None, "ok"),
        ("bind", "b1", "BINDING_FAILED"),
        ("bind", "b2", "ok"),
        ("delete", None, "ok"),
    ]
    sent = {call.method: call.request_id for call in cloud.writes}
    assert rows[0]["request_id"] == sent["create_port"] != sent["delete_port"]
    assert rows[-1]["request_id"] == sent["delete_port"]
    whole = portctl("history", "--server", "web", "-f", "json").json
    assert [row for row in whole if row["port"] == port] == rows
    assert [row["operation"] for row in whole if row["step"] == "end"] == ["allocate", "release"]


@pytest.mark.parametrize(
    "words",
    [
        "explain nobody",
        "history --server nobody",
        f"history --port {UNKNOWN}",
        f"operation show {UNKNOWN}",
        f"operation cancel {UNKNOWN}",
    ],
)
def test_the_unknown_is_exit_1(portctl, words):
    portctl(*words.split()).refused(1, "NOT_FOUND", words.split()[-1])


def test_operations_are_listed_and_shown(portctl, troubled):
    assert [row["server"] for row in portctl("operation", "list", "-f", "json").json] == [
        "first",
        "web",
    ]
    [row] = portctl("operation", "list", "--server", "web", "-f", "json").json
    assert portctl("operation", "list", "--limit", "1", "-f", "json").json == [row]
    assert portctl("operation", "list", "--running", "-f", "json").json == []
    shown = portctl("operation", "show", row["id"], "-f", "json").json
    assert row.items() <= shown.items()
    assert (shown["state"], shown["steps"][-1]["step"]) == ("done", "commit")
    late = portctl("operation", "cancel", row["id"])
    assert (late.code, "had already ended" in late.err) == (1, True)


def test_a_table_sorts_by_a_column_that_it_leaves_out(portctl, troubled):
    table = portctl("operation", "list", "--sort-column", "ended_at", "--sort-descending").out
    assert "ended_at" not in table and table.index(" web ") < table.index(" first ")


def test_cancel_reverts_a_running_operation(portctl, cloud, project, overlay, allocate):
    def cancel(_call):
        [row] = portctl("operation", "list", "--running", "-f", "json").json
        portctl("operation", "cancel", row["id"], "-c", "staet").refused(2, "staet")
        assert portctl("operation", "list", "--running", "-f", "json").json == [row]
        assert portctl("operation", "cancel", row["id"], "-f", "json").json["state"] == "cancelling"

    cloud.after("create_port", cancel)
    allocate("web", overlay).refused(1, "CANCELLED")
    assert cloud.ports(project) == []


def test_purge_drops_only_old_history(portctl, cloud, overlay, allocate, monkeypatch):
    assert allocate("kept", overlay).code == allocate("gone", overlay).code == 0
    assert portctl("release", "gone").code == 0
    later = time.time() + 30 * 86400
    monkeypatch.setattr(RealSystem, "now", lambda _self: later)
    assert portctl("db", "purge", "--before", "2001-01-01", "-f", "json").json["purged"] == 0
    portctl("db", "purge", "--before", "2999-01-01", "-c", "count").refused(2, "count")
    assert portctl("db", "purge", "--before", "2999-01-01T12:00Z", "-f", "json").json["purged"] == 3
    portctl("history", "--server", "gone").refused(1)
    assert [row["server"] for row in portctl("list", "-f", "json").json] == ["kept"]
    portctl("db", "purge", "--before", "01/02/2024").refused(2, "01/02/2024")


def test_sync_makes_the_ledger(portctl):
    for _ in range(2):
        assert portctl("db", "sync", "-f", "json").json["revision"] == schema.REVISION
    assert portctl.ledger.exists()


def test_purge_refuses_a_ledger_that_is_not_there(portctl, tmp_path):
    portctl.configure(f"[database]\nconnection = sqlite:///{tmp_path}/other.sqlite")
    portctl("db", "purge", "--before", "2001-01-01").refused(1, "no ledger at", "other.sqlite")
    assert not (tmp_path / "other.sqlite").exists()
