"""portctl audit"""

import argparse
import functools
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flows.model.errors import PortError
from orchestrator.cli import base, ledger, text
from orchestrator.cli.checking import Checker, named
from orchestrator.cli.exits import Exit, UsageError

if TYPE_CHECKING:
    from flows.reconcile.findings import Approval, Finding
    from orchestrator.rpc.client import Client
    from orchestrator.tools.audit.reading import Reader
    from orchestrator.tools.audit.review import Decision
    from orchestrator.tools.audit.search import Report

SUBJECT = ("id", "kind", "server", "port")
SETTLE_SECONDS = 10.0
LONGEST_SETTLE = 3600


class Audit(Checker):
    """Find where Nova, Neutron and Placement disagree. This command changes nothing.

    It reads each server that looks wrong twice more, and reports what both readings show. A busy
    server that looks wrong is named on standard error. The bindings of a server that is
    soft-deleted, or shelved and not offloaded, are not checked. A port of another project is never
    taken for a server's NIC. --server also takes the id of a deleted server.
    """

    columns: Sequence[str] = (*SUBJECT, "expected", "actual", "repair")
    when_empty = "No problem was found."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        self.add_search_arguments(parser)
        parser.add_argument(
            "--write-review",
            metavar="FILE",
            help="write the findings to this new file, in which you approve or acknowledge them",
        )

    def add_search_arguments(self, parser: argparse.ArgumentParser) -> None:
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
        add_review_argument(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        from orchestrator.tools.audit import repairs, review

        decisions, new_file = read_review(self, parsed_args), parsed_args.write_review
        if new_file is not None and (Path(new_file).exists() or not Path(new_file).parent.is_dir()):
            raise UsageError(
                f"--write-review needs a new file in an existing directory: {new_file}"
            )
        _, report = self.search(parsed_args)
        if new_file:
            review.write(new_file, self.cloud().name, report.findings, decisions, text.printable)
        if findings := self.unacknowledged(report, decisions):
            self.exit_code = Exit.FAILED
        self.warn_busy(report)
        return self.columns, [
            (
                *subject(each),
                each.expected,
                each.actual,
                f"manual: {repairs.advice(each)}" if each.kept else each.action.value,
            )
            for each in findings
        ]

    def search(
        self,
        args: argparse.Namespace,
        chosen: "Mapping[str, Approval] | None" = None,
        security_groups: Sequence[str] = (),
        *,
        only_chosen: bool = False,
    ) -> tuple["Reader", "Report"]:
        """`chosen` has the operator's approvals, by the id of the finding."""
        from orchestrator.tools.audit import search
        from orchestrator.tools.audit.reading import Reader

        if not 0 <= args.settle <= LONGEST_SETTLE:
            raise UsageError(f"--settle must be from 0 to {LONGEST_SETTLE} seconds.")

        def settle() -> None:
            self.show_status(f"Waiting {args.settle:g} s before checking the findings again")
            time.sleep(args.settle)

        reader = Reader(
            self.inventory(),
            functools.cache(self._ledger),
            self.progress,
            security_groups=security_groups,
        )
        ids = chosen if only_chosen else None
        report = search.audit(
            reader, settle, host=args.host, server=args.server, ids=ids, approved=chosen
        )
        self.show_status("")
        if report.remark:
            self.warn(report.remark)
            self.when_empty = ""
        return reader, report

    def unacknowledged(
        self, report: "Report", decisions: "Mapping[str, Decision]"
    ) -> "list[Finding]":
        left = [each for each in report.findings if decisions.get(each.id) != "acknowledge"]
        if known := len(report.findings) - len(left):
            self.warn(f"Left out {known} acknowledged finding{'s' * (known > 1)}.")
            self.when_empty = "No other problem was found."
        return left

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


def add_review_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--review",
        metavar="FILE",
        help="a file from `audit --write-review`; the findings that it acknowledges are left out",
    )


def read_review(command: base.Command, args: argparse.Namespace) -> "dict[str, Decision]":
    from orchestrator.tools.audit import review

    if args.review is None:
        return {}
    try:
        clouds, decisions = review.read(args.review)
    except PortError as error:
        raise UsageError(error.message) from None
    for name in clouds:
        if not command.cloud().is_named(name):
            raise UsageError(
                f"{args.review} is for the cloud at {name}, but the account is for "
                f"{command.cloud().name}. Nothing was done."
            )
    return decisions


def subject(finding: "Finding") -> tuple[object, ...]:
    return (
        finding.id,
        finding.kind.value,
        named(finding.server, finding.server_name),
        named(finding.port, finding.port_name),
    )
