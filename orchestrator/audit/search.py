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
    remark: str = ""  # Why there was nothing to compare.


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
    if not reader.survey():
        return Report(remark="This cloud has no Nova, so there is nothing to compare.")
    report = Report()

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
        key = reader.identify(server)
        suspects = {key} if key else set()
        if not key:
            report.remark = f"Nova has no server {server}, and nothing is left of one."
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
