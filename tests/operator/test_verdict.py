"""explain begins with what is wrong with the server now. No test here has a ledger."""

import math
import re
from dataclasses import replace

import pytest

from flows.model.errors import Code
from tests.operator.test_explain import event


def change(estate, port, **fields):
    row = estate.state.ports[port]
    row.port = replace(row.port, **fields)


@pytest.fixture
def web(estate):
    server, port = estate.boot("a1", estate.routed(), name="web")
    change(estate, port, status="ACTIVE")
    return server, port


def verdicts(ran):
    assert ran.status == 0, ran.err
    return [row["result"] for row in ran.rows if row["operation"] == "now"]


def shelve(estate, server, port):
    estate.become(server, state="shelved_offloaded", host="")
    change(estate, port, host="", vif_type="unbound", status="DOWN")
    estate.hold(server, {})


# fmt: off
CAUSES = {
    "ok": lambda estate, server, port: None,
    "PORT_DISABLED": lambda e, s, p: change(e, p, admin_state_up=False, status="DOWN"),
    "PORT_DOWN": lambda e, s, p: change(e, p, status="DOWN"),
    "NO_ADDRESS": lambda e, s, p: change(e, p, fixed_ips=()),
    "WRONG_HOST": lambda e, s, p: change(e, p, host="", vif_type="unbound", status="DOWN"),
    "BINDING_FAILED": lambda e, s, p: change(e, p, vif_type="binding_failed", status="DOWN"),
    "MISSING_PORT": lambda e, s, p: e.edit_port(p, device_id="", device_owner="", host=""),
    "NO_PORT": lambda e, s, p: (e.edit_port(p, device_id="", device_owner=""), e.heal_cache(s)),
    "AGENT_DOWN": lambda e, s, p: e.kill_agent("a1"),
    "COMPUTE_DOWN": lambda e, s, p: e.down.add("a1"),
    "NOT_RUNNING": shelve,
    "SERVER_ERROR": lambda e, s, p: e.become(s, state="error"),
    "BUSY": lambda e, s, p: (e.become(s, task="migrating"), change(e, p, host="a2")),
    "ACTION_FAILED": lambda e, s, p: e.add_action(s, "attach_interface", "Error"),
    "NOT_CHECKED": lambda e, s, p: e.refuse("allocation", Code.UNAVAILABLE, times=math.inf),
}
# fmt: on


@pytest.mark.parametrize("cause", CAUSES)
def test_one_cause_gets_one_verdict(estate, portctl, web, cause):
    CAUSES[cause](estate, *web)
    assert verdicts(portctl("explain", "web")) == [cause]


def test_a_finding_that_cuts_nothing_off_comes_after_the_verdict(estate, portctl, web):
    estate.add_binding(web[1], "a2")
    assert verdicts(portctl("explain", "web")) == ["ok", "STALE_BINDING"]


def test_the_printed_repair_ends_the_problem(estate, portctl, web):
    CAUSES["BINDING_FAILED"](estate, *web)
    words = portctl("explain", "web").rows[0]["fix"].split("`")[1].split()
    portctl(*words[1:]).only(result="repaired")


def test_a_failed_action_is_history_once_another_has_followed(estate, portctl, web):
    failure = event("compute_attach_interface", "a1", "No slot")
    estate.add_action(web[0], "attach_interface", "Error", [failure])
    assert re.search("failed on a1 at .*: No slot", portctl("explain", "web").rows[0]["detail"])
    estate.add_action(web[0], "reboot")
    now, attach, _boot = portctl("explain", "web").rows
    assert now["result"] == "ok" and "An earlier attach_interface failed" in now["detail"]
    assert (attach["operation"], attach["detail"]) == ("attach_interface", "No slot")


def test_what_cuts_the_server_off_comes_before_an_old_failure(estate, portctl, web):
    for cause in "ACTION_FAILED", "PORT_DISABLED":
        CAUSES[cause](estate, *web)
    assert verdicts(portctl("explain", "web")) == ["PORT_DISABLED", "ACTION_FAILED"]


def test_an_unshelve_that_reached_no_host_has_failed(estate, portctl, web):
    shelve(estate, *web)
    estate.add_action(web[0], "unshelve")
    assert verdicts(portctl("explain", "web")) == ["ACTION_FAILED", "NOT_RUNNING"]
    estate.become(web[0], task="unshelving")
    assert verdicts(portctl("explain", "web")) == ["BUSY"]


def test_a_table_begins_with_the_verdict_and_keeps_its_command_whole(estate, portctl, web):
    CAUSES["PORT_DISABLED"](estate, *web)
    lines = portctl("explain", "web", format="table").out.splitlines()
    assert lines[:4] == [
        f"Server web ({web[0]})",
        "",
        f"PORT_DISABLED: Port {web[1]} is administratively down.",
        f"  What to do: Run `openstack port set --enable {web[1]}`.",
    ]
