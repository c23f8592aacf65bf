"""Start-up of portctl, beside the OpenStack client's."""

import functools
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.engine import report
from benchmarks.engine.measure import Options, interleave, milliseconds, ratios, spread

BASELINE = "openstack --help"
COMMANDS = "portctl --help", "portctl list", BASELINE


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run(command: str, environment: dict[str, str]) -> str:
    return subprocess.run(
        command.split(), env=environment, check=True, capture_output=True, text=True
    ).stderr


def _sample(command: str, environment: dict[str, str]) -> tuple[float, float]:
    """Milliseconds of CPU, and of the clock."""
    before = _children_cpu()
    wall = milliseconds(lambda: _run(command, environment))
    return 1000 * (_children_cpu() - before), wall


def _modules(command: str, environment: dict[str, str]) -> int:
    return _run(command, environment | {"PYTHONPROFILEIMPORTTIME": "1"}).count("import time:") - 1


def run(options: Options) -> bool:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if not shutil.which("openstack", path=path):
        print("MISSED: the baseline needs `pip install python-openstackclient`")
        return False
    with tempfile.TemporaryDirectory() as home:
        ledger = f"sqlite:///{home}/ledger.sqlite"
        environment = {"PATH": path, "HOME": home, "OS_DATABASE__CONNECTION": ledger}
        _run("portctl db sync", environment)
        samples = interleave(
            {each: functools.partial(_sample, each, environment) for each in COMMANDS},
            options.rounds(5),
        )
        cpu = {each: [value for value, _ in samples[each]] for each in COMMANDS}
        report.table(
            ("command", "CPU, ms", "ratio", "clock, ms", "modules"),
            (
                (
                    each,
                    spread(cpu[each], 0),
                    spread(ratios(cpu[each], cpu[BASELINE]), 2),
                    spread([wall for _, wall in samples[each]], 0),
                    _modules(each, environment),
                )
                for each in COMMANDS
            ),
        )
    return True
