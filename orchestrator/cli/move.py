"""portctl move."""

import argparse

from flows.model import HandOff, MoveKind, MoveRequest
from orchestrator.cli import arguments
from orchestrator.cli.exits import UsageError
from orchestrator.cli.operating import Operating

CONFIRM, REVERT = "confirm", "revert"
ACTIONS = {
    MoveKind.LIVE: "bind the target beside the source, then cut over",
    MoveKind.EVACUATE: "leave a host that is down",
    MoveKind.SHELVE: "leave the host, and keep the ports",
    MoveKind.UNSHELVE: "give a shelved server a host again",
    CONFIRM: "end a move made with --no-confirm, on its target",
    REVERT: "end a move made with --no-confirm, back on its source",
}


class Move(Operating):
    """Move a server's ports and claim to another host, keeping every address.

    It is a cold migration unless an option says otherwise. The guest is yours to move.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_server(parser)
        group = parser.add_mutually_exclusive_group()
        for action, meaning in ACTIONS.items():
            group.add_argument(
                f"--{action}", dest="action", action="store_const", const=action, help=meaning
            )
        arguments.add_hosts(parser)
        arguments.add_resources(parser, "resize to this; name every class that the server needs")
        parser.add_argument(
            "--no-confirm", action="store_true", help="hold both hosts until --confirm or --revert"
        )

    def operate(self, args: argparse.Namespace) -> HandOff:
        action = args.action or MoveKind.COLD
        ending = action in (CONFIRM, REVERT)
        misplaced = {
            "--host": args.host and (ending or action is MoveKind.SHELVE),
            "--resource": args.resource and action is not MoveKind.COLD,
            "--no-confirm": args.no_confirm and ending,
        }
        for option, wrong in misplaced.items():
            if wrong:
                raise UsageError(f"{option} does not go with --{action}.")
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
