"""portctl cleanup pause, resume and status. They work while the workers are down."""

import argparse
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from orchestrator.cli import base, ledger, views

if TYPE_CHECKING:
    from orchestrator.rpc.client import Client
    from orchestrator.store.rows import CleanupStatus


class Status(base.ShowOne):
    """Show whether background clean-up is paused, and how many servers are undecided."""

    columns = ("paused", "reason", "since", "undecided")

    def call(self, client: "Client", args: argparse.Namespace) -> "CleanupStatus":
        return client.cleanup_status()

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        from orchestrator.rpc.local import local_client

        direct = bool(self.conf.database.connection)
        ledger.require(self.conf, direct=direct)
        if direct:
            with local_client(self.conf, base.CALLER, timeout=self.app.options.timeout) as client:
                self.require_named_cloud(client)
                status = self.call(client, parsed_args)
        else:
            status = self.call(self.client(), parsed_args)
        return self.one(
            {
                "paused": status.paused,
                "reason": status.reason or None,
                "since": views.moment(status.since),
                "undecided": status.undecided,
            }
        )


class Pause(Status):
    """Stop background clean-up on every worker, until you run `portctl cleanup resume`.

    `portctl repair` also removes nothing during the pause. Requests from callers still run,
    including `release`. Nova's conductors have their own pause, in nova.conf.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--reason", default="", metavar="TEXT", help="the reason, for other operators to read"
        )

    def call(self, client: "Client", args: argparse.Namespace) -> "CleanupStatus":
        self.warn(
            "This does not pause Nova's conductors. For that, set [port_orchestrator] "
            "pause_cleanup in nova.conf, and send them SIGHUP."
        )
        return client.pause_cleanup(args.reason)


class Resume(Status):
    """Restart background clean-up after `cleanup pause`."""

    def call(self, client: "Client", args: argparse.Namespace) -> "CleanupStatus":
        return client.resume_cleanup()
