"""The manual's examples, run as they stand."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.api import Code, PortError
from orchestrator.conf.loading import Configuration
from orchestrator.sandbox import seed
from orchestrator.service import serving

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "doc/examples"


@pytest.mark.sandbox
def test_the_sandbox_walk_through_works(tmp_path):
    environment = os.environ | {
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
