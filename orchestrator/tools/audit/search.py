"""Run an audit: scan the cloud, and report only what two further readings both show."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from flows.reconcile.facts import Facts
from flows.reconcile.findings import AUDITED, Approval, Finding
from flows.reconcile.plan import plan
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
    approved: Mapping[str, Approval] | None = None,
) -> Report:
    """Return the findings, and change nothing. Raise if any service does not answer.

    `settle` waits between the two readings, because Nova still cleans up for a short time after it
    reports that a task is complete.
    """
    if not reader.survey():
        return Report(remark="This cloud has no Nova, so there is nothing to compare.")
    report = Report()

    def findings_of(servers: Iterable[Facts]) -> list[Finding]:
        found = []
        for facts in servers:
            for finding in plan(facts, AUDITED, approved):
                if ids is not None and finding.id not in ids:
                    continue
                if facts.word.activity:
                    report.skipped[finding] = facts.word.activity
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
            suspects &= reader.holders_on(host) | reader.listed_on(host)
    else:
        holders = set() if host is None else reader.holders_on(host)
        scanned = reader.scan() if host is None else reader.scan_host(host)
        if ids is None:
            suspects = {finding.server for finding in findings_of(scanned)}
        else:  # The scan is rough, so it can give a server's finding another id.
            suspects = {facts.server for facts in scanned if plan(facts, AUDITED, approved)}
        suspects |= holders - {facts.server for facts in scanned}
    if first := set(findings_of(reader.read(sorted(suspects)))):
        settle()
        reader.survey()
        second = findings_of(reader.read(sorted({finding.server for finding in first})))
        report.findings = [finding for finding in second if finding in first]
    return report
