"""portctl move."""

import argparse

from flows.model import HandOff, MoveKind, MoveRequest
from orchestrator.cli import arguments
from orchestrator.cli.exits import UsageError
from orchestrator.cli.operating import Operating

CONFIRM, REVERT = "confirm", "revert"
ACTIONS = {
    MoveKind.LIVE: "live migration: bind the ports on both hosts, then switch to the target",
    MoveKind.EVACUATE: "move away from a host that is down",
    MoveKind.SHELVE: "unbind the ports from the host, but keep them",
    MoveKind.UNSHELVE: "give a shelved server a host again",
    CONFIRM: "finish a move that was started with --no-confirm",
    REVERT: "undo a move that was started with --no-confirm",
}


class Move(Operating):
    """Move a server's ports and claim to another host, keeping every address.

    It is a cold migration unless an option says otherwise. You must move the guest yourself.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_server(parser)
        group = parser.add_mutually_exclusive_group()
        for action, meaning in ACTIONS.items():
            group.add_argument(
                f"--{action}", dest="action", action="store_const", const=action, help=meaning
            )
        arguments.add_hosts(parser)
        arguments.add_resources(
            parser, "resize to these resources; give every class that the server needs"
        )
        parser.add_argument(
            "--no-confirm",
            action="store_true",
            help="keep the claims on both hosts until --confirm or --revert",
        )

    def operate(self, args: argparse.Namespace) -> HandOff:
        action = args.action or MoveKind.COLD
        ending = action in (CONFIRM, REVERT)
        misplaced = {
            "--host": args.host and (ending or action is MoveKind.SHELVE),
            "--resource": args.resource and action not in (MoveKind.COLD, MoveKind.UNSHELVE),
            "--no-confirm": args.no_confirm and ending,
        }
        for option, wrong in misplaced.items():
            if wrong:
                raise UsageError(f"{option} cannot be used with --{action}.")
        if action == CONFIRM:
            return self.client().finish_move(args.server)
        if action == REVERT:
            return self.client().abort_move(args.server)
        request = MoveRequest(
            kind=MoveKind(action),
            hosts=tuple(args.host),
            resources=arguments.resources(args.resource) or None,
        )
        return self.client().move(args.server, request, finish=not args.no_confirm)
