"""portctl drain"""

import argparse
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

from flows.model.keepers import DRAIN_REQUEST
from orchestrator.cli import drain_plan
from orchestrator.cli.checking import Checker, named
from orchestrator.cli.exits import Exit, UsageError
from orchestrator.cli.text import Cell

MAX_PARALLEL = 64


class Drain(Checker):
    """Show how the servers would leave some hosts or subnets. With --apply, move them.

    You can stop the command at any time, and run it again.
    """

    table_columns = (
        "server",
        "method",
        "result",
        "old_host",
        "new_host",
        "old_addresses",
        "new_addresses",
    )
    columns = (*table_columns, "blockers", "fix")
    when_empty = "There is no server to move."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        drain_plan.add_host_arguments(parser)
        add = parser.add_argument
        add(
            "--subnet",
            action="append",
            default=[],
            help="move every server out of this subnet (name, id or CIDR); may be repeated",
        )
        add(
            "--readdress",
            action="store_true",
            help="give a server a new address if it cannot keep its own, unless its user chose it",
        )
        add(
            "--readdress-server",
            action="append",
            default=[],
            metavar="SERVER",
            help="allow a new address for this server, whoever chose it; may be repeated",
        )
        add(
            "--parallel",
            type=int,
            default=8,
            metavar="N",
            help="move this many servers at once (default: 8)",
        )
        add("--apply", action="store_true", help="make the moves (default: only show the plan)")

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        from orchestrator.tools.draining import batch
        from orchestrator.tools.draining.outcome import Result
        from orchestrator.tools.planning.scope import Wish

        wish = Wish(
            hosts=drain_plan.given_hosts(parsed_args),
            segments=parsed_args.segment,
            subnets=parsed_args.subnet,
            without=parsed_args.without,
            readdress=parsed_args.readdress,
            readdress_servers=parsed_args.readdress_server,
        )
        if not (wish.hosts or wish.segments or wish.subnets):
            raise UsageError("Give a HOST, --segment or --subnet.")
        if not 1 <= parsed_args.parallel <= MAX_PARALLEL:
            raise UsageError(f"--parallel must be from 1 to {MAX_PARALLEL}.")
        request_id = DRAIN_REQUEST + str(uuid.uuid4()).partition("-")[2]
        drain = batch.Drain(self.inventory(request_id), wish, request_id, self.warn)
        outcomes = drain.apply(parsed_args.parallel) if parsed_args.apply else drain.preview()
        if planned := [each for each in outcomes if each.result is Result.PLANNED]:
            if any(each.method == "cold" for each in planned):
                self.warn("A cold migration restarts a server that is running.")
            if any(each.method == "evacuate" for each in planned):
                self.warn("An evacuation does not keep local disks.")
            self.warn("Nothing was changed. To make these moves, add --apply.")
        self._left = [each for each in outcomes if each.blockers]
        if any(each.result not in (Result.PLANNED, Result.MOVED) for each in outcomes):
            self.exit_code = Exit.FAILED
        return self.columns, [
            (
                named(each.server.id, each.server.name),
                each.method,
                each.result,
                each.server.host or None,
                each.new_host,
                Cell(each.old_addresses, each.old_addresses),
                Cell(each.new_addresses, each.new_addresses),
                Cell(reasons := [*dict.fromkeys(b.reason for b in each.blockers)], reasons),
                drain_plan.fixes(each.blockers),
            )
            for each in outcomes
        ]

    def produce_output(
        self,
        parsed_args: argparse.Namespace,
        column_names: Sequence[str],
        data: Iterable[Sequence[Any]],
    ) -> int:
        status = super().produce_output(parsed_args, column_names, data)
        for each in self._left if parsed_args.formatter == "table" else ():
            self.say()
            self.say(f"{each.server.name} ({each.server.id})")
            for blocker in each.blockers:
                self.say_wrapped(f"  {blocker.reason}: ", blocker.fix)
        return status
