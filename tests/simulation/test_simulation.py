"""A short run of the simulation, and the evidence that it can fail."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from flows.runtime import engine
from tests.simulation import shortcut
from tests.simulation.bugs import BUGS, HARMFUL
from tests.simulation.episode import Episode
from tests.simulation.oracle import Violation


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(engine, "execute", shortcut.execute)


def test_nothing_is_lost_or_leaked_whatever_goes_wrong():
    operations, faults = Counter(), Counter()
    for seed in range(12):
        episode = Episode(seed).run()
        operations += episode.operations
        faults += episode.faults.counts
    assert len(operations) >= 15, operations
    assert faults.keys() >= {"crash", "stall", "lost reply", "late request", "user: take"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_crash_at_any_write_of_a_servers_life_is_recovered(quickly, seed):
    def life(crash_at):
        return Episode(seed, crash_at=crash_at, servers=1, steps=3).run()

    points = life(0).faults.crash_points
    crashed = [life(point) for point in range(1, points + 1)]
    assert all(episode.faults.counts["crash"] == 1 for episode in crashed)
    assert any(episode.faults.counts["taken over"] for episode in crashed)


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.__name__)
def test_a_planted_bug_is_caught(quickly, monkeypatch, bug):
    with monkeypatch.context() as patch, pytest.raises(Violation) as caught:
        bug(patch)
        for seed in range(300):
            Episode(seed).run()
    assert caught.value.rule != "the engine has no defect"
    assert f"seed {seed};" in caught.value.__notes__[0]
    Episode(seed).run()


@pytest.mark.slow
@pytest.mark.parametrize("bug", HARMFUL, ids=lambda bug: bug.__name__)
def test_destroying_without_evidence_is_caught_harming_a_guest(quickly, monkeypatch, bug):
    def harms(seed):
        try:
            Episode(seed).run()
        except Violation as violation:
            return violation.rule.startswith(("no running guest loses", "a guest keeps"))
        return False

    with monkeypatch.context() as patch:
        bug(patch)
        seed = next(filter(harms, range(300)))
    Episode(seed).run()


@pytest.mark.slow
def test_a_seed_gives_one_history_in_any_process_with_taskflow_or_the_shortcut():
    def history(hash_seed, *options):
        return subprocess.run(
            [sys.executable, "-m", "tests.simulation", "--seed", "4", *options],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            cwd=Path(__file__).parents[2],
            capture_output=True,
            check=True,
            text=True,
        ).stdout

    first = history("1")
    assert "HEARS" in first
    assert history("2", "--shortcut") == first
