"""Apply a finding's repair: read, write once, and read again until it is gone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

from flows.errors import Code, PortError
from orchestrator.audit import kinds
from orchestrator.audit.finding import Finding, Kind
from orchestrator.audit.reading import Reader
from orchestrator.audit.writer import Writer

MAX_WRITES = 4
SEQUELS = {Kind.MISSING_ALLOCATION: Kind.WRONG_ALLOCATION_KEY}
"""A repair that leaves a finding of the second kind on its port goes on to repair that."""


class Result(StrEnum):
    PLANNED = "planned"
    REPAIRED = "repaired"
    GONE = "gone"
    MANUAL = "manual"
    SKIPPED = "skipped"
    FAILED = "failed"
    UNKNOWN = "unknown"  # A service could not be asked, so a write may or may not have happened.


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
    """In order, and no further once a service cannot be asked."""
    outcomes: list[Outcome] = []
    for finding in findings:
        if outcomes and outcomes[-1].result is Result.UNKNOWN:
            rest = findings[len(outcomes) :]
            return outcomes + [Outcome(each, Result.SKIPPED, "not tried") for each in rest]
        try:
            outcomes.append(_repair(reader, finding, log))
        except PortError as error:
            result = Result.UNKNOWN if error.retryable else Result.FAILED
            detail = f" ({error.detail})" if error.detail else ""
            outcomes.append(Outcome(finding, result, error.message + detail))
    return outcomes


def _repair(reader: Reader, finding: Finding, log: Callable[[str], None]) -> Outcome:
    writer = Writer(reader.cloud, lambda line: log(f"{finding.id} {finding.kind} {line}"))
    sequel = replace(finding, kind=SEQUELS.get(finding.kind, finding.kind)).id
    wrote = False
    for attempt in range(MAX_WRITES + 1):
        [case] = reader.cases([finding.server])
        if case.busy and not wrote:
            return Outcome(finding, Result.SKIPPED, f"the server is busy: {case.busy}")
        wanted = {finding.id, sequel} if wrote else {finding.id}
        now = next((each for each in kinds.findings(case) if each.id in wanted), None)
        if now is None:
            return Outcome(finding, Result.REPAIRED if wrote else Result.GONE)
        if case.busy:
            return Outcome(finding, Result.SKIPPED, f"the server has become busy: {case.busy}")
        if now.manual:
            return Outcome(finding, Result.MANUAL, now.manual)
        # Only what was seen to last is drift; anything else may be Nova's work in progress.
        if now.id == finding.id and (now.expected, now.actual) != (
            finding.expected,
            finding.actual,
        ):
            return Outcome(finding, Result.SKIPPED, f"it has changed to {now.actual}; audit again")
        if attempt == MAX_WRITES:
            break
        try:
            kinds.MODULES[now.kind].repair(now, case, writer)
            wrote = True
        except PortError as error:
            if error.code is not Code.CONCURRENT_UPDATE:
                raise
    return Outcome(finding, Result.FAILED, f"still so after {MAX_WRITES} attempts")
