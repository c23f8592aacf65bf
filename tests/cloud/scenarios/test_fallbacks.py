"""Conductors that must leave boots to stock Nova, and say why."""

import subprocess
import sys

import pytest
import tools
from harness import cloud


@pytest.fixture
def conductor(lab, tmp_path):
    """Restart port-nova-conductor with more settings or environment; return its log."""

    def restart(settings="", *environment):
        (tmp_path / "more.conf").write_text(settings)
        profile = cloud.profile()
        command = profile["services"]["conductor"]
        command[:] = ["env", *environment, *command, f"--config-file={tmp_path}/more.conf"]
        log = tools.Log("conductor")
        lab.undo.callback(replace, cloud.profile())
        replace(profile)
        return log

    def replace(profile):
        cloud.install(profile, [])
        cloud.restart("conductor")

    return restart


def boots_as_stock(lab):
    server = lab.boot(lab.shared("routed"))
    return tools.made_by_nova(lab) and tools.stage_of(server) is None


def holdbacks():
    return tools.portctl("upgrade", "check", "-f", "json", status=1, config=tools.NOVA_CONF)


def test_without_credentials_it_warns_once_and_falls_back(lab, conductor):
    log = conductor("[neutron]\nauth_type =\n[port_orchestrator]\nbind_timeuot = 5\n")
    assert boots_as_stock(lab) and boots_as_stock(lab)
    assert "Did you mean bind_timeout?" in log.text()
    lines = [line for line in log.text().splitlines() if "no [neutron] credentials" in line]
    assert sum(" WARNING " in line for line in lines) == 1
    assert "[neutron] auth_type" in holdbacks()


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
    log = conductor("[upgrade_levels]\ncompute = 6.0\n")
    assert boots_as_stock(lab)
    assert "because [upgrade_levels] compute" in log.text()
    assert "[upgrade_levels] compute" in holdbacks()


def test_one_who_only_observed_does_not_serve_until_nova_conf_says_so(lab, conductor, tmp_path):
    """The service's file on the conductor's host has the rollout, as earlier releases had it."""
    (old := tmp_path / "port-orchestrator.conf").write_text("[rollout]\nobserve = true\n")
    log = conductor("", f"HOME={tmp_path}")
    assert boots_as_stock(lab)
    assert str(old) in log.text() and str(old) in holdbacks()
    lab.faults.callback(tools.choose)
    tools.choose(stage="auto")
    assert tools.stage_of(lab.boot(lab.shared("routed"))) == "bind"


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
