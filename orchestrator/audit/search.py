"""An audit: scan for suspects, and report only what two careful readings agree on."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from orchestrator.audit import kinds
from orchestrator.audit.case import Case
from orchestrator.audit.finding import Finding
from orchestrator.audit.reading import Reader


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    passed_over: dict[Finding, str] = field(default_factory=dict)  # With what its server is doing.
    has_nova: bool = True


def audit(
    reader: Reader,
    settle: Callable[[], None],
    *,
    host: str | None = None,
    server: str | None = None,
    ids: Collection[str] | None = None,
) -> Report:
    """Writes nothing. Raises, and so concludes nothing, if any service cannot be asked.

    `settle` waits between the readings: Nova clears up after it has called a task complete.
    """
    report = Report(has_nova=reader.survey())
    if not report.has_nova:
        return report

    def judge(cases: Iterable[Case]) -> list[Finding]:
        found = []
        for case in cases:
            for finding in kinds.findings(case):
                if ids is not None and finding.id not in ids:
                    continue
                if case.busy:
                    report.passed_over[finding] = case.busy
                else:
                    found.append(finding)
        return found

    if server is not None:
        suspects = {reader.identify(server)}
        if host is not None:
            suspects &= reader.on_host(host)
    elif host is not None:
        suspects = reader.on_host(host)
    else:
        suspects = {finding.server for finding in judge(reader.scan())}
    if first := set(judge(reader.cases(sorted(suspects)))):
        settle()
        reader.survey()
        second = judge(reader.cases(sorted({finding.server for finding in first})))
        report.findings = [finding for finding in second if finding in first]
    return report
