"""portctl drain-plan"""

import argparse
import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from orchestrator.cli import base, names
from orchestrator.cli.checking import Checker, named
from orchestrator.cli.exits import Exit, UsageError
from orchestrator.cli.text import Cell

if TYPE_CHECKING:
    from orchestrator.tools.planning.drain import Departure

MAX_HOSTS_SHOWN = 4
# From this version on, every kind of move takes a host, and the scheduler still checks that host.
COMPUTE_VERSION = ("--os-compute-api-version", "2.56")
MOVES = {"live": ("migrate", "--live-migration"), "cold": ("migrate",), "evacuate": ("evacuate",)}


class DrainPlan(Checker):
    """Show how and where each server on some hosts could move, or what blocks it.

    This moves nothing. The commands that would do so are printed under the table.
    """

    table_columns = (
        "server",
        "host",
        "movable",
        "method",
        "target",
        "targets",
        "port",
        "reason",
        "fix",
    )
    columns = (
        "server",
        "movable",
        "target",
        "targets",
        "port",
        "reason",
        "fix",
        "host",
        "method",
        "command",
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "host", metavar="HOST", help="a host to empty; not needed with --segment"
        ).required = False
        add("more_hosts", nargs="*", default=[], metavar="HOST", help="more hosts to empty")
        add(
            "--segment",
            action="append",
            default=[],
            help="empty every host of this segment (name, id or physical network); may be repeated",
        )
        add(
            "--without",
            action="append",
            default=[],
            metavar="HOST",
            help="do not use this host as a target; may be repeated",
        )

    def run(self, parsed_args: argparse.Namespace) -> int:
        self._wants_script = parsed_args.formatter == "table" and not parsed_args.columns
        return super().run(parsed_args)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        from orchestrator.tools.planning import drain

        given = [] if parsed_args.host is None else [parsed_args.host, *parsed_args.more_hosts]
        if not (given or parsed_args.segment):
            raise UsageError("Give a HOST or --segment.")
        hosts, plan = drain.plan(self.inventory(), given, parsed_args.without, parsed_args.segment)
        if not all(row.target for row in plan):
            self.exit_code = Exit.FAILED
        self.when_empty = f"There is no server on {', '.join(host.name for host in hosts)}."
        self._warn_about_downtime([row for row in plan if row.target])
        self._script = [
            f"# When {row.host} is powered off: {command}" if row.method == "evacuate" else command
            for row in plan
            if (command := self._command(row))
        ]
        self._script[:0] = [
            self._openstack("compute", "service", "set", "--disable", host.name, "nova-compute")
            for host in hosts
            if self._script and host.compute and host.compute.enabled
        ]
        return self.columns, [
            (
                named(row.server, row.server_name),
                Cell(bool(row.target), "yes" if row.target else "no"),
                row.target,
                Cell(row.targets, _brief(row.targets)),
                row.port,
                row.reason,
                row.fix,
                row.host,
                row.method,
                self._command(row),
            )
            for row in plan
        ]

    def _warn_about_downtime(self, moves: Sequence["Departure"]) -> None:
        if down := sorted({row.host for row in moves if row.method == "evacuate"}):
            self.warn(
                f"Power off {', '.join(down)} before you evacuate. If a guest still runs there, "
                "it would run twice. An evacuation does not keep local disks."
            )
        if any(row.method == "cold" for row in moves):
            self.warn("A cold migration restarts a server that is running.")

    def _command(self, row: "Departure") -> str | None:
        if not (row.target and row.method):
            return None
        host = f"--host={row.target}"
        if row.method not in MOVES:
            ours = row.caller == base.CALLER and names.could_be_in_ledger(row.server)
            return self.portctl("move", host, row.server) if ours else None
        server = (*COMPUTE_VERSION, "server")
        # `--wait` can wait for ever for a server that will not become active.
        wait = ["--wait"] if row.method == "cold" or row.state == "active" else []
        move = self._openstack(*server, *MOVES[row.method], host, *wait, row.server)
        confirm = self._openstack(*server, "resize", "confirm", row.server)
        return f"{move} && {confirm}" if row.method == "cold" else move

    def _openstack(self, *words: str) -> str:
        return shlex.join(["openstack", *self.cloud_options, *words])

    def produce_output(
        self,
        parsed_args: argparse.Namespace,
        column_names: Sequence[str],
        data: Iterable[Sequence[Any]],
    ) -> int:
        status = super().produce_output(parsed_args, column_names, data)
        if self._wants_script and self._script:
            for line in ("", *self._script):
                self.say(line)
        return status


def _brief(hosts: Sequence[str]) -> str:
    more = f" and {len(hosts) - MAX_HOSTS_SHOWN} more" if len(hosts) > MAX_HOSTS_SHOWN else ""
    return ", ".join(hosts[:MAX_HOSTS_SHOWN]) + more
