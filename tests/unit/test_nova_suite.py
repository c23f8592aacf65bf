"""The runner of Nova's functional tests must not let a bad run pass. No test here imports Nova."""

import sys

import msgspec
import pytest

from tests.nova_suite import known_failures, pool, selection, verdict
from tests.nova_suite.verdict import BOOT_FALLBACK, BOOTS, BOUND, NO_NETWORK, PREPARED

ON_OUR_PATH = {BOOTS: 10, PREPARED: 10, BOUND: 9}


def result(outcome, counts=ON_OUR_PATH):
    return {"outcome": outcome, "counts": counts, "log": "a traceback"}


def judge(ours, stock="passed", listed=None):
    """Judge one test among many that pass."""
    results = {f"other{number}": result("passed") for number in range(99)} | {"it": result(ours)}
    on_stock = {test: result(stock) for test in verdict.failures(results)}
    return verdict.of_ours(results, on_stock, {"it": listed} if listed else {}, must_boot=True)


@pytest.mark.parametrize(
    ("ours", "stock", "listed", "problem"),
    [
        ("failed", "passed", None, "it fails, and is not listed.\na traceback"),
        ("failed", "skipped", None, "it fails, and is not listed"),
        ("failed", "lost", None, "it fails, and is not listed"),
        ("passed", "passed", "mock", "it is listed, but does not fail"),
        ("skipped", "passed", "fault", "it is listed, but does not fail"),
        ("lost", "failed", "fault", "it has lost its worker"),
    ],
)
def test_what_fails_the_run(ours, stock, listed, problem):
    (found,) = judge(ours, stock, listed).problems
    assert found.startswith(problem)


@pytest.mark.parametrize(
    ("stock", "listed", "note"),
    [
        ("passed", "mock", "1 listed as mock, 0 listed as fault, 0 on stock"),
        ("passed", "fault", "0 listed as mock, 1 listed as fault, 0 on stock"),
        ("failed", None, "Fails on stock Nova too: it"),
    ],
)
def test_a_failure_that_does_not_count_is_reported(stock, listed, note):
    text = str(judge("failed", stock, listed))
    assert note in text
    assert text.endswith("\nnova: 99 passed, 0 failed, 0 skipped")


def test_a_broken_environment_cannot_excuse_many_failures():
    results = {
        f"test{number}": result("failed" if number % 2 else "passed") for number in range(50)
    }
    (problem,) = verdict.of_ours(results, results, {}, must_boot=True).problems
    assert problem.startswith("25 tests fail on stock Nova too")


@pytest.mark.parametrize(
    ("counts", "must_boot", "passes"),
    [
        (ON_OUR_PATH, True, True),
        ({NO_NETWORK: 10}, True, False),
        ({NO_NETWORK: 10}, False, True),
        ({BOOTS: 10}, False, False),
        ({BOOTS: 10, PREPARED: 8, BOUND: 8}, True, False),
        ({BOOTS: 10, PREPARED: 10, BOUND: 5}, True, False),
        ({BOOTS: 1, PREPARED: 1}, False, True),
        ({BOOTS: 1, PREPARED: 1, f"{BOOT_FALLBACK}unavailable": 1}, False, False),
    ],
)
def test_fallbacks_cannot_pass_for_success(counts, must_boot, passes):
    report = verdict.of_ours({"it": result("passed", counts)}, {}, {}, must_boot=must_boot)
    assert (not report.problems) == passes


def test_fallbacks_are_reported_by_cause():
    counts = {f"{BOOT_FALLBACK}stage": 1, f"{BOOT_FALLBACK}no_ports": 2}
    results = dict.fromkeys("ab", result("passed", counts))
    report = verdict.of_ours(results, {}, {}, must_boot=False)
    assert "Boots that fell back: 4 no_ports, 2 stage." in report.notes


def test_on_stock_every_failure_counts():
    results = {each: result(each) for each in ("passed", "failed", "lost", "skipped")}
    assert str(verdict.of_stock(results)).endswith("nova: 1 passed, 2 failed, 1 skipped")


def test_a_broken_module_and_an_unknown_name_fail_the_run():
    report = judge("passed")
    report.check_found({"tests": ["a.B.test_c"], "broken": {"d": "No module"}}, ["a.B", "a.Gone"])
    assert report.problems == [
        "d cannot be imported.\nNo module",
        "a.Gone is not the name of any test.",
    ]


def test_a_name_selects_whole_parts_of_a_name():
    tests = ["test_a.B.test_c", "test_a.B.test_c(v2)", "test_a.B.test_cd", "test_ab.B.test_c"]
    assert selection.choose(tests, []) == tests
    assert selection.choose(tests, ["test_a", "test_a.B"]) == tests[:3]
    assert selection.choose(tests, ["test_a.B.test_c"]) == tests[:2]


def test_the_checked_in_list_is_valid():
    assert set(known_failures.load().values()) <= {"mock", "fault"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{kind: flaky, reason: Why., tests: [a]}", "kind"),
        ("{kind: mock, tests: [a]}", "reason"),
        ("{kind: mock, reason: ' ', tests: [a]}", "reason"),
        ("{kind: mock, reason: Why., tests: []}", "tests"),
        ("{kind: mock, reason: Why., tests: [a, a]}", "twice"),
    ],
)
def test_a_bad_entry_is_refused(tmp_path, entry, message):
    (file := tmp_path / "list.yaml").write_text(f"- {entry}")
    with pytest.raises((ValueError, msgspec.ValidationError), match=message):
        known_failures.load(file)


WORKER = """
import sys, time
print("{}", flush=True)
for line in sys.stdin:
    if line == "dies\\n":
        sys.exit("Its last words.")
    time.sleep(600 if line == "hangs\\n" else 0)
    print('{"outcome": "passed"}', flush=True)
"""


def test_a_worker_that_dies_is_replaced():
    with pool.Pool([sys.executable, "-c", WORKER], 1) as workers:
        results = dict(workers.run(["dies", "next"]))
    assert (results["dies"]["outcome"], results["next"]["outcome"]) == ("lost", "passed")
    assert "Its last words." in results["dies"]["log"]


def test_a_worker_that_hangs_is_ended(monkeypatch):
    with pool.Pool([sys.executable, "-c", WORKER], 1) as workers:
        workers.find()
        monkeypatch.setattr(pool, "ANSWER_SECONDS", 0.1)
        assert dict(workers.run(["hangs"]))["hangs"]["outcome"] == "lost"
