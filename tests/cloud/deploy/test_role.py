"""The Ansible role, run by ansible-core. Only systemd is simulated."""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import cloud, eventually
from tools import sql, stage_of, switch

HERE = Path(__file__).resolve().parent
PLAYBOOKS = HERE.parents[2] / "etc/deploy/ansible"


def is_upgraded(host):
    return (
        "port_orchestrator"
        in sql("nova_cell1", "select stats from compute_nodes where host = %s", host)[0][0]
    )


def test_the_role_installs_rolls_out_and_rolls_back(lab, novas_environment, wheel, tmp_path):
    (systemctl := tmp_path / "systemctl").write_text(
        f'#!/bin/sh\nexec {sys.executable} {HERE}/units.py "$@"\n'
    )
    systemctl.chmod(0o755)
    variables = {
        "ansible_connection": "local",
        "port_orchestrator_package": str(wheel),
        "port_orchestrator_virtualenv": str(novas_environment),
        "port_orchestrator_arguments": ["--config-file", cloud.conf("nova")],
        "port_orchestrator_options": {"projects": [lab.project, "0" * 32]},
        "port_orchestrator_unit": "{{ inventory_hostname }}",
        "port_orchestrator_unit_directory": str(tmp_path),
        "port_orchestrator_options_file": f"{tmp_path}/options of {{{{ inventory_hostname }}}}",
        "port_orchestrator_openstack": str(cloud.BIN / "openstack"),
        "port_orchestrator_reload_seconds": 1,
        "ansible_python_interpreter": str(novas_environment / "bin/python"),
    }
    groups = {
        "nova_conductor": {"hosts": {"conductor": {}}},
        "nova_compute": {"hosts": {"a1": {"port_orchestrator_arguments": []}}},
    }
    (inventory := tmp_path / "hosts.yml").write_text(
        json.dumps(groups | {"all": {"vars": variables}})
    )
    environment = os.environ | {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "UNITS": str(tmp_path),
        "ANSIBLE_GATHERING": "explicit",
        "OS_CLIENT_CONFIG_FILE": str(cloud.ROOT / "clouds.yaml"),
        "OS_CLOUD": "admin",
    }

    def start(playbook):
        with open(tmp_path / "log", "w") as log:
            command = ["ansible-playbook", "-i", inventory, PLAYBOOKS / playbook]
            return subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def output():
        return (tmp_path / "log").read_text()

    def finish(running):
        assert running.wait(300) == 0, output()
        return output()

    cloud.use("stock")
    lab.prefer("a1")
    network = lab.shared("routed")
    finish(start("roll-out.yml"))
    assert stage_of(lab.boot(network)) == "bind" and is_upgraded("a1")
    assert finish(start("roll-out.yml")).count("changed=0") == 2

    held = switch(lab, "a1.slow")
    building = lab.request(network)
    rolling_back = start("roll-back.yml")
    eventually(lambda: "RETRYING" in output(), 90)
    assert is_upgraded("a1")
    held.unlink()
    finish(rolling_back)
    assert lab.attempts(lab.active(building)) == ["a1"]
    assert stage_of(lab.boot(network)) is None and not is_upgraded("a1")
