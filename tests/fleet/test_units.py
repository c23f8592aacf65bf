"""The systemd units and overrides in etc/, as systemd itself reads them."""

import os
import subprocess

import pytest

from tests.cli.harness import BIN
from tests.fleet.prometheus import ROOT, needs

STOCK = "[Service]\nType=notify\nUser=nova\nExecStart=/bin/true --stock\n"

pytestmark = needs("systemd-analyze")


def load(directory, unit, *files):
    """What systemd makes of the unit. It fails for an unknown setting or a missing program."""
    for name in files:
        (directory / name).parent.mkdir(exist_ok=True)
        text = (ROOT / "etc" / name).read_text()
        (directory / name).write_text(text.replace("/usr/local/bin", str(BIN)))
    ran = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", directory / unit],
        env=os.environ | {"SYSTEMD_LOG_LEVEL": "debug", "SYSTEMD_LOG_TARGET": "console"},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr[-2000:]
    return [line.strip() for line in ran.stdout.splitlines()]


def commands(lines):
    return [line.partition(": ")[2] for line in lines if line.startswith("Command Line: ")]


@pytest.mark.parametrize("name", ["nova-conductor", "nova-compute"])
def test_an_override_replaces_novas_command_and_keeps_the_rest_of_its_unit(tmp_path, name):
    (tmp_path / f"{name}.service").write_text(STOCK)
    lines = load(tmp_path, f"{name}.service", f"{name}.service.d/port-orchestrator.conf")
    assert commands(lines) == [f"{BIN}/port-{name} --config-file /etc/nova/nova.conf"]
    assert {"User: nova", "Type: notify"} <= set(lines)


@pytest.mark.parametrize(
    ("unit", "said"),
    [
        ("port-conductor.service", "/port-conductor --config-file"),
        ("port-audit.service", "port-orchestrator.conf publish-audit"),
        ("port-audit.timer", "OnCalendar: "),
    ],
)
def test_our_own_units_load(tmp_path, unit, said):
    units = "port-conductor.service", "port-audit.service", "port-audit.timer"
    assert any(said in line for line in load(tmp_path, unit, *units))
