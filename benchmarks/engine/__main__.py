"""Run the chosen sections, or all. Exits with 1 if a target is missed."""

import argparse
import importlib
import logging
import os
import platform
import sys
import time
import warnings

from benchmarks.engine.measure import Options

SECTIONS = ("sandbox", "cpu", "growth", "scans", "memory", "throughput", "startup")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engine", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument(
        "--effort", type=float, default=1.0, help="multiplies the number of rounds (default 1)"
    )
    parser.add_argument(
        "--database",
        metavar="URL",
        help="an empty database for `throughput`, which leaves its rows there (default: SQLite)",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"  # For the workers of `throughput`, as they import.
    logging.disable(logging.WARNING)
    print(
        f"Python {platform.python_version()}, {os.cpu_count()} cores, "
        f"load {os.getloadavg()[0]:.1f}. Figures are medians (lower to upper quartile)."
    )
    met = True
    for name in arguments.sections or SECTIONS:
        began = time.monotonic()
        section = importlib.import_module(f"benchmarks.engine.{name}")
        print(f"\n== {name}: {section.__doc__}", flush=True)
        met &= section.run(Options(arguments.effort, arguments.database))
        print(f"[{time.monotonic() - began:.0f} s, load {os.getloadavg()[0]:.1f}]", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
