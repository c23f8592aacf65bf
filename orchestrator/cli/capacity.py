"""portctl capacity"""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from orchestrator.cli.checking import Checker, named
from orchestrator.cli.exits import Exit, UsageError
from orchestrator.cli.text import Cell
from orchestrator.tools.planning.rows import SegmentCapacity

if TYPE_CHECKING:
    from orchestrator.tools.planning.subnets import Count

BAR_WIDTH = 10
SUBNET_FIELDS = (
    "network",
    "segment",
    "subnet",
    "cidr",
    "total",
    "used",
    "free",
    "usage",
    "outside",
)


class Capacity(Checker):
    """Count each segment's free addresses, and how many more servers fit.

    The counts are Neutron's, for the allocation pools of the IP version that has the fewest free
    addresses. `outside` counts the addresses in use outside the pools. A segment that has only
    SLAAC has no counts.
    """

    columns: Sequence[str] = (
        *("network", "segment", "hosts_up", "total", "used", "free", "usage"),
        *("fits", "limit", "outside"),
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "network",
            nargs="?",
            metavar="NETWORK",
            help="name or ID (default: all routed networks)",
        )
        either = parser.add_mutually_exclusive_group().add_argument
        either("--flavor", help="also count how many servers of this flavor fit on the hosts")
        either("--by-subnet", action="store_true", help="list subnets in place of segments")
        add(
            "--min-free",
            type=int,
            default=0,
            metavar="N",
            help="exit 1 if a row has fewer than N free addresses",
        )

    def run(self, parsed_args: argparse.Namespace) -> int:
        if parsed_args.by_subnet:
            self.columns = SUBNET_FIELDS
        return super().run(parsed_args)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        if parsed_args.min_free < 0:
            raise UsageError("--min-free cannot be negative.")
        rows = (self._subnets if parsed_args.by_subnet else self._segments)(parsed_args)
        if not rows and parsed_args.network is None:
            self.warn("There is no routed network. Name another network to count its addresses.")
        return self.columns, rows

    def _segments(self, args: argparse.Namespace) -> list[Any]:
        from orchestrator.tools.planning.capacity import capacity

        rows = capacity(self.inventory(), args.network, args.flavor)
        for row in rows:
            where = f"{row.network_name or row.network} {row.segment_name}".strip()
            self._require(args.min_free, where, row.free)
            if row.segment and row.unmapped:
                check = self.quote("check-segment", row.network, row.segment)
                self.warn(f"{where} does not count {', '.join(row.unmapped)}. {check} says why.")
        return [_cells(row) for row in rows]

    def _subnets(self, args: argparse.Namespace) -> list[Any]:
        from orchestrator.tools.planning.subnets import counts

        rows = counts(self.inventory(), args.network)
        self.when_empty = "The network has no subnet." if args.network else ""
        for row in rows:
            where = f"{row.network.name or row.network.id} {row.subnet.cidr}"
            self._require(args.min_free, where, row.usage.free)
        return [_subnet_cells(row) for row in rows]

    def _require(self, least: int, where: str, free: int | None) -> None:
        if free is not None and free < least:
            self.warn(f"{where} has {free} free addresses, fewer than {least}.")
            self.exit_code = Exit.FAILED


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
        row.outside,
    )


def _subnet_cells(row: "Count") -> tuple[object, ...]:
    net, subnet, total, free = row.network, row.subnet, row.usage.total, row.usage.free
    segment = next((each for each in net.segments if each.id == subnet.segment_id), None)
    return (
        named(net.id, net.name),
        segment and named(segment.id, segment.label),
        named(subnet.id, row.name),
        subnet.cidr,
        total,
        total - free,
        free,
        _usage(total - free, total),
        row.usage.outside,
    )


def _usage(used: int | None, total: int | None) -> Cell | None:
    if used is None or not total:
        return None
    filled = used * BAR_WIDTH // total  # Rounded down, so that only a full segment looks full.
    return Cell(round(used / total, 4), f"[{'#' * filled:.<{BAR_WIDTH}}] {used * 100 // total:3}%")
