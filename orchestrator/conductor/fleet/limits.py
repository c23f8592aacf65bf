"""Refuse a report that the ledger cannot hold, before anything is written."""

from collections.abc import Mapping

from flows.checks import validation
from flows.model.errors import Code, PortError
from orchestrator.conductor.fleet.messages import ConductorReport
from orchestrator.conductor.queries import LONGEST_REPORT

MAX_COUNTS = 100
LARGEST = 2**31


def _within(what: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise PortError(
            Code.INVALID_REQUEST, f"Invalid report: {what} must be from {least:.0f} to {most:.0f}."
        )


def check_counts(what: str, counts: Mapping[str, int]) -> None:
    _within(f"the number of {what}", len(counts), 0, MAX_COUNTS)
    for name, amount in counts.items():
        if validation.identifier("name", name) != name:
            raise PortError(Code.INVALID_REQUEST, "Invalid report: a name has spaces around it.")
        _within("each count", amount, 0, LARGEST)


def check_report(report: ConductorReport) -> None:
    _within("its seconds", report.seconds, 0, LONGEST_REPORT)
    _within("its batch", report.batch, 0, LARGEST)
    _within("its clock's error", report.clock_ahead, -LARGEST, LARGEST)
    check_counts("reasons", report.fallbacks)
    names = [report.process, report.service, report.host, report.release, *report.holdbacks]
    for cell in report.cells or ():
        names += [cell.id, cell.name, *(cell.computes or ())]
        for row in cell.conductors or ():
            names += [row.id, row.host]
            _within("the time since a heartbeat", row.silent_seconds, -LARGEST, LARGEST)
    for name in names:
        _within("the length of each name", len(name), 1, 255)
        if not name.isprintable():
            raise PortError(Code.INVALID_REQUEST, "Invalid report: a name is not printable.")
