"""portctl show and list."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from flows.checks import validation
from flows.model import HandOff, State
from flows.model.errors import Code, PortError
from orchestrator.cli import arguments, base, labels, names, views
from orchestrator.cli.exits import Exit
from orchestrator.cli.text import Cell
from orchestrator.store.rows import is_damaged
from orchestrator.tools.planning.names import shown


class Show(base.ShowOne):
    """Show a server, with its ports as Neutron has them now.

    For a server of Nova's, use `portctl explain` or `portctl history`.
    """

    columns = views.SERVER_FIELDS

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_server(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        self.check_ledger()
        if not names.could_be_in_ledger(parsed_args.server):  # Nova allows more names than we do.
            self.warn("For a server of Nova's, use `portctl explain` or `portctl history`.")
        return self.one(views.server(self.client().show(parsed_args.server)))


class List(base.Lister):
    """List the servers of the service's callers. A server must match every filter.

    A damaged record is always listed, and makes the exit code 1. For a server of Nova's, use
    `portctl explain` or `portctl history`.
    """

    ledger_only = True
    columns = views.SERVER_FIELDS
    table_columns = ("server", "host", "state", "caller", "ports", "move", "debts", "undecided")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        def add(option: str, meaning: str, **more: Any) -> None:
            help_text = f"list only the servers {meaning}; may be repeated"
            parser.add_argument(option, action="append", default=[], help=help_text, **more)

        add("--host", "on this host", type=str.strip)
        add("--project", "of this project (name or id)")
        add("--state", "in this state", type=str.lower, choices=[each.value for each in State])
        parser.add_argument(
            "--debt", action="store_true", help="list only the servers with unfinished clean-up"
        )

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        servers = list(self.client().list_servers())
        projects = {self._project(each, servers) for each in parsed_args.project}

        def matches(server: HandOff) -> bool:
            return (
                (not parsed_args.host or server.host in parsed_args.host)
                and (not projects or server.request.project_id in projects)
                and (not parsed_args.state or server.state in parsed_args.state)
                and (not parsed_args.debt or bool(server.debts))
            )

        for each in filter(is_damaged, servers):
            self.warn(each.undecided)
            self.exit_code = Exit.FAILED
        self.when_empty = ("No server matches." if servers else "The ledger has no servers.") + (
            " Nova's servers are not listed: use `portctl explain` or `portctl history` for those."
        )
        listed = [each for each in servers if matches(each) or is_damaged(each)]
        ids = {handed.port.network_id for each in listed for handed in each.ports}
        networks = labels.networks(self, parsed_args, ids)
        rows = [_row(each, networks) for each in listed]
        labels.add(self, parsed_args, rows)
        return self.rows(rows)

    def _project(self, name: str, servers: Sequence[HandOff]) -> str:
        if any(each.request.project_id == name for each in servers):
            return name
        if validation.is_uuid(name) or self.has_account:
            if found := names.project(self, name):
                return found
            advice = "Keystone shows no such name to this account."
        else:
            advice = "To look up a name, give an account."
        raise PortError(Code.PROJECT_NOT_FOUND, f"Project {shown(name)} is not known. {advice}")


def _row(hand_off: HandOff, networks: labels.Names) -> views.Fields:
    ports = Cell(
        [views.port(each) for each in hand_off.ports],
        [
            " ".join([networks.get(each.port.network_id) or each.port.id, *views.addresses(each)])
            for each in hand_off.ports
        ],
    )
    unknown = {"stage": None} if is_damaged(hand_off) else {}
    return views.server(hand_off) | {"ports": ports} | unknown
