"""What the gate knows of a real cloud's processes, and the alerts on that cloud."""

import json
import re
import sys
import time
from pathlib import Path

import pytest
import tools
from harness import CREATE, DELETE, RACKS, cloud, eventually

sys.path.append(str(Path(__file__).resolve().parents[2] / "fleet"))

import prometheus  # noqa: E402


def up(found):
    return [each for each in found["members"] if each["state"] == "up"]


def boots_at(lab, stage):
    """Whether one more server gets this stage. Asking portctl would make the conductor look."""
    return tools.stage_of(lab.boot(lab.shared("routed"))) == stage


def test_status_lists_the_whole_cloud_and_finds_all_well(lab):
    tools.need_service()

    def all_well():
        found = json.loads(tools.portctl("status", "-f", "json", status=None))
        assert found["result"] == "ok", found["checks"]
        roles = [each["role"] for each in up(found)]
        assert roles == ["worker", "conductor"] + ["compute"] * len(RACKS)
        assert {(each["cell"], each["stage"]) for each in up(found)[1:]} == {("cell1", "bind")}

    eventually(all_well, 90, every=5)
    tools.portctl("upgrade", "check")


def test_status_and_upgrade_check_need_only_nova_conf(lab):
    if tools.has_service():
        tools.kill_ports(lab)
        tools.hide_ledger(lab)
    found = tools.status()
    assert found["result"] == "ok", found["checks"]
    assert (found["stage"], found["resource_request_stage"]) == ("bind", "bind")
    assert [each["role"] for each in up(found)] == ["conductor"] + ["compute"] * len(RACKS)
    assert "stock" not in {each["version"] for each in up(found)}
    assert "The stage is bind" in tools.portctl("upgrade", "check", config=tools.NOVA_CONF)


def test_a_conductor_that_is_rolled_back_holds_the_stage_back_until_it_is_replaced(lab):
    tools.second_conductor(lab)
    time.sleep(tools.ROUND + 2)
    assert boots_at(lab, "bind")

    cloud.stop("second")
    log = tools.Log("conductor")
    tools.second_conductor(lab, "nova-conductor")
    time.sleep(2 * tools.ROUND)
    lab.prefer("a1", "b1")
    lab.fail("spawn", "a1")
    for _ in range(12):  # Either conductor may get the boot, or its reschedule.
        assert boots_at(lab, None) and tools.made_by_nova(lab)
        if "there is a stock nova-conductor on second" in log.text():
            break
    else:
        pytest.fail("Our conductor has not named the stock one.")
    assert "second (cell cell1)" in tools.portctl("status", status=1, config=tools.NOVA_CONF)

    cloud.stop("second")
    tools.second_conductor(lab)
    time.sleep(2 * tools.ROUND)
    assert boots_at(lab, "bind")

    cloud.stop("second")
    until = time.monotonic() + 60  # Its row shows it as up for half of this time.
    while time.monotonic() < until:
        assert boots_at(lab, "bind")
        time.sleep(5)


def test_a_compute_that_is_rolled_back_holds_back_only_the_ports_with_a_guarantee(lab):
    def stage_with_a_guarantee():
        port = lab.port(lab.shared("fabric"), qos_policy_id=lab.min_bandwidth())
        lab.assert_bandwidth_held(server := lab.boot(port))
        return tools.stage_of(server)

    def run_on_a2(*stock_hosts):
        if list(stock_hosts) != cloud.profile()["stock_hosts"]:
            cloud.install(cloud.profile(), stock_hosts)
            cloud.restart("a2")

    lab.prefer("a2")
    assert stage_with_a_guarantee() == "bind"
    lab.undo.callback(run_on_a2)
    run_on_a2("a2")
    assert stage_with_a_guarantee() is None and boots_at(lab, "bind")
    said = tools.portctl("upgrade", "check", "-f", "json", status=1, config=tools.NOVA_CONF)
    assert [each["name"] for each in json.loads(said)["holdbacks"]] == ["a2"]
    run_on_a2()
    assert stage_with_a_guarantee() == "bind"


def test_the_first_boot_after_stock_is_replaced_is_ours(lab):
    profile = tools.profile_file()
    try:
        cloud.use("stock")
    finally:
        cloud.use(profile)
    lab.boot(lab.shared("routed"))
    assert not tools.made_by_nova(lab)


@prometheus.needs("prometheus")
def test_the_alerts_fire(lab, tmp_path):
    tools.need_service()
    profile = json.loads(Path(cloud.PROFILE).read_text())
    profile["files"][tools.CONFIG.name] += ["[monitoring]", "port = 0"]
    (path := tmp_path / "profile.json").write_text(json.dumps(profile))
    lab.undo.callback(cloud.use, cloud.PROFILE)
    log = tools.Log("ports")
    cloud.use(str(path))
    eventually(lambda: "is serving" in log.text(), 90)
    port = re.search(r"127\.0\.0\.1 port (\d+)", log.text())[1]
    with prometheus.scraping(port, tmp_path) as server:

        def fires(name, **labels):
            server.until(lambda: any(labels.items() <= a.items() for a in server.alerts(name)))

        network = lab.routed(a=1, b=5)
        lab.prefer("a1")
        lab.boot(network)
        fires("SegmentFilling", network_name=network["name"], physical_network="rack-a")

        nic = f"--nic=net-id={lab.shared('overlay0')['id']}"
        tools.portctl("allocate", lab.name, "--project", lab.project, nic)
        lab.inject({"match": DELETE, "action": "refuse", "times": -1})
        tools.portctl("release", lab.name, status=None)
        fires("DebtStays")
        lab.heal()
        tools.portctl("recover")

        lab.faults.callback(tools.portctl, "cleanup", "resume")
        tools.portctl("cleanup", "pause")
        fires("CleanupPaused")

        ours = f"{CREATE}.*{tools.RESERVED}"
        lab.inject({"match": ours, "action": "refuse", "times": -1})
        lab.boot(lab.shared("overlay0"))
        fires("FallbacksRising", reason="unavailable")
