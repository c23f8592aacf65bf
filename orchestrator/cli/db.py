"""portctl db sync and purge. They open [database] connection themselves, never through RPC."""

import argparse
import contextlib
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from typing import Any

from orchestrator.cli import base
from orchestrator.store.database import Database
from orchestrator.store.journal import Journal
from orchestrator.system import RealSystem


class Sync(base.ShowOne):
    """Create the ledger, or migrate it to this release's format."""

    columns = ("ledger", "revision")

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        with contextlib.closing(Database.from_conf(self.conf)) as database:
            database.sync()
            return self.one({"ledger": database.name, "revision": database.revision()})


def _date(text: str) -> float:
    try:
        date = datetime.fromisoformat(text.strip().replace("Z", "+00:00"))  # For Python 3.10.
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a date such as 2026-01-31 or 2026-01-31T12:00+01:00"
        ) from None
    return (date if date.tzinfo else date.replace(tzinfo=timezone.utc)).timestamp()


class Purge(base.ShowOne):
    """Delete the operations that ended before a date, and the history of released servers.

    It never deletes the record of a current server, unfinished clean-up or a running operation.
    """

    columns = ("ledger", "purged")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--before",
            required=True,
            type=_date,
            metavar="DATE",
            help="ISO 8601, in UTC unless it has an offset",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        with contextlib.closing(Database.from_conf(self.conf)) as database:
            database.require_existing()
            database.ensure_current()
            purged = Journal(database, RealSystem()).purge(parsed_args.before)
            return self.one({"ledger": database.name, "purged": purged})
