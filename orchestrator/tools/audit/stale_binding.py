"""STALE_BINDING: a move left an inactive binding, which blocks the next move to that host."""

from collections.abc import Iterator

from orchestrator.tools.audit.case import Case
from orchestrator.tools.audit.finding import Finding, Kind
from orchestrator.tools.audit.writer import Writer


def find(case: Case) -> Iterator[Finding]:
    for port in case.nics:
        for binding in case.inactive.get(port.id, ()):
            # An inactive binding on the server's own host is repaired as part of WRONG_HOST.
            if binding.host != case.host:
                yield case.finding(
                    Kind.STALE_BINDING,
                    port,
                    subject=binding.host,
                    expected=f"no binding on {binding.host}",
                    actual=f"inactive on {binding.host}",
                    action="delete-binding",
                )


def repair(finding: Finding, case: Case, writer: Writer) -> None:
    writer.delete_binding(case.port(finding.port), finding.subject)
