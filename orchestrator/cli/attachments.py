"""portctl attach and detach."""

import argparse

from flows.checks import validation
from flows.model import HandOff
from flows.model.errors import Code, PortError
from orchestrator.cli import arguments, names
from orchestrator.cli.exits import Exit, UsageError
from orchestrator.cli.operating import Operating
from orchestrator.tools.planning.names import only, shown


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
        if names.has_names(nic):
            nic = names.nic(self, nic, self.client().show(args.server).request.project_id)
        return self.client().attach(args.server, nic, args.security_group)


class Detach(Operating):
    """Remove one NIC. A port that was created for the server is deleted; any other is unbound.

    A port that the server does not have is not changed. The exit code is 1 if the port's
    clean-up has not finished.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_server(parser)
        parser.add_argument("port", nargs="?", metavar="PORT", help="the port's name or id")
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
        port = self._port(args.server, ports[0])
        hand_off = self.client().detach(args.server, port)
        if any(port in owed.subject for owed in hand_off.debts):
            self.exit_code = Exit.FAILED
        return hand_off

    def _port(self, server: str, name: str) -> str:
        if validation.is_uuid(name):
            return validation.resource_id("port", name)
        own = [each.port for each in self.client().show(server).ports]
        matches = {each.id: f"MAC {each.mac_address}" for each in own if name and each.name == name}
        if port := only("port", name, matches):
            return port
        raise PortError(Code.PORT_NOT_FOUND, f"Server {server} has no port named {shown(name)}.")
