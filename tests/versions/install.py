"""Install the package beside one release's Nova, and run the tests of the drop-ins there.

    python -m tests.versions.install 2024.1 upper-constraints.txt --python 3.10

It fails if our installation changes the version of any package, or leaves the constraints.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.versions.releases import NOVA, REPOSITORY

COMMANDS = {"portctl", "port-conductor", "port-nova-conductor", "port-nova-compute"}


def uv(*words):
    command = [sys.executable, "-m", "uv", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("release", choices=NOVA)
    parser.add_argument("constraints", type=Path, help="the release's upper-constraints.txt")
    parser.add_argument("--python", default=sys.executable, help="a version, or a path")
    args = parser.parse_args()
    if not args.constraints.is_file():
        parser.error(f"{args.constraints} is not a file")
    with tempfile.TemporaryDirectory() as directory:
        uv("venv", "-q", "--python", args.python, directory)
        programs = Path(directory, "bin")
        there = ["--python", programs / "python"]
        install = ["pip", "install", "-q", *there, "-c", args.constraints]
        # The older releases need pkg_resources.
        uv(*install, f"nova=={NOVA[args.release]}", "pytest", "setuptools<80")
        before = set(uv("pip", "freeze", *there).splitlines())
        uv(*install, REPOSITORY)
        if changed := before - set(uv("pip", "freeze", *there).splitlines()):
            return f"The installation has changed {', '.join(sorted(changed))}."
        if missing := COMMANDS - set(os.listdir(programs)):
            return f"The installation lacks {', '.join(sorted(missing))}."
        tests = [programs / "python", "-m", "pytest", "-q", "tests/nova"]
        return subprocess.run(tests, cwd=REPOSITORY).returncode


if __name__ == "__main__":
    sys.exit(main())
