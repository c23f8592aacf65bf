"""The upgrade from the release in which port-conductor ran the graphs for Nova."""

import json
import os
import signal
import subprocess
import sys
from unittest import mock

import pytest
import tools
from harness import DELETE, addresses, cloud, eventually, host_of

RELEASE = "a1162e6"
ONLY_ITS_REQUIREMENTS = ["webencodings"]


@pytest.fixture
def earlier(tmp_path):
    """The variables under which our commands run that release."""
    tools.need_service()
    command = ["git", "-C", cloud.HERE.parents[1], "archive", RELEASE, "flows", "orchestrator"]
    try:
        source = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"needs git, and a clone that has commit {RELEASE}")
    sandbox = "orchestrator/sandbox"  # The cloud's hypervisor is there, so it must be today's.
    subprocess.run(["tar", "-x", "-C", tmp_path, f"--exclude={sandbox}"], input=source, check=True)
    (tmp_path / sandbox).symlink_to(cloud.HERE.parents[1] / sandbox)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path]
    if subprocess.run([*install, *ONLY_ITS_REQUIREMENTS]).returncode:
        pytest.skip(f"pip cannot install {', '.join(ONLY_ITS_REQUIREMENTS)}")
    return {"PYTHONPATH": str(tmp_path)}


def begin_with_an_empty_ledger():
    cloud.kill("ports")
    tools.sql("mysql", "create or replace database extra")
    cloud.use(cloud.PROFILE)


def history(server):
    rows = json.loads(tools.portctl("history", "--server", server["id"], "-f", "json"))
    return [(row["time"], row["operation"], row["step"], row["port"]) for row in rows]


def wiring(lab, server):
    return {port["id"]: (port["mac_address"], addresses(port)) for port in lab.ports(server)}


def test_servers_of_the_earlier_release_are_moved_and_deleted_correctly(lab, earlier):
    overlay, routed = lab.shared("overlay0"), lab.shared("routed")
    ports = [lab.port(lab.shared("overlay1")) for _ in range(3)]
    ports.append(lab.port(lab.shared("fabric"), qos_policy_id=lab.min_bandwidth()))
    lab.undo.callback(begin_with_an_empty_ledger)
    lab.undo.callback(tools.choose)
    lab.prefer("a1", "b1", "a2")
    with mock.patch.dict(os.environ, earlier):
        begin_with_an_empty_ledger()
        eventually(lambda: "bind" in tools.portctl("upgrade", "check"), 90)
        nics = [routed, ports[0]], [routed], [overlay, ports[1]], [overlay, ports[2]], [ports[3]]
        servers = [lab.active(each) for each in [lab.request(*some) for some in nics]]
        assert len(tools.sql("extra", "select id from servers where state = 'committed'")) == 5
        told = [history(server) for server in servers]
        assert all("commit" in {row[1] for row in rows} for rows in told)

        log = tools.Log("ports")
        tools.CONFIG.write_text(f"{tools.CONFIG.read_text()}[upgrade]\nstage = compute\n")
        tools.signal_service("ports", signal.SIGHUP)
        eventually(lambda: "reloaded" in log.text())
        capped = lab.boot(overlay)
        eventually(lambda: tools.portctl("operation", "list", "--running", "-f", "value") == "")
        cloud.stop("ports", "conductor")
    before = [wiring(lab, server) for server in servers]

    tools.cap_stage("compute")
    cloud.use(cloud.PROFILE)  # It writes the service's file anew, and runs `db sync`.
    assert tools.status()["stage"] == "compute"
    tools.cap_stage("auto")
    eventually(lambda: tools.portctl("upgrade", "check"), 60)  # The computes may still be starting.
    for server, rows, wired in zip(servers, told, before, strict=True):
        now = history(server)  # The migration adds what the ledger's record said.
        assert now[: len(rows)] == rows
        assert {row[3] for row in now if row[1:3] == ("upgrade", "record")} == wired.keys()

    live, cold, shelved, refused, guaranteed = servers
    assert host_of(lab.move(live, "live")) == host_of(lab.move(cold, "cold")) == "a2"
    lab.move(shelved, "unshelve")
    lab.assert_bandwidth_held(lab.move(guaranteed, "live"))
    lab.move(capped, "live")
    assert [wiring(lab, server) for server in servers] == before
    assert "prepare_move" in tools.operations(live)
    lab.check()

    lab.inject({"match": DELETE, "action": "refuse", "times": 3})  # So the sweep must do it.
    lab.user("DELETE", "nova", f"/servers/{refused['id']}")
    eventually(lambda: all(lab.fired()) and not lab.ports(refused))
    lab.heal()
    lab.delete_servers()
    lab.assert_nothing_made()
    assert [port["device_id"] for port in lab.find("ports", id=[*lab.user_ports])] == [""] * 4
    assert history(live)[: len(told[0])] == told[0]
