"""A program that was written for the release keeps working: the public surface only grows."""

import dataclasses
import io
import json
import subprocess
import sys

import pytest

from orchestrator import api, compute, conf
from orchestrator.clients.cloud import Cloud
from tests.doubles import World
from tests.released import ROOT, frozen, lost, surface


def test_the_surface_has_only_grown():
    assert surface.broken(frozen("surface"), surface.describe()) == []


def rights_with(*fields):
    released = [("any_network", False), ("external_network", False), ("any_address", True)]
    fields = [(name, bool, default) for name, default in released] + list(fields)
    return dataclasses.make_dataclass("Rights", fields, frozen=True, kw_only=True)


def option(name):
    return next(each for each in dict(conf.list_opts())["conductor"] if each.dest == name)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda put: put(api.Client, "bind", lambda self, candidates, server: 0), "position"),
        (lambda put: put(api.Client, "show", lambda self, *, server: 0), "kind"),
        (lambda put: put(api.Client, "ping", lambda self, worker: 0), "worker is new"),
        (lambda put: put(api.Client.report, "__defaults__", (2, 5.0)), "seconds/default"),
        (lambda put: put(compute, "finish", lambda cloud: 0), "finish/parameters/given"),
        (lambda put: put(api, "Rights", rights_with(("admin", bool))), "admin is new"),
        (lambda put: put(api.Code.OVER_QUOTA, "status", 418), "OVER_QUOTA/status"),
        (lambda put: put(option("hold_seconds"), "default", 31), "hold_seconds/default"),
        (lambda put: put(option("hold_seconds").type, "min", 6), "hold_seconds/min"),
        (lambda put: put(option("hold_seconds").type, "max", 600), "hold_seconds/max"),
    ],
)
def test_a_breaking_change_is_noticed(monkeypatch, change, named):
    change(monkeypatch.setattr)
    assert named in " ".join(surface.broken(frozen("surface"), surface.describe()))


def test_growth_is_allowed(monkeypatch):
    monkeypatch.setattr(api.Client, "ping", lambda self, worker=None: 0)
    monkeypatch.setattr(api.Client, "show", lambda self, server="": 0)
    monkeypatch.setattr(option("hold_seconds").type, "min", 1)
    assert surface.broken(frozen("surface"), surface.describe()) == []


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
        return surface.portctl().run(["--debug", "--config-file", str(config), *words])

    return run


class ClosedPipe(io.StringIO):
    def write(self, text):
        raise BrokenPipeError


def test_exit_codes_keep_their_meaning(portctl, monkeypatch):
    no_answer = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "IN_PROGRESS", "OVERLOADED"}
    for code in frozen("surface")["errors"]:
        error = api.PortError(api.Code(code), "No.")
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
