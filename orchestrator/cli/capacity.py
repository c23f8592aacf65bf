"""portctl capacity"""

import argparse
from collections.abc import Sequence
from typing import Any

from orchestrator.cli.checking import Checker, named
from orchestrator.cli.exits import Exit, UsageError
from orchestrator.cli.text import Cell
from orchestrator.tools.planning.rows import SegmentCapacity

BAR_WIDTH = 10


class Capacity(Checker):
    """Count each segment's free addresses, and how many more servers fit."""

    columns = ("network", "segment", "hosts_up", "total", "used", "free", "usage", "fits", "limit")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "network",
            nargs="?",
            metavar="NETWORK",
            help="name or ID (default: all routed networks)",
        )
        add("--flavor", help="also count how many servers of this flavor fit on the hosts")
        add(
            "--min-free",
            type=int,
            default=0,
            metavar="N",
            help="exit 1 if a segment has fewer than N free addresses",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        from orchestrator.tools.planning.capacity import capacity

        if parsed_args.min_free < 0:
            raise UsageError("--min-free cannot be negative.")
        rows = capacity(self.inventory(), parsed_args.network, parsed_args.flavor)
        if not rows:
            self.warn("There is no routed network. Name another network to count its addresses.")
        for row in rows:
            if row.free is not None and row.free < parsed_args.min_free:
                where = f"{row.network_name or row.network} {row.segment_name}".strip()
                self.warn(
                    f"{where} has {row.free} free addresses, fewer than {parsed_args.min_free}."
                )
                self.exit_code = Exit.FAILED
        return self.columns, [_cells(row) for row in rows]


def _cells(row: SegmentCapacity) -> tuple[object, ...]:
    return (
        named(row.network, row.network_name),
        named(row.segment, row.segment_name),
        Cell(row.hosts_up, f"{row.hosts_up}/{row.hosts}"),
        row.total,
        row.used,
        row.free,
        _usage(row.used, row.total),
        row.fits,
        row.limit,
    )


def _usage(used: int | None, total: int | None) -> Cell | None:
    if used is None or not total:
        return None
    filled = used * BAR_WIDTH // total  # Rounded down, so that only a full segment looks full.
    return Cell(round(used / total, 4), f"[{'#' * filled:.<{BAR_WIDTH}}] {used * 100 // total:3}%")
