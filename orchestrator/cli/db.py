"""portctl db sync and purge. They open [database] connection themselves, never through RPC."""

import argparse
import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

from orchestrator.cli import base, ledger, moments
from orchestrator.store.database import Database
from orchestrator.store.journal import Journal
from orchestrator.store.observations import Observations
from orchestrator.store.owner import Owner
from orchestrator.system import RealSystem


class Sync(base.ShowOne):
    """Create the ledger, or migrate it to this release's format."""

    columns = ("ledger", "revision")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--forget-cloud",
            action="store_true",
            help="let the next worker name the ledger's cloud again, after Keystone's URL or the "
            "region's name has changed",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        with contextlib.closing(Database.from_conf(self.conf)) as database:
            database.sync()
            if parsed_args.forget_cloud:
                Owner(database).forget()
            return self.one({"ledger": database.name, "revision": database.revision()})


class Purge(base.ShowOne):
    """Delete the operations that ended before a date, and the history of released servers.

    It also deletes what observe mode recorded before that date.
    It never deletes the record of a current server, unfinished clean-up or a running operation.
    It keeps the history of a server of Nova's until that server is deleted.
    """

    columns = ("ledger", "purged")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--before",
            required=True,
            type=moments.date,
            metavar="DATE",
            help="ISO 8601, in UTC unless it has an offset",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        ledger.require(self.conf, direct=True)
        with contextlib.closing(Database.from_conf(self.conf)) as database:
            database.ensure_current()
            self.require_cloud(f"The ledger {database.name}", Owner(database).name)
            purged = Journal(database, RealSystem()).purge(parsed_args.before)
            Observations(database).purge(parsed_args.before)
            return self.one({"ledger": database.name, "purged": purged})
