"""ORPHAN_PORT: Nova does not show a port's server."""

from collections.abc import Iterator

from flows.model import markers
from flows.model.resources import Port
from orchestrator.tools.audit.case import Case
from orchestrator.tools.audit.finding import Finding, Kind
from orchestrator.tools.audit.writer import Writer


def find(case: Case) -> Iterator[Finding]:
    for port in case.ports if case.server is None else ():
        manual = deletion_obstacle(case, port)
        # A port with no owner and no marker may be anybody's. Only the ledger can rule that out.
        if (port.device_id and port.device_owner) or markers.made_for(port, case.id) or not manual:
            yield case.finding(
                Kind.ORPHAN_PORT,
                port,
                expected="a server",
                actual="Nova has no such server",
                action="delete-port",
                manual=manual,
            )


def deletion_obstacle(case: Case, port: Port) -> str:
    """Return the manual command and the reason if repair must not delete the port, or else "".

    Before the ledger has been read, the result is always "", so that the port is examined again.
    """
    if case.reasons_to_keep is None:
        return ""
    if reason := case.reasons_to_keep[port.id]:
        return f"openstack port delete {port.id}  # {reason}"
    return ""


def repair(finding: Finding, case: Case, writer: Writer) -> None:
    writer.delete_port(case.port(finding.port))
