"""The base of the commands that list steps from the journal."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from orchestrator.cli import base, labels, views
from orchestrator.store.rows import PAGE, Operation


class StepLister(base.Lister):
    ledger_only = True

    def operations(self, server: str) -> list[Operation]:
        found = self.client().list_operations(server, limit=PAGE)
        if len(found) == PAGE:
            self.warn(f"Only the newest {PAGE} operations of server {server} are shown.")
        return found

    def steps(
        self, args: argparse.Namespace, rows: Sequence[views.Fields]
    ) -> tuple[Sequence[str], Iterable[Any]]:
        labels.add(self, args, rows)
        return self.rows(rows)
