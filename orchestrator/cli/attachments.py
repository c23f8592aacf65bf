"""portctl attach and detach."""

import argparse

from flows import validation
from flows.model import HandOff
from orchestrator.cli import arguments
from orchestrator.cli.exits import Exit, UsageError
from orchestrator.cli.operating import Operating


class Attach(Operating):
    """Add one NIC to a server, as its last, and bind it on the server's host."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_server(parser)
        parser.add_argument("--nic", action="append", required=True, help=arguments.NIC_HELP)
        arguments.add_security_groups(parser)

    def operate(self, args: argparse.Namespace) -> HandOff:
        if len(args.nic) > 1:
            raise UsageError("Attach one --nic at a time.")
        nic = arguments.nic(args.nic[0])
        return self.client().attach(args.server, nic, args.security_group)


class Detach(Operating):
    """Remove one NIC: delete the port if it was made for the server, or else hand it back.

    A port that the server does not have is left alone. It exits 1 while the port's clean-up is
    owed.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_server(parser)
        parser.add_argument("port", nargs="?", metavar="PORT", help="the port's id")
        parser.add_argument(
            "--port", dest="ports", action="append", default=[], metavar="PORT", help="the same"
        )

    def operate(self, args: argparse.Namespace) -> HandOff:
        ports = args.ports if args.port is None else [args.port, *args.ports]
        if len(ports) != 1:
            raise UsageError("Name one port.")
        port = validation.resource_id("port", ports[0])
        hand_off = self.client().detach(args.server, port)
        if any(port in owed.subject for owed in hand_off.debts):
            self.exit_code = Exit.FAILED
        return hand_off
