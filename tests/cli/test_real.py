"""portctl as a process of its own, on real Neutron and Placement."""

import signal
import subprocess
import sys

import pytest

from tests.cli.harness import PATIENCE, finish, start

UNKNOWN = "99999999-9999-4999-8999-999999999999"

SIGNALLED_MIDWAY = """
import os, sys
from orchestrator.cli.main import main
from orchestrator.clients.neutron import Neutron

def create_port(*args, create=Neutron.create_port):
    port = create(*args)
    os.kill(os.getpid(), int(sys.argv[1]))
    return port

Neutron.create_port = create_port
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture
def options(sandbox, portctl):
    """The sandbox's account, with a ledger of the test's own."""
    return ["--config-file", str(sandbox.config_file), "--config-file", str(portctl.config)]


@pytest.fixture
def project(real):
    return real.add_project()


@pytest.fixture
def network(real, project):
    return real.add_network(project, "10.9.0.0/24")


def allocation(project, *nics):
    return [
        "allocate",
        "web",
        "--project",
        project,
        *(f"--nic={nic}" for nic in nics),
        "-f",
        "json",
    ]


def signalled(number, words):
    command = [sys.executable, "-c", SIGNALLED_MIDWAY, str(int(number)), *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


def test_killed_and_run_again_it_completes_the_same_operation(
    portctl, real, options, project, network
):
    words = [*options, *allocation(project, f"net-id={network.id}")]
    assert signalled(signal.SIGKILL, words).returncode == -signal.SIGKILL
    [orphan] = real.ports(project)
    [begun] = portctl("operation", "list", "--running", "-f", "json").json

    made = finish(start(*words)).json
    [port] = real.ports(project)
    assert (port.id, port.host, port.bound) == (orphan.id, made["host"], True)
    [ended] = portctl("operation", "list", "-f", "json").json
    assert (ended["id"], ended["state"], ended["take_overs"]) == (begun["id"], "done", 1)
    assert (portctl.bare(*options, "release", "web").code, real.ports(project)) == (0, [])


def test_ctrl_c_ends_without_a_traceback(options, project, network):
    nic = f"net-id={network.id}"
    result = signalled(signal.SIGINT, [*options, *allocation(project, nic, nic)])
    assert result.returncode == 130
    assert result.stderr.startswith("portctl: Interrupted.\n") and "Traceback" not in result.stderr


def test_bad_input_is_named_before_any_write(real, options, project, network, tmp_path):
    foreign = real.add_network(real.add_project(), "10.8.0.0/24")
    taken = real.add_port(project, network, device_id="another", device_owner="compute:nova")
    broken = tmp_path / "broken.conf"
    broken.write_text("[conductor]\nhold_seconds = long\n")
    good = f"net-id={network.id}"
    cases = {
        ("NETWORK_NOT_FOUND", UNKNOWN): allocation(project, good, f"net-id={UNKNOWN}"),
        ("NETWORK_NOT_FOUND", foreign.id): allocation(project, good, f"net-id={foreign.id}"),
        ("PORT_IN_USE", taken.id): allocation(project, good, f"port-id={taken.id}"),
        ("ADDRESS_INVALID", "10.7.0.1"): allocation(project, good, f"{good},fixed-ip=10.7.0.1"),
        ("INVALID_REQUEST", "65"): allocation(project, *[good] * 65),
        ("MISCONFIGURED", "'long'"): [*allocation(project, good), "--config-file", broken],
    }
    for said, words in cases.items():
        finish(start(*options, *words)).refused(1, *said)
        assert real.ports(project) == [taken]


def test_a_neutron_that_is_down_is_exit_3(portctl, options, project, network, dead_port):
    portctl.configure(f"[neutron]\nendpoint_override = http://127.0.0.1:{dead_port}\n")
    words = [*options, *allocation(project, f"net-id={network.id}"), "--timeout", "5"]
    finish(start(*words)).refused(3)


def test_clouds_yaml_alone_is_enough(portctl, sandbox, project, network, tmp_path, monkeypatch):
    clouds = tmp_path / "clouds.yaml"
    clouds.write_text(sandbox.clouds_yaml.read_text(), encoding="utf-8-sig", newline="\r\n")
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(clouds))
    words = ["--os-cloud", "sandbox", *allocation(project, f"net-id={network.id}")]
    made = finish(start(*words)).json
    monkeypatch.setenv("OS_CLOUD", "sandbox")
    assert portctl.bare("show", "web", "-f", "json").json == made
