"""BINDING_FAILED: a port names its server's host, but Neutron has not bound it there."""

from collections.abc import Iterator

from orchestrator.tools.audit import rebinding
from orchestrator.tools.audit.case import Case
from orchestrator.tools.audit.finding import Finding, Kind
from orchestrator.tools.audit.writer import Writer


def find(case: Case) -> Iterator[Finding]:
    for port in case.nics:
        if port.host == case.host and not port.bound and not case.unrouted(port):
            yield case.finding(
                Kind.BINDING_FAILED,
                port,
                expected=f"bound on {case.host}",
                actual=port.vif_type,
                action="rebind",
                manual=rebinding.obstacle(case, port),
            )


def repair(finding: Finding, case: Case, writer: Writer) -> None:
    rebinding.bind(case, case.port(finding.port), writer)
