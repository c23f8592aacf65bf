"""portctl operation list, show and cancel."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from flows.model.errors import Code
from orchestrator.cli import base, labels, names, views
from orchestrator.cli.exits import Exit, UsageError
from orchestrator.store.rows import PAGE, Operation


def _code(text: str) -> str:
    if (name := text.strip().upper()) not in Code.__members__:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(sorted(Code))}")
    return name


class List(base.Lister):
    """List the newest operations, oldest first.

    If Nova's scheduler or a compute failed a boot, no operation has failed. Use `portctl explain`
    for such a boot.
    """

    ledger_only = True
    when_empty = "No operation matches."
    table_columns = ("id", "server", "kind", "state", "error", "caller", "started_at")
    columns = (*table_columns, "ended_at", "message", "request_id", "worker", "take_overs")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--server", help="list only this server's operations (name or id)")
        add = parser.add_mutually_exclusive_group().add_argument
        add("--running", action="store_true", help="list only the operations that have not ended")
        add("--failed", action="store_true", help="list only the operations that have failed")
        add(
            "--error", type=_code, metavar="CODE", help="list only those that failed with this code"
        )
        parser.add_argument(
            "--limit",
            type=int,
            default=100,
            metavar="N",
            help=f"how many to list, up to {PAGE} (default: 100)",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        if not 1 <= parsed_args.limit <= PAGE:
            raise UsageError(f"--limit must be from 1 to {PAGE}, not {parsed_args.limit}.")
        client, server, limit = self.client(), parsed_args.server, parsed_args.limit
        if server is not None:
            server = names.server_with_history(self, server) or server
        error = parsed_args.error or ("" if parsed_args.failed else None)
        found = client.list_operations(
            server, running=parsed_args.running, limit=limit, error=error
        )
        rows = [views.operation(each) for each in found]
        labels.add(self, parsed_args, rows)
        return self.rows(rows)


class Show(base.ShowOne):
    """Show an operation and its steps."""

    ledger_only = True
    columns = (*List.columns, "steps")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("id", metavar="ID", help="from `portctl operation list`")

    def fetch(self, operation_id: str) -> Operation:
        return self.client().get_operation(operation_id)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        found = self.fetch(parsed_args.id)
        return self.one(views.operation(found) | {"steps": views.steps(found.steps)})


class Cancel(Show):
    """Ask a running operation to stop and undo its work.

    An operation that cannot be undone, such as a release, continues. If the operation's worker
    has died and no port-conductor is running, run `portctl recover` to undo the work.
    """

    def fetch(self, operation_id: str) -> Operation:
        found = self.client().cancel_operation(operation_id)
        if not found.cancelled:
            self.warn(f"Operation {found.id} had already ended.")
            self.exit_code = Exit.FAILED
        return found
