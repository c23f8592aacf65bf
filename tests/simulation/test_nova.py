"""A short run of the simulation of Nova, and the evidence that it can fail.

Each test runs in a process of its own, because to import Nova changes the whole process.
"""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("nova"), reason="needs Nova")


def run(*words):
    command = [sys.executable, "-W", "ignore", "-m", *words]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr[-2000:]
    return ran.stdout


def test_nothing_is_lost_or_leaked_whatever_goes_wrong():
    counts = run("tests.simulation", "--first-seed=1", "--step=2", "--operations=800")
    for seen in ("built by us", "reschedule in Nova", "row is wrong", "repair: repaired", "stall"):
        assert seen in counts


@pytest.mark.slow
def test_each_planted_bug_is_caught_by_its_rule():
    assert run("tests.simulation.nova.bugs").count(" is caught in seed ") == 4
