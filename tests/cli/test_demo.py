"""portctl demo, which starts a sandbox of its own."""

import re
import signal
import textwrap
from pathlib import Path

import pytest

from tests.cli.harness import finish, start, wait_for

pytestmark = pytest.mark.sandbox

README = Path(__file__).parents[2] / "README.rst"


def alike(text):
    """Without what differs from run to run: ids, MACs and the host parts of addresses."""
    return re.sub(r"\b[0-9a-f]{8}\b|fa:16:3e[:0-9a-f]{9}|\.\d+(?= in rack)", "", text)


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
    shown = README.read_text().partition(".. code-block:: text\n\n")[2].partition("\n\nBeside")[0]
    steps = alike(textwrap.dedent(shown)).split("\n\n")
    assert len(steps) == 4 and all(step in alike(result.out) for step in steps)
    assert list(scratch.iterdir()) == [] and not (tmp_path / "mine.sqlite").exists()


def test_ctrl_c_cleans_up(scratch):
    process = start("demo")
    wait_for(process, lambda: any(scratch.glob("*/placement.log")))
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.code, result.err) == (130, "portctl: Interrupted.\n")
    assert list(scratch.iterdir()) == []
