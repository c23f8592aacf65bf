"""portctl reconcile"""

import argparse
from collections.abc import Sequence
from typing import Any

from orchestrator.cli import ledger
from orchestrator.cli.checking import Checker
from orchestrator.cli.exits import Exit


class Reconcile(Checker):
    """Compare the ledger with Neutron. With --apply, update it to match.

    In Neutron, it only deletes reserved ports that no record lists. It skips servers that are
    being built or moved.
    It also skips Nova's servers, of which the ledger has only the history.

    An adopted port is ours only if the ledger or its description says so. Each worker also deletes
    the unlisted reserved ports, every 10 minutes.
    """

    columns = ("kind", "server", "caller", "ledger", "cloud", "result", "detail")
    when_empty = "No difference was found."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--apply",
            action="store_true",
            help="update the ledger (default: only show the differences)",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        from orchestrator.tools.audit.reconciling import Reconciler, Result

        ledger.require(self.conf)
        reconciler = Reconciler(self.inventory(), self.client())
        self.show_status("Comparing the ledger with the cloud")
        found, rows = reconciler.differences(), []
        for done, each in enumerate(found):
            if parsed_args.apply and each.result is Result.PLANNED:
                self.show_status(f"Updating the ledger: {done} of {len(found)}")
                rows += reconciler.apply(each)
            else:
                rows.append(each)
        self.show_status("")
        if busy := {each.facts.server for each in rows if each.result is Result.BUSY}:
            self.warn_skipped(len(busy), "being built, moved or changed")
        if any(each.result is Result.PLANNED for each in rows):
            self.warn("Nothing was changed. To update the ledger, add --apply.")
        if any(each.remains for each in rows):
            self.exit_code = Exit.FAILED
        return self.columns, [
            (
                each.finding.kind.value,
                each.facts.server,
                each.caller or None,
                each.ledger,
                each.finding.actual,
                each.result.value,
                each.detail,
            )
            for each in rows
            if each.result is not Result.BUSY
        ]
