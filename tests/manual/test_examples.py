"""The manual's examples, run as they stand."""

import os
import re
import runpy
import subprocess
import sys
import textwrap
from functools import partial
from pathlib import Path

import pytest

from orchestrator.api import Code, PortError, State
from orchestrator.conf import checks, nova
from orchestrator.conf.loading import Configuration
from orchestrator.sandbox import seed
from orchestrator.service import serving
from tests.doubles import World
from tests.lifecycle.rig import Rig

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "doc/examples"


@pytest.mark.sandbox
def test_the_sandbox_walk_through_works(tmp_path):
    environment = os.environ | {
        "HOME": str(tmp_path),
        "OS_PASSWORD": "of another cloud",
        "XDG_STATE_HOME": str(tmp_path),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    try:
        done = subprocess.run(
            ["bash", "-e", EXAMPLES / "try_it.sh"],
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
    finally:
        subprocess.run(["portctl", "sandbox", "down"], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert all(f"ovs on {host}" in done.stdout for host in ("a1", "b1", "b2"))
    unwrapped = " ".join(done.stdout.replace("|", " ").split())
    assert "The server was built, and its state is now active." in unwrapped


def test_a_service_with_its_own_scheduler_builds_or_leaves_nothing(sandbox, tmp_path):
    extra = tmp_path / "bus.conf"
    extra.write_text(
        "[DEFAULT]\ntransport_url = kombu+memory:///\n"
        f"[database]\nconnection = sqlite:///{tmp_path}/ledger.sqlite\n"
    )
    conf = Configuration(
        "port-conductor", [f"--config-file={path}" for path in (sandbox.config_file, extra)]
    )
    example = runpy.run_path(str(EXAMPLES / "own_scheduler.py"))
    project = seed.project(sandbox, "own-scheduler")
    network = seed.network(sandbox, "own", "192.0.2.0/24", project_id=project).id
    started = {}
    client = example["connect"](conf)
    with serving(conf, conf.rpc_transport()):
        example["build"](client, "one", project, network, lambda _: ["b2"], started.__setitem__)
        with pytest.raises(PortError) as refusal:
            example["build"](client, "two", project, network, lambda _: [], started.__setitem__)
    (port,) = sandbox.neutron.get("/ports", params={"network_id": network}).json()["ports"]
    assert refusal.value.code is Code.NO_VALID_HOST
    assert [each.id for each in started["b2"]] == [port["id"]]


def test_the_example_starts_no_guest_that_would_have_no_nic():
    rig = Rig(World())
    rig.conf.set_override("rpc_pin", "0", "upgrade")
    build = runpy.run_path(str(EXAMPLES / "own_scheduler.py"))["build"]
    with pytest.raises(RuntimeError, match="rpc_pin is 0"):
        build(rig.client, "one", rig.project, rig.plain().id, lambda _: ["a1"], pytest.fail)
    assert list(rig.client.list_servers()) == []


@pytest.mark.parametrize("status", ["ACTIVE", "DOWN"])
@pytest.mark.parametrize(("hosts", "overlaps"), [(["a2"], False), ([], False), ([], True)])
def test_a_repeat_of_the_example_never_frees_a_running_servers_ports(status, hosts, overlaps):
    rig, running = Rig(World()), []
    example = runpy.run_path(str(EXAMPLES / "own_scheduler.py"))
    build = partial(example["build"], rig.client, "one", rig.project, rig.plain().id)

    def first_build():
        build(lambda _: ["a1"], lambda _host, ports: rig.world.touch(ports[0].id, status=status))
        running.extend(rig.ports())

    def overtaken(_constraints):
        first_build()
        return hosts

    if overlaps:  # The repeat has begun before the commit, and fails after it.
        with pytest.raises(PortError):
            build(overtaken, pytest.fail)
    else:
        first_build()
        build(lambda _: hosts, pytest.fail)
    rig.wait(120)
    assert len(running) == 1
    assert rig.ports() == running
    assert rig.client.show("one").state is State.COMMITTED


def test_each_configuration_in_the_manual_loads_without_a_warning(tmp_path):
    manual = "".join(page.read_text() for page in (ROOT / "doc/source").glob("*.rst"))
    blocks = re.findall(r"code-block:: ini\n((?:\n|   .*\n)+)", manual)
    assert len(blocks) >= 3
    for block in blocks:
        (tmp_path / "example.conf").write_text(textwrap.dedent(block))
        conf = Configuration("port-conductor", [f"--config-file={tmp_path}/example.conf"])
        assert conf.warnings == []
        if conf.novas_file:
            assert checks.unknown_in_sections(conf, nova.list_opts()) == []
