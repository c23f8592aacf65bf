"""portctl demo, which starts a sandbox of its own."""

import signal
import textwrap
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from orchestrator.sandbox import demo
from orchestrator.sandbox.errors import SandboxError
from orchestrator.sandbox.polling import poll
from tests.cli.harness import BIN, PATIENCE, finish, start, wait_for

README = Path(__file__).parents[2] / "README.rst"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where the demo's files go. The home directory is beside it."""
    for variable, name in {"TMPDIR": "tmp", "HOME": "home"}.items():
        (tmp_path / name).mkdir()
        monkeypatch.setenv(variable, str(tmp_path / name))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home/cache"))
    return tmp_path / "tmp"


def processes_in(directory):
    found = psutil.process_iter(["cwd"])
    return [each for each in found if (each.info["cwd"] or "").startswith(str(directory))]


@pytest.mark.sandbox
def test_the_demo_shows_both_sides_and_leaves_nothing(scratch, tmp_path, monkeypatch, dead_port):
    monkeypatch.setenv("OS_DATABASE__CONNECTION", f"sqlite:///{tmp_path}/mine.sqlite")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{dead_port}")
    result = finish(start("demo"))
    assert (result.code, result.err) == (0, "")
    shown = README.read_text().partition(".. code-block:: text\n\n")[2].partition("\n\nBeside")[0]
    assert all(story.title in shown for story in demo.STORIES)
    assert textwrap.dedent(shown) in result.out
    assert result.out.endswith(f"{BIN / 'portctl'} sandbox up\n")
    assert {each.name for each in tmp_path.rglob("*")} == {"tmp", "home"}
    assert processes_in(scratch) == []


@pytest.mark.sandbox
@pytest.mark.parametrize("log", ["forks", "conductor"])
def test_ctrl_c_cleans_up(scratch, log):
    process = start("demo")
    wait_for(process, lambda: any(scratch.glob(f"*/log/{log}.log")))
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.code, result.err) == (130, "portctl: Interrupted.\n")
    assert list(scratch.iterdir()) == [] and processes_in(scratch) == []


@pytest.mark.sandbox
def test_no_service_outlives_a_demo_that_is_killed(scratch):
    process = start("demo")
    wait_for(process, lambda: any(scratch.glob("*/log/a1.log")))
    assert len(processes_in(scratch)) > 10
    process.kill()
    finish(process)
    assert poll(lambda: not processes_in(scratch), PATIENCE)


@pytest.mark.parametrize(
    "change", [{"ports_left": 1}, {"ports_made": 2}, {"status": "ERROR"}, {"builds": ("b2",)}]
)
def test_the_demo_fails_if_the_drop_ins_break_a_promise(change):
    kept = {story: story.promised for story in demo.STORIES}
    demo.check(kept)
    last = demo.STORIES[-1]
    with pytest.raises(SandboxError, match=f"failed in '{last.title}'"):
        demo.check(kept | {last: replace(last.promised, **change)})
