"""WRONG_ALLOCATION_KEY: a port's binding:profile does not name the provider that serves it."""

from collections.abc import Iterator

from orchestrator.tools.audit import rebinding, shares
from orchestrator.tools.audit.case import Case
from orchestrator.tools.audit.finding import Finding, Kind
from orchestrator.tools.audit.writer import Writer


def find(case: Case) -> Iterator[Finding]:
    # Skip ports on the wrong host or segment, because their own repair also writes the key.
    ports = [
        port
        for port in case.nics
        if port.resource_request.groups and port.host == case.host and not case.unrouted(port)
    ]
    if not ports:
        return
    matched, name = shares.match(case), case.trees.name
    for port in ports:
        if wrong := [each for each in matched.of(port) if each.met and each.named != each.provider]:
            yield case.finding(
                Kind.WRONG_ALLOCATION_KEY,
                port,
                expected=", ".join(name(each.provider or "") for each in wrong),
                actual=", ".join(name(each.named or "no provider") for each in wrong),
                action="set-allocation-key",
                manual=rebinding.obstacle(case, port),
            )


def repair(finding: Finding, case: Case, writer: Writer) -> None:
    rebinding.bind(case, case.port(finding.port), writer)
