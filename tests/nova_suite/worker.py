"""A process that runs Nova's tests.

It writes one line of JSON with the tests that it has found. Then it reads a test's name from each
line of its input, and answers with a line of JSON.
"""

import gc
import importlib
import json
import os
import sys
import time
import traceback
from pathlib import Path

from tests.nova_suite import selection
from tests.nova_suite.clock import Clock

PACKAGE = "nova.tests.functional"
TEST_SECONDS = 300  # On the simulated clock.


def find(package, names):
    """Return the tests by name, and the traceback of each module that cannot be imported."""
    import unittest

    import testscenarios

    root, tests, broken = Path(package.__file__).parent, {}, {}
    files = sorted(root.rglob("test*.py"))
    modules = [(PACKAGE, ".".join(each.relative_to(root).with_suffix("").parts)) for each in files]
    for parent, module in [*modules, (__package__, selection.OURS)]:
        if not selection.needs_module(module, names):
            continue
        try:
            loaded = importlib.import_module(f"{parent}.{module}")
            suite = unittest.defaultTestLoader.loadTestsFromModule(loaded)
        except Exception:
            broken[module] = traceback.format_exc()
            continue
        for test in testscenarios.generate_scenarios(suite):
            tests[test.id().removeprefix(f"{parent}.")] = test
    return tests, broken


def run(test):
    import eventlet
    import testtools

    result, cpu = testtools.TestResult(), time.process_time()
    with eventlet.Timeout(TEST_SECONDS, TimeoutError("The test hangs.")):
        test.run(result)
    problems = [text for _, text in result.errors + result.failures]
    return {
        "outcome": "skipped" if result.skip_reasons else "passed",
        "cpu": round(time.process_time() - cpu, 2),
    } | ({} if result.wasSuccessful() else {"outcome": "failed", "log": "\n".join(problems)})


def main(side, *names):
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    gc.disable()  # Imports make little garbage.
    clock = Clock()
    clock.install()
    package = importlib.import_module(PACKAGE)  # It starts eventlet, so it comes before the rest.
    clock.drive_nova()
    from tests.nova_suite import environment

    environment.install()
    counts = {}
    if side == "ours":
        from tests.nova_suite import drop_ins

        counts = drop_ins.install()
    tests, broken = find(package, names)
    gc.freeze()
    gc.enable()
    print(json.dumps({"tests": list(tests), "broken": broken}), file=answers)
    for line in sys.stdin:
        counts.clear()
        clock.set_to_real_time()
        print(json.dumps(run(tests.pop(line.strip())) | {"counts": counts}), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # A test may have left a thread behind.
