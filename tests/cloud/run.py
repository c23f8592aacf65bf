"""Start a cloud, run these parts of its tests on the product, and take the cloud down.

A part is a folder, file or test under tests/cloud. `differential` is a sample of that test's cases.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PARTS = ["acceptance", "harm", "scenarios", "differential"]
SAMPLE = 12


def python(*words):
    return subprocess.run([sys.executable, *words], cwd=HERE.parents[1]).returncode == 0


def cloud(*words):
    return python(HERE / "cloud.py", *words)


def passes(part):
    if part == "differential":
        return python("-m", "tests.cloud.differential", f"--cases={SAMPLE}")
    # Each part gets new conductors and computes, whatever the one before has left.
    return cloud("use", HERE / "profile.json") and python("-m", "pytest", "-v", HERE / part)


def show_logs(root):
    for name in ("setup", "conductor", "ports"):
        if (log := root / f"log/{name}.log").exists():
            lines = log.read_text(errors="replace").splitlines()[-40:]
            print(f"\n== The end of {log.name}", *(line[:400] for line in lines), sep="\n")


def run(parts, root):
    results = {"up": cloud("up")}
    for part in parts if results["up"] else ():
        began = time.monotonic()
        results[part] = passes(part)
        print(f"== {part} took {time.monotonic() - began:.0f} s.", flush=True)
    if failed := [part for part, passed in results.items() if not passed]:
        show_logs(root)
        sys.exit(f"These parts failed: {', '.join(failed)}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, metavar="PART")
    parts = parser.parse_args().parts
    if unknown := [part for part in parts if not (HERE / part.partition("::")[0]).exists()]:
        parser.error(f"{HERE} has no {', '.join(unknown)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(os.environ.setdefault("CLOUD_DIR", f"{scratch}/cloud"))
        if root.exists():
            sys.exit(f"{root} exists. Take that cloud down first, or unset CLOUD_DIR.")
        try:
            run(parts, root)
        finally:
            cloud("down")


if __name__ == "__main__":
    main()
