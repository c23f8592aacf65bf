"""Plant one cause of a ticket at a time, and ask `explain`, which has no ledger here."""

import json
import os
import re
import subprocess

import pytest
from harness import RACKS, cloud, eventually
from tools import kill_ports, need_service, on_product, portctl, switch

pytestmark = pytest.mark.skipif(not on_product(), reason="needs the drop-ins")


@pytest.fixture
def shell(tmp_path):
    """Runs a command as an operator who has only an administrator's account."""
    variables = {
        "OS_CLIENT_CONFIG_FILE": str(cloud.ROOT / "clouds.yaml"),
        "OS_CLOUD": "admin",
        "HOME": str(tmp_path),
        "PATH": f"{cloud.BIN}{os.pathsep}{os.environ['PATH']}",
    }

    def run(command):
        done = subprocess.run(["sh", "-c", command], capture_output=True, text=True, env=variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def explain(shell):
    def run(server, *expected):
        """The verdicts must be exactly these. Returns every row."""
        rows = json.loads(shell(f"portctl explain {server['id']} -f json"))
        assert tuple(row["result"] for row in rows if row["operation"] == "now") == expected, rows
        print(rows[0]["result"], rows[0]["detail"], rows[0]["fix"])
        return rows

    return run


def command(rows):
    return re.search("`(.*?)`", rows[0]["fix"])[1]


def running(lab):
    switch(lab, "vif_plugged", "plug")
    lab.prefer("a1")
    server = lab.boot(lab.shared("overlay0"))
    await_port(lab, server)
    return server, lab.ports(server)[0]


def await_port(lab, server):
    eventually(lambda: lab.ports(server)[0]["status"] == "ACTIVE")


def edit(lab, port, **fields):
    lab.admin("PUT", "neutron", f"/ports/{port['id']}", {"port": fields})


def test_causes_in_the_port(lab, explain, shell):
    server, port = running(lab)
    explain(server, "ok")

    edit(lab, port, security_groups=[])
    fix = command(explain(server, "NO_SECURITY_GROUP"))
    shell(fix.replace("GROUP", port["security_groups"][0]))

    edit(lab, port, fixed_ips=[])
    explain(server, "NO_ADDRESS")
    edit(lab, port, fixed_ips=port["fixed_ips"])

    edit(lab, port, admin_state_up=False)
    shell(command(explain(server, "PORT_DISABLED")))

    edit(lab, port, **{"binding:host_id": ""})
    shell(command(explain(server, "WRONG_HOST")) + " --settle 0")
    assert lab.ports(server)[0]["binding:host_id"] == "a1"

    lab.remove("neutron", f"/ports/{port['id']}")
    eventually(lambda: not lab.show(server)["addresses"])
    shell(command(explain(server, "NO_PORT")).replace("NETWORK", port["network_id"]))
    await_port(lab, server)
    print(table := shell(f"portctl explain {lab.name}"))
    assert "\nok: " in table and max(map(len, table.splitlines())) <= 120


def test_causes_on_the_host(lab, explain, shell):
    server, _port = running(lab)
    lab.fail("attach", "a1")
    lab.tracebacks.expect("InterfaceAttachFailed")
    attach = {"interfaceAttachment": {"net_id": lab.shared("overlay1")["id"]}}
    lab.user("POST", "nova", f"/servers/{server['id']}/os-interface", attach, raise_exc=False)
    assert "attach_interface, failed on a1" in explain(server, "ACTION_FAILED")[0]["detail"]

    lab.act(server, "os-stop")
    lab.reach(server, "SHUTOFF")
    shell(command(explain(server, "NOT_RUNNING")))
    lab.active(server)

    lab.silence_agents("a1")
    explain(server, "AGENT_DOWN")


def test_an_unshelve_that_no_host_can_serve(lab, explain):
    network = lab.routed(a=2)
    server = lab.boot(network)
    lab.act(server, "shelve")
    lab.reach(server, "SHELVED_OFFLOADED")
    for each in lab.admin("GET", "nova", "/os-services?binary=nova-compute")["services"]:
        if RACKS[each["host"]] == "rack-a":
            path = f"/os-services/{each['id']}"
            lab.faults.callback(lab.admin, "PUT", "nova", path, {"status": "enabled"})
            lab.admin("PUT", "nova", path, {"status": "disabled"})
    lab.act(server, "unshelve")
    lab.reach(server, "SHELVED_OFFLOADED")
    rows = explain(server, "ACTION_FAILED", "NOT_RUNNING")
    assert "unshelve, failed" in rows[0]["detail"] and "host" in rows[0]["detail"]


def history(rows):
    return [(row["step"], row["host"], row["result"], row["detail"]) for row in rows[::-1]
            if row["operation"] == "boot"]  # fmt: skip


@pytest.mark.parametrize("forced", [False, True], ids=["rescheduled", "on a forced host"])
def test_failed_builds_keep_their_reasons_after_the_delete(lab, explain, shell, forced):
    lab.fail("spawn", *RACKS)
    if forced:
        lab.user = lab.admin
    zone = {"availability_zone": ":a1"} if forced else {}
    server = lab.reach(lab.request(lab.shared("overlay0"), **zone), "ERROR")
    before = explain(server, "BUILD_FAILED")
    builds = [row for row in before if row["step"] == "build"]
    assert [row["host"] for row in builds] == lab.attempts(server)
    assert len(builds) == (1 if forced else 3)
    assert all("njected" in row["detail"] for row in (before[0], *builds))
    print(shell(f"portctl explain {lab.name}"))
    lab.delete_servers()
    after = explain(server, "BUILD_FAILED", "DELETED")
    assert (after[0]["detail"], history(after)) == (before[0]["detail"], history(before))


def test_the_verdict_does_not_wait_for_a_service_that_is_down(lab):
    need_service()
    server, _port = running(lab)
    kill_ports(lab)
    assert portctl("explain", server["id"], "-f", "value", "-c", "result").startswith("ok\n")


def test_a_full_network(lab, explain):
    network = lab.routed(a=1)
    lab.boot(network)
    server = lab.reach(lab.request(network), "ERROR")
    before = explain(server, "BOOT_FAILED")[0]["detail"]
    assert "no free IP address" in before
    lab.delete_servers()
    assert explain(server, "BOOT_FAILED", "DELETED")[0]["detail"] == before


def test_a_boot_that_succeeds_on_its_second_host_is_not_marked_as_failed(lab, explain):
    switch(lab, "vif_plugged", "plug")
    lab.prefer("a1", "a2")
    lab.fail("spawn", "a1")
    server = lab.boot(lab.shared("overlay0"))
    await_port(lab, server)
    _end, second, first = history(explain(server, "ok"))
    assert (first[1:3], second[1:3]) == (("a1", "RESCHEDULED"), ("a2", "ok"))
    assert "njected" in first[3]
    [create] = lab.user("GET", "nova", f"/servers/{server['id']}/os-instance-actions")[
        "instanceActions"
    ]
    assert create["message"] is None


def test_a_subport_that_is_not_routed_to_its_parents_host(lab, explain):
    switch(lab, "vif_plugged", "plug")
    lab.prefer("a1")
    routed, parent = lab.routed(a=2, b=2), lab.port(lab.network("fabric"))
    subport = lab.port(routed, fixed_ips=[{"ip_address": "198.19.11.10"}])
    sub = {"port_id": subport["id"], "segmentation_type": "vlan", "segmentation_id": 7}
    trunk = lab.make("trunk", lab.user, port_id=parent["id"])
    server = lab.boot(parent)
    path = f"/trunks/{trunk['id']}"
    lab.user("PUT", "neutron", f"{path}/add_subports", {"sub_ports": [sub]})
    assert explain(server, "WRONG_SEGMENT")[0]["port"] == subport["id"]
    found = portctl("audit", "--settle", "0", "-f", "value", "-c", "kind", "-c", "port", status=1)
    assert f"WRONG_SEGMENT {subport['id']}" in found
    lab.user("PUT", "neutron", f"{path}/remove_subports", {"sub_ports": [sub]})
    explain(server, "ok")
