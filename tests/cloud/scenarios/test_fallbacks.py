"""Conductors that must leave boots to stock Nova, and say why."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import tools
from harness import cloud, eventually


@pytest.fixture
def conductor(lab, tmp_path):
    """Restart port-nova-conductor with more settings or environment; return its log."""

    def restart(settings="", *environment):
        (tmp_path / "more.conf").write_text(settings)
        profile = json.loads(Path(cloud.PROFILE).read_text())
        command = profile["services"]["conductor"]
        command[:] = ["env", *environment, *command, f"--config-file={tmp_path}/more.conf"]
        log = tools.Log("conductor")
        lab.undo.callback(replace, json.loads(Path(cloud.PROFILE).read_text()))
        replace(profile)
        return log

    def replace(profile):
        cloud.install(profile, [])
        cloud.restart("conductor")

    return restart


def boots_as_stock(lab):
    server = lab.boot(lab.shared("routed"))
    return tools.made_by_nova(lab) and tools.record(server) is None


def holdbacks():
    return tools.portctl("upgrade", "check", "-f", "json", status=1)


def forget_reports(lab):
    lab.undo.callback(tools.sql, "extra", "delete from reports where version < 2")


def test_without_credentials_it_warns_once_and_falls_back(lab, conductor):
    forget_reports(lab)
    log = conductor("[neutron]\nauth_type =\n[port_orchestrator]\nbind_timeuot = 5\n")
    assert boots_as_stock(lab) and boots_as_stock(lab)
    assert "Did you mean bind_timeout?" in log.text()
    assert log.text().count("nova.conf has no [neutron] credentials") == 1
    eventually(lambda: "[neutron] auth_type of nova-conductor" in holdbacks())


def test_without_credentials_a_strict_conductor_does_not_start(lab, tmp_path):
    strict = tmp_path / "strict.conf"
    strict.write_text("[neutron]\nauth_type =\n[port_orchestrator]\nrequire_credentials = true\n")
    done = subprocess.run(
        [cloud.BIN / "port-nova-conductor"]
        + [f"--config-file={path}" for path in (cloud.conf("nova"), strict)],
        env=cloud.environment(),
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode == 1
    assert "no [neutron] credentials" in done.stderr and "Traceback" not in done.stderr


def test_a_pin_for_older_computes_holds_the_stage_back(lab, conductor):
    forget_reports(lab)
    log = conductor("[upgrade_levels]\ncompute = 6.0\n")
    assert boots_as_stock(lab)
    assert "because of [upgrade_levels] compute" in log.text()
    eventually(lambda: "[upgrade_levels] compute of nova-conductor" in holdbacks())


def test_an_untested_release_of_nova_runs_as_stock(lab, conductor, tmp_path):
    metadata = tmp_path / "nova-99.0.0.dist-info/METADATA"
    metadata.parent.mkdir()
    metadata.write_text("Metadata-Version: 2.1\nName: nova\nVersion: 99.0.0\n")
    real = next(cloud.BIN.parent.glob("lib/*/site-packages/nova-*.dist-info"))
    (metadata.parent / "entry_points.txt").write_text((real / "entry_points.txt").read_text())
    log = conductor("", f"PYTHONPATH={tmp_path}")
    assert boots_as_stock(lab)
    assert "this is Nova 99.0.0" in log.text()


def test_a_device_profile_is_left_to_nova(lab):
    """nova-api lets no such request through without Cyborg, so this asks the drop-in alone."""
    check = """
from nova.cmd import conductor
from nova import objects
objects.register_all()
from orchestrator.nova.translate import has_device_profile

def asks(extra_specs, **nic):
    spec = objects.RequestSpec(flavor=objects.Flavor(extra_specs=extra_specs))
    nics = objects.NetworkRequestList(objects=[objects.NetworkRequest(network_id="n", **nic)])
    return has_device_profile(spec, nics)

print(asks({}), asks({"accel:device_profile": "fpga"}), asks({}, device_profile="nic"))
"""
    said = subprocess.check_output(
        [sys.executable, "-c", check], env=cloud.environment(), text=True
    )
    assert said.split() == ["False", "True", "True"]
