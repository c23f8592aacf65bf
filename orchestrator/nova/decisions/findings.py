"""What Nova's databases prove about a server that has no live row in any cell."""

from collections.abc import Set
from dataclasses import dataclass

from orchestrator.nova.verdicts import Finding


@dataclass(frozen=True)
class InstanceMapping:
    cell: str | None
    queued_for_delete: bool


def without_live_row(
    mapping: InstanceMapping | None, *, deleted_in: Set[str], silent: Set[str], requested: bool
) -> Finding:
    """`deleted_in` has the cells with a deleted row, and `silent` those that did not answer."""
    if mapping is None:
        return Finding(deleted=bool(deleted_in and not silent), unanswered=bool(silent))
    if mapping.cell is None:  # A server that is deleted before it has a cell never gets a row.
        return Finding(
            deleted=mapping.queued_for_delete, requested=requested, unanswered=bool(silent)
        )
    # A move between cells leaves a deleted row in the old cell, so only the mapped cell counts.
    return Finding(deleted=mapping.cell in deleted_in, unanswered=mapping.cell in silent)
