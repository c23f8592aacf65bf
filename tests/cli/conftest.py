import logging
import os
import socket
from collections.abc import Iterator

import pytest

from orchestrator.clients.cloud import Cloud
from tests.cli.harness import InProcess
from tests.doubles import Sub


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path) -> Iterator[None]:
    """No test may find the configuration or the ledger of whoever runs it."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    yield
    logging.captureWarnings(False)


@pytest.fixture
def portctl(capsys, tmp_path) -> InProcess:
    return InProcess(capsys, tmp_path)


@pytest.fixture
def cloud(doubles, monkeypatch):
    """The doubles, in place of whatever cloud portctl would open."""
    monkeypatch.setattr(Cloud, "from_conf", lambda *args, **kwargs: doubles)
    return doubles


@pytest.fixture
def project(cloud):
    return cloud.add_project()


@pytest.fixture
def routed(cloud, project):
    """Rack-a has one free address."""
    racks = {"rack-a": [Sub("10.1.0.0/24", size=1)], "rack-b": ["10.2.0.0/24"]}
    return cloud.add_routed_network(project, racks, name="tight")


@pytest.fixture
def overlay(cloud, project):
    return cloud.add_network(project, "10.9.0.0/24", "fd09::/64", name="overlay")


@pytest.fixture
def allocate(portctl, project):
    def run(server, network, *more):
        nic = f"net-id={network.id}"
        return portctl("allocate", server, "--project", project, "--nic", nic, *more, "-f", "json")

    return run


@pytest.fixture
def dead_port() -> Iterator[int]:
    """A port on loopback that is ours, and refuses every connection."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
