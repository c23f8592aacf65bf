"""portctl attach and detach."""

import argparse

from flows.checks import validation
from flows.model import HandOff
from orchestrator.cli import arguments
from orchestrator.cli.exits import Exit, UsageError
from orchestrator.cli.operating import Operating


class Attach(Operating):
    """Add a NIC after the server's other NICs, and bind it on the server's host."""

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
    """Remove one NIC. A port that was created for the server is deleted; any other is unbound.

    A port that the server does not have is not changed. The exit code is 1 if the port's
    clean-up has not finished.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_server(parser)
        parser.add_argument("port", nargs="?", metavar="PORT", help="the port's id")
        parser.add_argument(
            "--port",
            dest="ports",
            action="append",
            default=[],
            metavar="PORT",
            help="another way to give PORT",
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
