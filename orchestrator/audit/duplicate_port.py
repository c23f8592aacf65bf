"""DUPLICATE_PORT: a server has an extra port on a network, which its guest does not use."""

from collections.abc import Iterator

from orchestrator.audit.case import Case
from orchestrator.audit.finding import Finding, Kind
from orchestrator.audit.orphan_port import deletion_obstacle
from orchestrator.audit.writer import Writer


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
