"""portctl demo, which starts a sandbox of its own."""

import signal

import pytest

from tests.cli.harness import finish, start, wait_for

pytestmark = pytest.mark.sandbox


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where the demo's files go."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


def test_the_demo_tells_its_story_and_leaves_nothing(scratch, tmp_path, monkeypatch, dead_port):
    monkeypatch.setenv("OS_DATABASE__CONNECTION", f"sqlite:///{tmp_path}/mine.sqlite")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{dead_port}")
    result = finish(start("demo"))
    assert (result.code, result.err) == (0, "")
    steps = [line.split()[1] for line in result.out.splitlines() if line[:1].isdigit()]
    assert steps == ["prepare:", "bind:", "commit:", "allocate:", "reschedule:", "release:"]
    assert "in rack-b, bound on b1" in result.out
    assert list(scratch.iterdir()) == [] and not (tmp_path / "mine.sqlite").exists()


def test_ctrl_c_cleans_up(scratch):
    process = start("demo")
    wait_for(process, lambda: any(scratch.glob("*/placement.log")))
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.code, result.err) == (130, "portctl: Interrupted.\n")
    assert list(scratch.iterdir()) == []
