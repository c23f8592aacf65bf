"""Run an audit: scan the cloud, and report only what two further readings both show."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from orchestrator.tools.audit import kinds
from orchestrator.tools.audit.case import Case
from orchestrator.tools.audit.finding import Finding
from orchestrator.tools.audit.reading import Reader


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    # The findings whose server is busy, each with what the server is doing.
    skipped: dict[Finding, str] = field(default_factory=dict)
    remark: str = ""  # Why there was nothing to compare.


def audit(
    reader: Reader,
    settle: Callable[[], None],
    *,
    host: str | None = None,
    server: str | None = None,
    ids: Collection[str] | None = None,
) -> Report:
    """Return the findings, and change nothing. Raise if any service does not answer.

    `settle` waits between the two readings, because Nova still cleans up for a short time after it
    reports that a task is complete.
    """
    if not reader.survey():
        return Report(remark="This cloud has no Nova, so there is nothing to compare.")
    report = Report()

    def findings_of(cases: Iterable[Case]) -> list[Finding]:
        found = []
        for case in cases:
            for finding in kinds.findings(case):
                if ids is not None and finding.id not in ids:
                    continue
                if case.busy:
                    report.skipped[finding] = case.busy
                else:
                    found.append(finding)
        return found

    if server is not None:
        key = reader.identify(server)
        suspects = {key} if key else set()
        if not key:
            report.remark = (
                f"Nova has no server {server}, and no port or allocation is left for it."
            )
        if host is not None:
            suspects &= reader.on_host(host)
    elif host is not None:
        suspects = reader.on_host(host)
    else:
        suspects = {finding.server for finding in findings_of(reader.scan())}
    if first := set(findings_of(reader.cases(sorted(suspects)))):
        settle()
        reader.survey()
        second = findings_of(reader.cases(sorted({finding.server for finding in first})))
        report.findings = [finding for finding in second if finding in first]
    return report
