"""portctl show and list."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from flows.model import HandOff
from orchestrator.cli import arguments, base, views
from orchestrator.cli.text import Cell


class Show(base.ShowOne):
    """Show a server, with its ports as Neutron has them now."""

    columns = views.SERVER_FIELDS

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_server(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        return self.one(views.server(self.client().show(parsed_args.server)))


class List(base.Lister):
    """List the servers of all callers. This command reads only the ledger."""

    columns = views.SERVER_FIELDS
    table_columns = ("server", "host", "state", "caller", "ports", "move", "debts", "undecided")

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        return self.rows(map(_row, self.client().list_servers()))


def _row(hand_off: HandOff) -> views.Fields:
    ports = Cell(
        [views.port(each) for each in hand_off.ports],
        [" ".join([each.port.id, *views.addresses(each)]) for each in hand_off.ports],
    )
    return views.server(hand_off) | {"ports": ports}
