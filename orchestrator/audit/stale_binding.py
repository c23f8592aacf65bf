"""STALE_BINDING: an inactive binding has outlived its move, and blocks the next to that host."""

from collections.abc import Iterator

from orchestrator.audit.case import Case
from orchestrator.audit.finding import Finding, Kind
from orchestrator.audit.writer import Writer


def find(case: Case) -> Iterator[Finding]:
    for port in case.nics:
        for binding in case.inactive.get(port.id, ()):
            # One on the server's own host is part of a WRONG_HOST.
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
