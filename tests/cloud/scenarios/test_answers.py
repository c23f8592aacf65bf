"""explain, names and drain-plan's commands, on real Nova."""

import json
import os
import subprocess

import pytest
from harness import RACKS, cloud, eventually, fault_of, host_of
from tools import has_service, portctl

pytestmark = pytest.mark.skipif(not has_service(), reason="needs port-conductor")


def rows(*words, status=0):
    return json.loads(portctl(*words, "-f", "json", status=status))


def test_explain_ends_with_the_schedulers_reason(lab):
    flavor = lab.admin.create(
        "nova", "/flavors", "flavor", name=lab.name, ram=2**24, vcpus=1, disk=1
    )
    lab.undo.callback(lab.remove, "nova", f"/flavors/{flavor['id']}")
    server = lab.reach(lab.request(lab.shared("overlay0"), flavorRef=flavor["id"]), "ERROR")
    *_, schedule, end = rows("explain", lab.name)
    assert (schedule["step"], schedule["result"], end["result"]) == ("schedule", "ERROR", "ERROR")
    assert end["detail"].startswith(fault_of(server).strip())
    lab.delete_servers()
    assert rows("explain", lab.name)[-1]["detail"] == end["detail"]


def test_explain_names_each_host_that_failed_to_spawn(lab):
    lab.fail("spawn", *RACKS)
    server = lab.reach(lab.request(lab.shared("overlay0")), "ERROR")
    told = rows("explain", server["id"])
    builds = [row for row in told if row["step"] == "build"]
    assert [row["host"] for row in builds] == lab.attempts(server)
    assert [row["result"] for row in builds] == ["RESCHEDULED", "RESCHEDULED", "ERROR"]
    assert builds[-1]["detail"] and builds[-1]["detail"] in fault_of(server)
    assert (told[-1]["step"], told[-1]["result"]) == ("end", "ERROR")


def test_names_find_a_server_and_its_port(lab):
    port = lab.port(lab.routed(a=2), name=f"{lab.name}-port")
    assert rows("explain", port["name"])[-1]["result"] == "DEFERRED"
    server = lab.boot(port)
    assert rows("explain", lab.name)[1:] == rows("explain", server["id"])[1:]  # After the verdict.
    assert [row["result"] for row in rows("explain", port["name"])[-2:]] == ["ok", "ok"]
    lab.boot(lab.shared("overlay0"))
    portctl("explain", lab.name, status=2)


def test_the_printed_commands_move_the_servers(lab):
    lab.prefer("a1")
    running, stopped = (lab.boot(lab.shared("routed")) for _ in "12")
    lab.act(stopped, "os-stop")
    lab.reach(stopped, "SHUTOFF")
    plan = {row["server"]: row for row in rows("drain-plan", "a1")}
    variables = {
        "OS_CLIENT_CONFIG_FILE": str(cloud.ROOT / "clouds.yaml"),
        "OS_CLOUD": "admin",
        "PATH": f"{cloud.BIN}{os.pathsep}{os.environ['PATH']}",
    }
    for server, method, status in (running, "live", "ACTIVE"), (stopped, "cold", "SHUTOFF"):
        row = plan[server["id"]]
        assert (row["method"], row["target"]) == (method, "a2")
        subprocess.run(["sh", "-c", row["command"]], check=True, timeout=180, env=variables)
        eventually(lambda server=server: host_of(lab.show(server)) == "a2")
        lab.reach(server, status)
