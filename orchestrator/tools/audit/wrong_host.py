"""WRONG_HOST: a port is unbound, or is bound on a host other than its server's."""

from collections.abc import Iterator

from orchestrator.tools.audit import rebinding
from orchestrator.tools.audit.case import Case
from orchestrator.tools.audit.finding import Finding, Kind
from orchestrator.tools.audit.writer import Writer


def find(case: Case) -> Iterator[Finding]:
    for port in case.nics:
        if port.host != case.host and not case.unrouted(port):
            yield case.finding(
                Kind.WRONG_HOST,
                port,
                expected=case.host,
                actual=port.host or "no host",
                action="rebind",
                manual=rebinding.obstacle(case, port),
            )


def repair(finding: Finding, case: Case, writer: Writer) -> None:
    rebinding.bind(case, case.port(finding.port), writer)
