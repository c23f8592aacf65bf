"""portctl publish-audit"""

import argparse
from collections import Counter
from collections.abc import Sequence
from typing import Any

from orchestrator.cli import audit, ledger


class PublishAudit(audit.Audit):
    """Audit the whole cloud, and store the number of findings for the workers' metrics.

    It exits 0 when the numbers are stored, whatever they are. Run it from a timer.
    """

    columns: Sequence[str] = ("kind", "findings")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.set_defaults(host=None, server=None, settle=audit.SETTLE_SECONDS)
        audit.add_review_argument(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        from flows.reconcile.findings import AUDITED

        ledger.require(self.conf)
        decisions = audit.read_review(self, parsed_args)
        _, report = self.search(parsed_args)
        found = Counter(each.kind for each in self.unacknowledged(report, decisions))
        findings = {kind.value: found[kind] for kind in AUDITED}
        self.client().report_audit(findings)
        return self.columns, list(findings.items())
