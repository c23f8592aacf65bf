"""portctl drain-plan"""

import argparse
from collections.abc import Sequence
from typing import Any

from orchestrator.cli.checking import Checker, named
from orchestrator.cli.exits import Exit
from orchestrator.cli.text import Cell

SHOWN = 4


class DrainPlan(Checker):
    """Say which servers can leave a host, to where, and what blocks the rest. Moves nothing."""

    columns = ("server", "movable", "target", "targets", "port", "reason", "fix")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("host", metavar="HOST")
        add("--without", action="append", default=[], metavar="HOST", help="not there; repeatable")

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
    more = f" and {len(hosts) - SHOWN} more" if len(hosts) > SHOWN else ""
    return ", ".join(hosts[:SHOWN]) + more
