"""portctl operation list, show and cancel."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from orchestrator.cli import base, views
from orchestrator.cli.exits import Exit, UsageError
from orchestrator.store.rows import PAGE, Operation


class List(base.Lister):
    """List the newest operations, oldest first."""

    table_columns = ("id", "server", "kind", "state", "error", "caller", "started_at")
    columns = (*table_columns, "ended_at", "message", "request_id", "worker", "take_overs")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--server", help="list only this server's operations")
        parser.add_argument(
            "--running", action="store_true", help="list only the operations that have not ended"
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
        found = self.client().list_operations(
            parsed_args.server, running=parsed_args.running, limit=parsed_args.limit
        )
        return self.rows(map(views.operation, found))


class Show(base.ShowOne):
    """Show an operation and its steps."""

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
