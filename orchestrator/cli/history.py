"""portctl history."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from flows.model import Step
from flows.model.errors import Code, PortError
from orchestrator.cli import names, views
from orchestrator.cli.steps import StepLister
from orchestrator.store.rows import Operation


class History(StepLister):
    """List every step taken for a server or a port, even if it has been deleted.

    Use the request ID to find the same step in Neutron's and Placement's logs.
    """

    table_columns = (
        "time",
        "request_id",
        "operation",
        "step",
        "port",
        "host",
        "segment",
        "addresses",
        "result",
    )
    columns = (*table_columns, "server", "operation_id", "network", "detail", "seconds")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        group = parser.add_mutually_exclusive_group(required=True)
        group.add_argument("--server", help="the server's name or UUID")
        group.add_argument("--port", help="the port's name or id")

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        if parsed_args.server is None:
            return self.steps(parsed_args, self._of_port(parsed_args.port))
        server = names.server_with_history(self, parsed_args.server)
        if not (server and (operations := self.operations(server))):
            raise names.no_history(self, "server", parsed_args.server)
        rows = [
            _row(operation, step)
            for operation in operations
            for step in (*operation.steps, views.ending(operation))
        ]
        return self.steps(parsed_args, rows)

    def _of_port(self, port: str) -> list[views.Fields]:
        port = names.port(self, port)
        servers = {use.server for use in self.client().port_uses([port])}
        if not servers:
            raise PortError(Code.PORT_NOT_FOUND, f"The ledger has no history of port {port}.")
        operations = [each for server in sorted(servers) for each in self.operations(server)]
        return [
            _row(operation, step)
            for operation in sorted(operations, key=lambda each: each.started_at)
            for step in operation.steps
            if step.port == port
        ]


def _row(operation: Operation, step: Step) -> views.Fields:
    return views.step(step) | {
        "request_id": operation.request_id,
        "server": operation.server,
        "operation": operation.kind,
        "operation_id": operation.id,
    }
