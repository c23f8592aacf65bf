"""portctl drain-plan"""

import argparse
from collections.abc import Sequence
from typing import Any

from orchestrator.cli.checking import Checker, named
from orchestrator.cli.exits import Exit
from orchestrator.cli.text import Cell

MAX_HOSTS_SHOWN = 4


class DrainPlan(Checker):
    """Show where each server on a host could move, or what blocks it. This moves nothing."""

    columns = ("server", "movable", "target", "targets", "port", "reason", "fix")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("host", metavar="HOST", help="the host to empty")
        add(
            "--without",
            action="append",
            default=[],
            metavar="HOST",
            help="do not use this host as a target; may be repeated",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        from orchestrator.planning import drain

        plan = drain.plan(self.inventory(), parsed_args.host, parsed_args.without)
        if not all(row.target for row in plan):
            self.exit_code = Exit.FAILED
        return self.columns, [
            (
                named(row.server, row.server_name),
                Cell(bool(row.target), "yes" if row.target else "no"),
                row.target,
                Cell(row.targets, _brief(row.targets)),
                row.port,
                row.reason,
                row.fix,
            )
            for row in plan
        ]


def _brief(hosts: Sequence[str]) -> str:
    more = f" and {len(hosts) - MAX_HOSTS_SHOWN} more" if len(hosts) > MAX_HOSTS_SHOWN else ""
    return ", ".join(hosts[:MAX_HOSTS_SHOWN]) + more
