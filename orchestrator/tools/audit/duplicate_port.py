"""DUPLICATE_PORT: a server has an extra port on a network, which its guest does not use."""

from collections.abc import Iterator

from orchestrator.tools.audit.case import Case
from orchestrator.tools.audit.finding import Finding, Kind
from orchestrator.tools.audit.orphan_port import deletion_obstacle
from orchestrator.tools.audit.writer import Writer


def find(case: Case) -> Iterator[Finding]:
    for port in case.duplicates:
        yield case.finding(
            Kind.DUPLICATE_PORT,
            port,
            expected="a NIC of the server",
            actual=f"the server has no NIC with MAC {port.mac_address}",
            action="delete-port",
            manual=deletion_obstacle(case, port),
        )


def repair(finding: Finding, case: Case, writer: Writer) -> None:
    writer.delete_port(case.port(finding.port))
