"""Apply repairs. Each one reads, makes one write, and reads again, until the finding is gone."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from flows.model.enums import StrEnum
from flows.model.errors import Code, PortError
from orchestrator.tools.audit import kinds
from orchestrator.tools.audit.finding import Finding, Kind
from orchestrator.tools.audit.reading import Reader
from orchestrator.tools.audit.writer import Writer

MAX_WRITES = 4


class Result(StrEnum):
    PLANNED = "planned"
    REPAIRED = "repaired"
    GONE = "gone"
    MANUAL = "manual"
    SKIPPED = "skipped"
    FAILED = "failed"
    UNKNOWN = "unknown"  # A service did not answer, so a write may or may not have happened.


@dataclass(frozen=True)
class Outcome:
    finding: Finding
    result: Result
    detail: str = ""

    @property
    def remains(self) -> bool:
        return self.result not in (Result.REPAIRED, Result.GONE)


def plan(finding: Finding) -> Outcome:
    if finding.manual:
        return Outcome(finding, Result.MANUAL, finding.manual)
    return Outcome(finding, Result.PLANNED, f"from {finding.actual} to {finding.expected}")


def apply(reader: Reader, findings: list[Finding], log: Callable[[str], None]) -> list[Outcome]:
    """Repair the findings in order. Stop as soon as a service does not answer."""
    outcomes: list[Outcome] = []
    for finding in findings:
        if outcomes and outcomes[-1].result is Result.UNKNOWN:
            rest = findings[len(outcomes) :]
            return outcomes + [
                Outcome(each, Result.SKIPPED, "not tried, because a service did not answer")
                for each in rest
            ]
        try:
            outcomes.append(_repair(reader, finding, log))
        except PortError as error:
            result = Result.UNKNOWN if error.retryable else Result.FAILED
            detail = f" ({error.detail})" if error.detail else ""
            outcomes.append(Outcome(finding, result, error.message + detail))
    return outcomes


def _repair(reader: Reader, finding: Finding, log: Callable[[str], None]) -> Outcome:
    def say(line: str) -> None:
        log(f"{finding.id} {finding.kind} {line}")

    attempts: Counter[str] = Counter()
    wrote = False
    while True:
        [case] = reader.cases([finding.server])
        if case.busy and not wrote:
            return Outcome(finding, Result.SKIPPED, f"the server is busy: {case.busy}")
        left = [
            each
            for each in kinds.findings(case)
            if each.id == finding.id or (wrote and _is_part_of_repair(each, finding))
        ]
        if not left:
            return Outcome(finding, Result.REPAIRED if wrote else Result.GONE)
        now = min(left, key=lambda each: bool(each.manual))
        if case.busy:
            return Outcome(finding, Result.SKIPPED, f"the server has become busy: {case.busy}")
        if now.manual:
            return Outcome(finding, Result.MANUAL, now.manual)
        # Repair only what the audit saw twice. Anything else may be Nova's work in progress.
        if now.id == finding.id and (now.expected, now.actual) != (
            finding.expected,
            finding.actual,
        ):
            return Outcome(
                finding,
                Result.SKIPPED,
                f"the finding has changed to {now.actual}; run the audit again",
            )
        if attempts[now.id] == MAX_WRITES:
            return Outcome(
                finding, Result.FAILED, f"the problem remains after {MAX_WRITES} attempts"
            )
        attempts[now.id] += 1
        writer = Writer(reader.cloud, say, reader.ledger(), case.id, case.sign)
        try:
            kinds.MODULES[now.kind].repair(now, case, writer)
            wrote = True
        except PortError as error:
            if error.code is Code.CLEANUP_PAUSED:
                return Outcome(finding, Result.SKIPPED, error.message)
            if error.code is not Code.CONCURRENT_UPDATE:
                raise


def _is_part_of_repair(sequel: Finding, first: Finding) -> bool:
    """Whether `sequel` is part of the repair of `first`.

    A missing allocation is repaired only when each affected port has its resources, and names their
    provider.
    """
    return (
        first.kind is Kind.MISSING_ALLOCATION
        and sequel.kind in (Kind.MISSING_ALLOCATION, Kind.WRONG_ALLOCATION_KEY)
        and first.port in (None, sequel.port)
    )
