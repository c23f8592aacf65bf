"""The README's commands are those that CI and the package check run, and its links lead on."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
README = (ROOT / "README.rst").read_text()


def test_ci_runs_the_readmes_test_command_and_the_tests_its_demo():
    demo, tests = (line.rpartition(".venv/bin/")[2] for line in re.findall(".* && .*", README))
    assert demo == "portctl demo"
    assert tests in (ROOT / ".ci/run").read_text().splitlines()


def test_its_links_and_its_picture_exist():
    targets = re.findall(r"(?:<|image:: )(doc/[^>\n]+)", README)
    assert len(targets) > 10
    assert [each for each in targets if not (ROOT / each).is_file()] == []
