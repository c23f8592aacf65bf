"""Map each kind of drift to the module that finds and repairs it."""

from collections.abc import Iterator
from typing import Protocol

from orchestrator.tools.audit import (
    binding_failed,
    duplicate_port,
    leaked_allocation,
    missing_allocation,
    missing_port,
    orphan_port,
    stale_binding,
    wrong_allocation_key,
    wrong_host,
    wrong_segment,
)
from orchestrator.tools.audit.case import Case
from orchestrator.tools.audit.finding import Finding, Kind
from orchestrator.tools.audit.writer import Writer


class Drift(Protocol):
    def find(self, case: Case) -> Iterator[Finding]:
        """Check the case, assuming that no work on the server is in progress."""

    def repair(self, finding: Finding, case: Case, writer: Writer) -> None:
        """Make one write."""


MODULES: dict[Kind, Drift] = {
    Kind.STALE_BINDING: stale_binding,
    Kind.WRONG_SEGMENT: wrong_segment,
    Kind.WRONG_HOST: wrong_host,
    Kind.BINDING_FAILED: binding_failed,
    Kind.DUPLICATE_PORT: duplicate_port,
    Kind.ORPHAN_PORT: orphan_port,
    Kind.LEAKED_ALLOCATION: leaked_allocation,
    Kind.MISSING_ALLOCATION: missing_allocation,
    Kind.WRONG_ALLOCATION_KEY: wrong_allocation_key,
}
"""The kinds that can be repaired, in the order in which they are repaired."""


def findings(case: Case) -> list[Finding]:
    repairable = [finding for module in MODULES.values() for finding in module.find(case)]
    return [*missing_port.find(case), *repairable]
