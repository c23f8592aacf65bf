"""ORPHAN_PORT: Nova does not show a port's server."""

from collections.abc import Iterator

from flows.facts import Port
from orchestrator.audit.case import Case
from orchestrator.audit.finding import Finding, Kind
from orchestrator.audit.writer import Writer


def find(case: Case) -> Iterator[Finding]:
    for port in case.ports if case.server is None else ():
        manual = deletion_obstacle(case, port)
        # With no owner it could be any caller's, and in flight, unless the ledger says otherwise.
        if (port.device_id and port.device_owner) or not manual:
            yield case.finding(
                Kind.ORPHAN_PORT,
                port,
                expected="a server",
                actual="Nova has no such server",
                action="delete-port",
                manual=manual,
            )


def deletion_obstacle(case: Case, port: Port) -> str:
    """Before the ledger has been asked there is none, which makes the port a suspect."""
    if case.unproven is None:
        return ""
    if reason := case.unproven[port.id]:
        return f"openstack port delete {port.id}  # {reason}"
    return ""


def repair(finding: Finding, case: Case, writer: Writer) -> None:
    writer.delete_port(case.port(finding.port))
