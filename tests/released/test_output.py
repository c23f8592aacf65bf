"""A script that reads portctl's exit codes and JSON, or the metrics, keeps working."""

import io
import json
import subprocess
import sys

import pytest

from orchestrator import api
from orchestrator.cli.main import Portctl
from orchestrator.clients.cloud import Cloud
from tests.doubles import World
from tests.released import ROOT, frozen, lost


@pytest.fixture
def portctl(tmp_path, monkeypatch):
    """Runs it on this cloud, or on one that raises this error. Returns the exit code."""
    config = tmp_path / "portctl.conf"
    config.write_text(f"[database]\nconnection = sqlite:///{tmp_path}/ledger\n")

    def run(cloud, *words):
        def open_cloud(*_args, **_kwargs):
            if isinstance(cloud, BaseException):
                raise cloud
            return cloud

        monkeypatch.setattr(Cloud, "from_conf", open_cloud)
        # With --debug, portctl leaves the warning filters of this process alone.
        return Portctl().run(["--debug", "--config-file", str(config), *words])

    return run


class ClosedPipe(io.StringIO):
    def write(self, text):
        raise BrokenPipeError


def test_exit_codes_keep_their_meaning(portctl, monkeypatch):
    no_answer = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "IN_PROGRESS", "OVERLOADED"}
    for code in api.Code:
        error = api.PortError(code, "No.")
        assert portctl(error, "show", "web") == (3 if code in no_answer else 1), code
    assert portctl(World(), "list") == 0
    assert portctl(World(), "show", "nobody") == 1
    assert portctl(World(), "show") == 2
    assert portctl(KeyboardInterrupt(), "show", "web") == 130
    monkeypatch.setattr(sys, "stdout", ClosedPipe())
    assert portctl(World(), "list", "-f", "json") == 141


def shape(value):
    if isinstance(value, dict):
        return {key: shape(each) for key, each in value.items()}
    return [shape(each) for each in value[:1]] if isinstance(value, list) else type(value).__name__


def printed_shapes(portctl, capsys):
    world = World()
    project = world.add_project()
    nic = f"net-id={world.add_network(project, '10.0.0.0/24').id},tag=front"

    def printed(*words):
        portctl(world, *words, "-f", "json")
        return shape(json.loads(capsys.readouterr().out))

    boot = ("allocate", "web", "--project", project, "--nic", nic, "--resource", "VCPU=1")
    shapes = {
        "allocate": printed(*boot),
        "list": printed("list"),
        "operation list": printed("operation", "list"),
        "history": printed("history", "--server", "web"),
        "move": printed("move", "web", "--no-confirm"),
    }
    world.add_trunk(world.ports(project)[0])
    return shapes | {"release": printed("release", "web"), "recover": printed("recover")}


def test_json_keeps_its_nested_fields_and_their_types(portctl, capsys):
    assert lost(frozen("output"), printed_shapes(portctl, capsys)) == []


def test_metrics_keep_their_types_and_labels(tmp_path):
    command = [sys.executable, "-m", "tests.released.scrape", tmp_path]
    served = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert served.returncode == 0, served.stderr
    assert lost(frozen("metrics"), json.loads(served.stdout)) == []
