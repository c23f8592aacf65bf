"""These put the drop-ins in place as an operator does, on a cloud that begins as stock Nova."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent / "acceptance"), str(HERE.parent / "scenarios")]

from closing import lab, pytest_runtest_call  # noqa: E402, F401
from harness import cloud  # noqa: E402


@pytest.fixture
def novas_environment(tmp_path):
    """It has the cloud's packages, but not ours. What pip installs there stays there."""
    venv.create(root := tmp_path / "nova", symlinks=True)
    (packages,) = root.glob("lib/*/site-packages")
    for each in Path(site.getsitepackages()[0]).iterdir():
        if "port_orchestrator" not in each.name and each.name not in ("flows", "orchestrator"):
            (packages / each.name).symlink_to(each)
    (pip := root / "bin/pip").write_text(f'#!/bin/sh\nexec {root}/bin/python -m pip "$@"\n')
    pip.chmod(0o755)
    return root


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", directory]
    unwanted = shutil.ignore_patterns(".*", "build", "tests", "__pycache__")
    source = shutil.copytree(HERE.parents[2], directory / "source", ignore=unwanted)
    subprocess.run([*build, source], check=True)
    return next(directory.glob("*.whl"))


@pytest.fixture(scope="session", autouse=True)
def restored():
    os.environ["PYTHONPATH"] = str(HERE)  # For `run_script`.
    cloud.use("stock")  # It also stops the service, which these tests' profiles would forget.
    yield
    cloud.use(cloud.PROFILE)
