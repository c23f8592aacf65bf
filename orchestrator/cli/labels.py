"""Put names beside the ledger's ids, in a table. If a service is down, its ids stay as they are."""

import argparse
import contextlib
from collections.abc import Callable, Collection, Sequence

from flows.checks import validation
from flows.model.errors import PortError
from orchestrator.cli import base, names, views
from orchestrator.cli.checking import named

MAX_SERVERS = 200  # Nova is asked for each one.

Names = dict[str, str]


def add(command: base.Command, args: argparse.Namespace, rows: Sequence[views.Fields]) -> None:
    if args.formatter != "table":
        return

    def ids(column: str) -> set[str]:
        return {key for row in rows if (key := row.get(column)) and validation.is_uuid(key)}

    found = _read(_networks, command, ids("network"))
    for column, reader in ("port", _ports), ("server", _servers):
        found |= _read(reader, command, ids(column)) if column in args.columns else {}
    for row in rows:
        for column in row.keys() & {"network", "segment", "port", "server"}:
            row[column] = named(row[column], found.get(row[column], ""))


def networks(command: base.Command, args: argparse.Namespace, ids: Collection[str]) -> Names:
    return _read(_networks, command, ids) if args.formatter == "table" else {}


def _read(
    reader: Callable[[base.Command, Collection[str]], Names],
    command: base.Command,
    ids: Collection[str],
) -> Names:
    with contextlib.suppress(PortError):
        return reader(command, sorted(ids)) if ids else {}
    return {}


def _networks(command: base.Command, ids: Collection[str]) -> Names:
    found = {}
    for network in command.cloud().network().networks(ids).values():
        found[network.id] = network.name
        found |= {each.id: each.label for each in network.segments}
    return found


def _ports(command: base.Command, ids: Collection[str]) -> Names:
    return {key: port.name for key, port in command.cloud().network().ports(ids).items()}


def _servers(command: base.Command, ids: Collection[str]) -> Names:
    from orchestrator.clients.inventory import read_each

    if len(ids) > MAX_SERVERS or not (nova := names.nova(command)):
        return {}
    return dict(zip(ids, read_each(nova.name_of, ids), strict=True))
