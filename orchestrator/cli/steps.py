"""The base of the commands that list steps from the journal."""

import argparse
import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

from flows.model.errors import PortError
from orchestrator.cli import base, views
from orchestrator.cli.text import Cell
from orchestrator.store.rows import PAGE, Operation

SHORT_ID = 8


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
        """A table shows networks and segments by name, with the start of their ids."""
        if args.formatter == "table":
            names = self._names({row["network"] for row in rows if row["network"]})
            for row in rows:
                for key in ("network", "segment"):
                    if name := names.get(row[key]):
                        row[key] = Cell(row[key], f"{name} ({row[key][:SHORT_ID]})")
        return self.rows(rows)

    def _names(self, network_ids: set[str]) -> dict[str, str]:
        """Return no names if Neutron is down: the history must still be shown then."""
        names = {}
        with contextlib.suppress(PortError):
            found = self.cloud().network().networks(sorted(network_ids)) if network_ids else {}
            for network in found.values():
                names[network.id] = network.name
                for segment in network.segments:
                    names[segment.id] = segment.name or segment.physical_network or ""
        return names
