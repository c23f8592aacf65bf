"""portctl allocate, reschedule and release."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from flows.model import HandOff, Request, Sighting
from flows.model.errors import Code
from orchestrator.cli import arguments, names, views
from orchestrator.cli.exits import Exit
from orchestrator.cli.operating import Operating

DRY_RUN_FIELDS = ("server", "host", "stage", "alternates", "error", "message", "steps")
VERDICTS = ("rule-out", "would-bind")


class Allocate(Operating):
    """Create or find a server's ports, pick a host that reaches them, and bind them there.

    It is safe to repeat: it then waits for the running operation, or shows the server.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_server(parser)
        parser.add_argument(
            "--project", required=True, help="the name or id of the project that owns the ports"
        )
        parser.add_argument(
            "--nic",
            action="append",
            default=[],
            help=f"{arguments.NIC_HELP}; may be repeated. Or give only `auto` or `none`. "
            "With no --nic, the project must have exactly one network, which is used",
        )
        arguments.add_security_groups(parser)
        arguments.add_resources(parser, "what to claim on the host")
        arguments.add_hosts(parser)
        parser.add_argument("--hostname", metavar="NAME", help="the ports' DNS name")
        parser.add_argument(
            "--dry-run",
            action="store_true",
            help="show which host would be chosen, and change nothing",
        )

    def operate(self, args: argparse.Namespace) -> HandOff:
        request = self._request(args)
        return self.client().allocate(request)

    def run(self, parsed_args: argparse.Namespace) -> int:
        if parsed_args.dry_run:
            self.columns = DRY_RUN_FIELDS
        return super().run(parsed_args)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        if not parsed_args.dry_run:
            return super().take_action(parsed_args)
        request = self._request(parsed_args)
        outcome = self.client().dry_run(request)
        hand_off = outcome.hand_off
        if hand_off is None:
            self.warn(f"{outcome.code}: {outcome.refusal}")
            unchecked = outcome.code in (Code.CREDENTIALS_REFUSED, Code.MISCONFIGURED)
            self.exit_code = Exit.UNREACHABLE if unchecked else Exit.FAILED
        return self.one(
            {
                "server": hand_off.server if hand_off else request.server,
                "host": hand_off.host if hand_off else None,
                "stage": hand_off.stage.value if hand_off else None,
                "alternates": hand_off.alternates if hand_off else (),
                "error": outcome.code,
                "message": outcome.refusal,
                "steps": views.steps([each for each in outcome.steps if each.name in VERDICTS]),
            }
        )

    def _request(self, args: argparse.Namespace) -> Request:
        (nics, mode), resources = arguments.nics(args.nic), arguments.resources(args.resource)
        project = names.project(self, args.project) or args.project
        return Request(
            server=args.server,
            project_id=project,
            nics=tuple(names.nic(self, each, project) for each in nics),
            mode=mode,
            security_groups=tuple(args.security_group),
            hostname=args.hostname,
            resources=resources,
            hosts=tuple(args.host),
        )


class Reschedule(Operating):
    """Move a server's ports to another host after a failed build. No guest may be running.

    Each port keeps its id and MAC. Its address changes only if the segment changes, and never
    if the user chose it. When every host has failed, the server is released.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_server(parser)

    def operate(self, args: argparse.Namespace) -> HandOff:
        return self.client().reschedule(args.server)


class Release(Operating):
    """Delete the ports created for a server, unbind the user's ports, and delete its claim.

    The exit code is 1 if the clean-up has not finished. It is safe to repeat.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_server(parser)
        parser.add_argument(
            "--project", help="the name or id of the server's project, if the ledger has lost it"
        )

    def operate(self, args: argparse.Namespace) -> HandOff:
        project = args.project and (names.project(self, args.project) or args.project)
        sighting = Sighting(host=None, ports={}, project_id=project) if project else None
        hand_off = self.client().release(args.server, sighting)
        if hand_off.debts:
            self.exit_code = Exit.FAILED
        elif not (hand_off.request.project_id or self._has_history(hand_off.server)):
            self.warn(f"Nothing is known of server {hand_off.server}, so nothing was released.")
        return hand_off

    def _has_history(self, server: str) -> bool:
        """A released server's record is gone, but its operations are not."""
        return any(each.kind != "release" for each in self.client().list_operations(server))
