"""A sandbox that outlives the command that started it."""

import re
import socket
import stat
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import openstack.config
import pytest
from oslo_config import cfg

from orchestrator.sandbox import daemon, extra, forks
from orchestrator.sandbox.errors import SandboxError

UP = "import sys, pathlib, orchestrator.sandbox.daemon as d; d.up(pathlib.Path(sys.argv[1]))"


@pytest.mark.sandbox
def test_up_outlives_its_command_and_down_leaves_nothing(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    directory = tmp_path / "my sandbox"
    try:
        subprocess.run([sys.executable, "-c", UP, directory], check=True)
        pid = (directory / daemon.PID).read_text()
        info = daemon.up(directory)
        assert (directory / daemon.PID).read_text() == pid

        monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(info.clouds_yaml))
        demo = openstack.config.OpenStackConfig().get_one("demo").get_session()
        neutron = demo.get_endpoint(service_type="network")
        networks = demo.get(f"{neutron}/v2.0/networks").json()["networks"]
        assert demo.get_project_id() == info.project_id
        assert {each["name"]: each["id"] for each in networks} == info.networks
        assert set(info.networks) == {"overlay", "routed", "tight", "fabric"}
        for secret in (info.config_file, info.clouds_yaml):
            assert stat.S_IMODE(secret.stat().st_mode) == 0o600
            assert stat.S_IMODE(secret.parent.stat().st_mode) == 0o700
    finally:
        stopped = daemon.down(directory)

    assert stopped
    assert not directory.exists()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(neutron).port))
    assert not daemon.down(directory)


@pytest.mark.parametrize("verb", [pytest.param("up", marks=pytest.mark.sandbox), "down"])
def test_a_directory_with_other_files_is_refused_and_kept(tmp_path: Path, verb: str) -> None:
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(SandboxError, match="not a sandbox's directory"):
        getattr(daemon, verb)(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["notes"]


@pytest.mark.sandbox
@pytest.mark.parametrize("character", "$%?#")
def test_a_path_that_the_services_cannot_use_is_refused_before_any_write(tmp_path, character):
    with pytest.raises(SandboxError, match=re.escape(f"the character '{character}'")):
        daemon.up(tmp_path / f"my{character}box")
    assert list(tmp_path.iterdir()) == []


def test_down_spares_a_process_that_reused_the_pid(tmp_path: Path) -> None:
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        (tmp_path / daemon.PID).write_text(str(other.pid))
        assert daemon.down(tmp_path)
        other.communicate(b"\n")
    assert other.returncode == 0


def test_the_services_read_no_configuration_of_this_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".nova/nova.conf.d").mkdir(parents=True)
    assert str(tmp_path / ".nova/nova.conf.d") in cfg.find_config_dirs("nova", "nova")
    monkeypatch.setattr(cfg, "_get_config_dirs", cfg._get_config_dirs)  # So that it is put back.
    forks.ignore_default_directories()
    assert cfg.find_config_dirs("nova", "nova") == []


def test_a_missing_extra_says_what_to_install(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(extra, "PACKAGES", ("not_installed",))
    with pytest.raises(SandboxError, match=r"pip install \"port-orchestrator\[sandbox\]\""):
        daemon.up(tmp_path)
