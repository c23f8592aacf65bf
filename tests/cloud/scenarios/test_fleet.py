"""What the service knows of a real cloud's processes, and the alerts on that cloud."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import tools
from harness import DELETE, RACKS, cloud, eventually

sys.path.append(str(Path(__file__).resolve().parents[2] / "fleet"))

import prometheus  # noqa: E402


def status():
    command = [cloud.BIN / "portctl", "--config-file", tools.CONFIG, "status", "-f", "json"]
    return json.loads(subprocess.run(command, capture_output=True, text=True).stdout)


def stage():
    """From the ledger, because portctl would load the cloud."""
    query = "select name from reports where version < 2 and expires_at > %s"
    return "compute" if tools.sql("extra", query, time.time()) else "bind"


def another_conductor(lab, tmp_path, program):
    (config := tmp_path / "second.conf").write_text("[DEFAULT]\nhost = second\n")
    files = [f"--config-file={path}" for path in (cloud.conf("nova"), config)]
    tools.spawn(lab, "second", cloud.BIN / program, *files)


def test_status_lists_the_whole_cloud_and_finds_all_well(lab):
    def all_well():
        found = status()
        assert found["result"] == "ok", found["checks"]
        running = [each for each in found["members"] if each["state"] == "up"]
        assert [each["role"] for each in running] == ["worker", "conductor"] + ["compute"] * len(
            RACKS
        )
        assert {(each["cell"], each["stage"]) for each in running} == {("cell1", "bind")}

    eventually(all_well, 90, every=5)
    tools.portctl("upgrade", "check")


def test_a_stock_conductor_holds_the_stage_back_until_it_is_replaced(lab, tmp_path):
    another_conductor(lab, tmp_path, "nova-conductor")
    eventually(lambda: stage() == "compute", 120, every=1)
    assert "second (cell cell1)" in tools.portctl("status", status=1)
    lab.prefer("a1", "b1")
    lab.fail("spawn", "a1")
    for _ in range(2):  # Either conductor may get the boot, or its reschedule.
        lab.boot(lab.shared("routed"))
        assert tools.made_by_nova(lab)

    lab.tracebacks.expect("MessagingTimeout")  # A killed conductor takes a compute's call with it.
    cloud.kill("second")
    another_conductor(lab, tmp_path, "port-nova-conductor")
    eventually(lambda: stage() == "bind", 90, every=1)
    lab.boot(lab.shared("routed"))
    assert not tools.made_by_nova(lab)

    cloud.kill("second")
    for _ in range(90):  # Its row outlives its report.
        assert stage() == "bind"
        time.sleep(1)


def test_the_first_boot_after_stock_is_replaced_uses_the_service(lab):
    lab.undo.callback(cloud.use, cloud.PROFILE)
    cloud.use("stock")
    cloud.use(cloud.PROFILE)
    lab.boot(lab.shared("routed"))
    assert not tools.made_by_nova(lab)


@prometheus.needs("prometheus")
def test_the_alerts_fire(lab, tmp_path):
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
        running = lab.boot(network)
        fires("SegmentFilling", network_name=network["name"], physical_network="rack-a")

        lab.inject({"match": DELETE, "action": "refuse", "times": -1})
        lab.user("DELETE", "nova", f"/servers/{running['id']}")
        fires("DebtStays")
        lab.heal()
        tools.portctl("recover")

        lab.faults.callback(tools.portctl, "cleanup", "resume")
        tools.portctl("cleanup", "pause")
        fires("CleanupPaused")

        back = tools.hide_ledger(lab)
        lab.boot(lab.shared("overlay0"))
        back()
        fires("FallbacksRising", reason="unavailable")
