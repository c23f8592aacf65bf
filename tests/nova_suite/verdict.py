"""Decide from the tests' results whether the run has passed. This module imports none of Nova."""

from collections import Counter
from dataclasses import dataclass, field

from tests.nova_suite import selection

# The keys of a result's counts. The first two are counted in Nova's API, so that none is missed.
BOOTS = "boots with a network"
NO_NETWORK = "boots without a network"
PREPARED = "boots on our path"
BOUND = "boots bound by us"
MOVES = "moves on our path"
BOOT_FALLBACK = "boot fallback: "
MOVE_FALLBACK = "move fallback: "

LEAST_PREPARED = 0.9
LEAST_BOUND = 0.7  # Many tests boot a server that must find no host.
MOST_FAILING_ON_STOCK = 10
LOG_LINES = 25


@dataclass
class Report:
    outcomes: Counter
    notes: list = field(default_factory=list)
    problems: list = field(default_factory=list)  # Each of them makes the run fail.

    def check_found(self, found, names):
        for module, traceback in found["broken"].items():
            self.problems.append(f"{module} cannot be imported.\n{traceback}")
        for name in names:
            if not selection.choose(found["tests"], [name]):
                self.problems.append(f"{name} is not the name of any test.")

    def __str__(self):
        passed, skipped = self.outcomes["passed"], self.outcomes["skipped"]
        total = f"nova: {passed} passed, {len(self.problems)} failed, {skipped} skipped"
        return "\n".join([*(f"FAILED: {each}\n" for each in self.problems), *self.notes, total])


def failures(results):
    return [test for test, result in results.items() if result["outcome"] == "failed"]


def of_stock(results):
    report = Report(Counter(result["outcome"] for result in results.values()))
    for test, result in results.items():
        if result["outcome"] in ("failed", "lost"):
            report.problems.append(f"{test} fails.\n{_end_of_log(result)}")
    return report


def of_ours(results, on_stock, listed, *, must_boot):
    """`on_stock` has stock Nova's results for our failures, and `listed` each known one's kind."""
    report, kinds = Report(Counter(result["outcome"] for result in results.values())), Counter()
    for test, result in results.items():
        if result["outcome"] == "lost":
            report.problems.append(f"{test} has lost its worker.\n{_end_of_log(result)}")
        elif result["outcome"] != "failed":
            if test in listed:
                report.problems.append(f"{test} is listed, but does not fail. Remove it.")
        elif test in on_stock and on_stock[test]["outcome"] == "failed":
            kinds["stock"] += 1
            report.notes.append(f"Fails on stock Nova too: {test}")
        elif test in listed:
            kinds[listed[test]] += 1
        else:
            report.problems.append(f"{test} fails, and is not listed.\n{_end_of_log(result)}")
    report.notes.append(
        f"Failures that do not count: {kinds['mock']} listed as mock, {kinds['fault']} listed as "
        f"fault, {kinds['stock']} on stock Nova too."
    )
    if kinds["stock"] > MOST_FAILING_ON_STOCK:
        report.problems.append(
            f"{kinds['stock']} tests fail on stock Nova too, so the environment is broken."
        )
    _check_boots(report, [Counter(each["counts"]) for each in results.values()], must_boot)
    return report


def _check_boots(report, by_test, must_boot):
    """If every boot fell back to stock Nova's path, every test would pass."""
    counts = sum(by_test, Counter())
    boots, prepared, bound = counts[BOOTS], counts[PREPARED], counts[BOUND]
    report.notes += [
        f"Boots: {boots} with a network, {counts[NO_NETWORK]} without.",
        f"On our path: {prepared} boots in {sum(bool(each[PREPARED]) for each in by_test)} tests, "
        f"of which we bound {bound}; and {counts[MOVES]} moves.",
        f"Boots that fell back: {_causes(counts, BOOT_FALLBACK)}.",
        f"Moves that fell back: {_causes(counts, MOVE_FALLBACK)}.",
    ]
    fell_back = sum(number for key, number in counts.items() if key.startswith(BOOT_FALLBACK))
    stayed = min(prepared, boots - fell_back)  # A boot can also fall back after it is prepared.
    if stayed < LEAST_PREPARED * boots or (must_boot and bound < max(1, LEAST_BOUND * boots)):
        report.problems.append(
            f"Too few boots took our path for this run to judge it: of {boots} with a network, "
            f"we prepared {prepared} and bound {bound}, and {fell_back} fell back."
        )


def _causes(counts, prefix):
    causes = [(key, number) for key, number in counts.most_common() if key.startswith(prefix)]
    return ", ".join(f"{number} {key.removeprefix(prefix)}" for key, number in causes) or "none"


def _end_of_log(result):
    return "\n".join(result["log"].strip().splitlines()[-LOG_LINES:])
