"""On the cloud that `portctl sandbox up` gives, `openstack` and every portctl command work."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from orchestrator.cli.commands import COMMANDS
from orchestrator.sandbox.polling import poll
from tests.cli.harness import BIN, PATIENCE, InProcess, finish, start

pytestmark = pytest.mark.sandbox


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    where = ["--directory", tmp_path_factory.mktemp("up") / "my böx"]
    try:
        yield finish(start("sandbox", "up", *where, "-f", "json")).json
    finally:
        finish(start("sandbox", "down", *where))


@pytest.fixture
def shell(up, tmp_path):
    def run(command):
        variables = {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(tmp_path),
            "OS_CLIENT_CONFIG_FILE": up["clouds_yaml"],
            "OS_CLOUD": "admin",
        }
        return subprocess.check_output(
            command, shell=True, env=os.environ | variables, text=True, timeout=PATIENCE
        )

    return run


@pytest.fixture
def portctl(up, capsys, tmp_path):
    def run(command):
        words = ["--config-file", up["config_file"], *shlex.split(command)]
        return InProcess(capsys, tmp_path).bare(*words)

    return run


def test_nova_boots_reschedules_and_moves_a_server_with_one_port(up, shell, portctl):
    def server():
        return json.loads(shell(f"openstack server show {made} -f json"))

    # The first build is held until we know its host, and then it fails.
    faults = Path(up["clouds_yaml"]).with_name("faults")
    for host in up["hosts"]:
        (faults / f"{host}.slow").touch()
    made = shell(up["boot_example"].replace("--wait", "-f value -c id")).strip()
    first = poll(lambda: server()["OS-EXT-SRV-ATTR:host"], PATIENCE)
    [port] = json.loads(shell(f"openstack port list --device-id {made} -f json"))
    (faults / f"{first}.spawn").touch()
    for host in up["hosts"]:
        (faults / f"{host}.slow").unlink()

    def runs_on():
        now = poll(lambda: (now := server())["status"] in ("ACTIVE", "ERROR") and now, PATIENCE)
        assert now["status"] == "ACTIVE"
        [found] = json.loads(shell(f"openstack port list --device-id {made} -f json"))
        bound = shell(f"openstack port show {found['ID']} -f value -c binding_host_id").strip()
        assert (found["ID"], found["MAC Address"]) == (port["ID"], port["MAC Address"])
        assert bound == now["OS-EXT-SRV-ATTR:host"]
        return bound

    second = runs_on()
    (faults / f"{first}.spawn").unlink()
    shell(f"openstack server migrate --live-migration {made}")
    assert poll(lambda: server()["OS-EXT-SRV-ATTR:host"] != second, PATIENCE)
    third = runs_on()
    assert first != second and up["hosts"][third] == up["hosts"][second]
    shell(f"openstack server delete {made}")
    assert poll(lambda: port["ID"] not in shell("openstack port list -f value -c ID"), PATIENCE)


def test_every_portctl_command_works(up, shell, portctl):
    openrc = "export OS_REGION_NAME=elsewhere OS_PASSWORD=another; "
    mail = shell(openrc + up["boot_example"].removesuffix("db") + "mail -f value -c id").strip()
    web = portctl("allocate" + up["example"].partition(" allocate")[2] + " -f json").json
    host = shell(f"openstack server show {mail} -f value -c OS-EXT-SRV-ATTR:host").strip()
    ran = {"allocate"}

    def works(command, code=0):
        result = portctl(command)
        assert result.code == code, (command, result)
        ran.update(name for name in COMMANDS if f"{command} ".startswith(f"{name} "))
        return result

    assert works("reschedule web -f json").json["host"] != web["host"]
    works("move web --live")
    attached = works(f"attach web --nic net-id={up['networks']['overlay']} -f json").json
    works(f"detach web {attached['ports'][-1]['id']}")
    [operation, *_] = works("operation list -f json").json
    works(f"operation show {operation['id']}")
    assert "had already ended" in works(f"operation cancel {operation['id']}", 1).err
    for command in ("explain mail", "history --server mail"):
        assert host in works(command).out
    assert poll(lambda: "\nok: " in works("explain mail").out, PATIENCE)
    assert (
        "mail"
        in works("subnet holders 198.19.0.0/24").out + works("subnet holders 198.19.1.0/24").out
    )
    for command in ("show web", "list"):
        assert attached["host"] in works(command).out
    assert "mail" in works(f"drain-plan {host}").out
    assert "mail" in works(f"drain {host}").out
    assert "tight" in works("capacity").out
    for command in (
        "check-segment routed rack-a --probe",
        "audit",
        "repair --all --apply",
        "publish-audit",
        "reconcile",
        "cleanup pause",
        "cleanup status",
        "cleanup resume",
        "recover",
        "status",
        "report",
        "upgrade check",
        "release web",
        "db sync",
        "db purge --before 2020-01-01",
    ):
        works(command)
    assert COMMANDS.keys() - ran == {"sandbox up", "sandbox down", "demo"}


def test_reconcile_works_with_no_bus_although_eventlet_is_installed(up, shell, portctl, tmp_path):
    options = up["example"].partition(" allocate web")[2]
    assert portctl("allocate unknown" + options).code == 0
    ledger = f"OS_DATABASE__CONNECTION=sqlite:///{tmp_path}/ledger"
    shell(f"{ledger} portctl db sync")
    assert "unknown" in shell(f"{ledger} portctl --os-cloud sandbox reconcile --apply")
