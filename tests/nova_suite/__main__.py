"""Run Nova's own functional tests, unchanged, with our managers in place of Nova's."""

import argparse
import json
import os
import resource
import sys
from importlib import metadata
from pathlib import Path

from tests.nova_suite import checkout, known_failures, pool, selection, verdict


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.nova_suite", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="a part of nova.tests.functional (default: all)")
    add("--ci", action="store_true", help="run the fixed part that CI runs")
    add("--stock", action="store_true", help="run on stock Nova")
    add("--workers", type=int, default=os.cpu_count(), metavar="N", help="default: %(default)s")
    add("--results", type=Path, metavar="FILE", help="keep results and logs here, and resume")
    options = parser.parse_args()
    if options.ci and options.names:
        parser.error("give either --ci or names")
    if options.workers < 1:
        parser.error("--workers must be at least 1")
    return options


def run(workers, side, tests, file):
    """Return each test's result. A test that the file has for this side is not run again."""
    rows = map(json.loads, file.read_text().splitlines() if file.exists() else ())
    results = {row["test"]: row for row in rows if row["side"] == side}
    with file.open("a") as output:
        waiting = [test for test in tests if test not in results]
        for number, (test, result) in enumerate(workers.run(waiting), 1):
            results[test] = {"test": test, "side": side} | result
            print(json.dumps(results[test]), file=output, flush=True)
            print(f"[{side} {number}/{len(waiting)}] {result['outcome']} {test}", flush=True)
    return {test: results[test] for test in tests}


def main():
    release = int(metadata.version("nova").partition(".")[0])
    options, listed = parse_arguments(), known_failures.load(release=release)
    side, file = "stock" if options.stock else "ours", options.results or Path(os.devnull)
    names = [*listed, *selection.CI] if options.ci else options.names
    import_path = [checkout.ensure()]
    with pool.Pool(pool.command(side, names), options.workers, import_path) as workers:
        found = workers.find()
        results = run(workers, side, selection.choose(found["tests"], names), file)
    if options.stock:
        report = verdict.of_stock(results)
    else:
        # A listed failure never counts, so CI saves the time of comparing it with stock Nova.
        failed = [test for test in verdict.failures(results) if not (options.ci and test in listed)]
        failed = [test for test in failed if not selection.is_within(test, selection.OURS)]
        with pool.Pool(pool.command("stock", failed), options.workers, import_path) as workers:
            on_stock = run(workers, "stock", failed, file)
        report = verdict.of_ours(results, on_stock, listed, must_boot=not options.names)
    report.check_found(found, names or listed)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"\nCPU time of this run: {usage.ru_utime + usage.ru_stime:.0f} s", report, sep="\n")
    return bool(report.problems)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pool.WorkerLost as error:
        sys.exit(f"{error}\nAre the packages of tests/nova_suite/requirements.txt installed?")
