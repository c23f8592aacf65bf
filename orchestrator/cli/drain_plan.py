"""portctl drain-plan"""

import argparse
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from orchestrator.cli import base, names
from orchestrator.cli.checking import Checker, named
from orchestrator.cli.exits import Exit, UsageError
from orchestrator.cli.text import Cell

if TYPE_CHECKING:
    from orchestrator.tools.planning.drain import Departure
    from orchestrator.tools.planning.methods import Blocker

MAX_HOSTS_SHOWN = 4
# From this version on, every kind of move takes a host, and the scheduler still checks that host.
COMPUTE_VERSION = ("--os-compute-api-version", "2.56")
MOVES = {"live": ("migrate", "--live-migration"), "cold": ("migrate",), "evacuate": ("evacuate",)}


def add_host_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("host", metavar="HOST", help="a host to empty; not needed with --segment").required = False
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


def given_hosts(args: argparse.Namespace) -> list[str]:
    return [] if args.host is None else [args.host, *args.more_hosts]


def fixes(blockers: "Sequence[Blocker]") -> Cell:
    lines = [each.fix for each in blockers]
    return Cell("; and ".join(lines) or None, lines)


class DrainPlan(Checker):
    """Show how and where each server on some hosts could move, or what blocks it.

    This moves nothing. The commands that would do so are printed under the table, and
    `portctl drain` makes the moves itself.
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
        "blockers",
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_host_arguments(parser)

    def run(self, parsed_args: argparse.Namespace) -> int:
        self._wants_script = parsed_args.formatter == "table" and not parsed_args.columns
        return super().run(parsed_args)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        from orchestrator.tools.planning import drain
        from orchestrator.tools.planning.scope import Wish

        given = given_hosts(parsed_args)
        if not (given or parsed_args.segment):
            raise UsageError("Give a HOST or --segment.")
        wish = Wish(hosts=given, segments=parsed_args.segment, without=parsed_args.without)
        scope, plan = drain.plan(self.inventory(), wish)
        if not all(row.movable for row in plan):
            self.exit_code = Exit.FAILED
        self.when_empty = f"There is no server on {', '.join(scope.leaving)}."
        self._warn_about_downtime([row for row in plan if row.target])
        self._script = [
            f"# When {row.server.host} is powered off: {command}"
            if row.method == "evacuate"
            else command
            for row in plan
            if (command := self._command(row))
        ]
        self._script[:0] = [
            self.openstack("compute", "service", "set", "--disable", name, "nova-compute")
            for name in scope.leaving
            if self._script and (compute := scope.hosts[name].compute) and compute.enabled
        ]
        return self.columns, [self._cells(row) for row in plan]

    def _cells(self, row: "Departure") -> tuple[Any, ...]:
        reasons = list(dict.fromkeys(each.reason for each in row.blockers))
        return (
            named(row.server.id, row.server.name),
            Cell(row.movable, "yes" if row.movable else "no"),
            row.target,
            Cell([*row.targets], _brief([*row.targets])),
            next((each.port for each in row.blockers if each.port), None),
            Cell(next(iter(reasons), None), reasons),
            fixes(row.blockers),
            row.server.host,
            row.method,
            self._command(row),
            reasons,
        )

    def _warn_about_downtime(self, moves: Sequence["Departure"]) -> None:
        if down := sorted({row.server.host for row in moves if row.method == "evacuate"}):
            self.warn(
                f"Power off {', '.join(down)} before you evacuate. If a guest still runs there, "
                "it would run twice. An evacuation does not keep local disks."
            )
        if any(row.method == "cold" for row in moves):
            self.warn("A cold migration restarts a server that is running.")
        if any(row.targets[row.target or ""] for row in moves):
            self.warn("Some servers would get a new address, with their owner's consent.")

    def _command(self, row: "Departure") -> str | None:
        if not (row.movable and row.method):
            return None
        key, host, server = row.server.id, f"--host={row.target}", (*COMPUTE_VERSION, "server")
        if row.method == "shelved":
            return self.openstack(*server, "shelve", "--offload", key)
        if row.method not in MOVES:
            ours = row.caller == base.CALLER and names.could_be_in_ledger(key)
            return self.portctl("move", host, key) if ours else None
        # `--wait` never returns from an evacuation, or for a server that will not become active.
        waits = row.method == "cold" or (row.method, row.server.state) == ("live", "active")
        move = self.openstack(*server, *MOVES[row.method], host, *["--wait"] * waits, key)
        confirm = self.openstack(*server, "resize", "confirm", key)
        return f"{move} && {confirm}" if row.method == "cold" else move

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
