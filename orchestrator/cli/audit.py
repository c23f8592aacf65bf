"""portctl audit"""

import argparse
import time
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from orchestrator.cli import ledger
from orchestrator.cli.checking import Checker, named
from orchestrator.cli.exits import Exit, UsageError

if TYPE_CHECKING:
    from orchestrator.rpc.client import Client
    from orchestrator.tools.audit.finding import Finding
    from orchestrator.tools.audit.reading import Reader
    from orchestrator.tools.audit.search import Report

SUBJECT = ("id", "kind", "server", "port")
SETTLE_SECONDS = 10.0
LONGEST_SETTLE = 3600


class Audit(Checker):
    """Find where Nova, Neutron and Placement disagree. This command changes nothing."""

    columns: Sequence[str] = (*SUBJECT, "expected", "actual", "repair")
    when_empty = "No problem was found."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("--host", help="check only the servers, ports and allocations on this host")
        add("--server", help="check only this server (name or id)")
        add(
            "--settle",
            type=float,
            default=SETTLE_SECONDS,
            metavar="SECONDS",
            help="report a disagreement only if it lasts this long (default: %(default).0f)",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        _, report = self.search(parsed_args)
        if report.findings:
            self.exit_code = Exit.FAILED
        self.warn_busy(report)
        return self.columns, [
            (*subject(each), each.expected, each.actual, each.repair) for each in report.findings
        ]

    def search(
        self, args: argparse.Namespace, ids: Collection[str] | None = None
    ) -> tuple["Reader", "Report"]:
        from orchestrator.tools.audit import search
        from orchestrator.tools.audit.reading import Reader

        if not 0 <= args.settle <= LONGEST_SETTLE:
            raise UsageError(f"--settle must be from 0 to {LONGEST_SETTLE} seconds.")

        def settle() -> None:
            self.show_status(f"Waiting {args.settle:g} s before checking the findings again")
            time.sleep(args.settle)

        reader = Reader(self.inventory(), self._ledger, self.progress, named=bool(ids))
        report = search.audit(reader, settle, host=args.host, server=args.server, ids=ids)
        self.show_status("")
        if report.remark:
            self.warn(report.remark)
            self.when_empty = ""
        return reader, report

    def warn_busy(self, report: "Report") -> None:
        """Name the servers whose findings were left out."""
        busy = {
            finding.server: f"{finding.server_name} ({finding.server}): {activity}".lstrip()
            for finding, activity in report.skipped.items()
        }
        if busy:
            self.warn_skipped(len(busy), "being built, moved or deleted")
        for line in sorted(busy.values()):
            self.warn(f"  {line}")

    def _ledger(self) -> "Client | None":
        """Return the conductor's client, or None if opening it would create an empty ledger."""
        absent = not self.conf.has_transport and ledger.missing_file(self.conf)
        return None if absent else self.client()


def subject(finding: "Finding") -> tuple[object, ...]:
    return (
        finding.id,
        finding.kind.value,
        named(finding.server, finding.server_name),
        named(finding.port, finding.port_name),
    )
