"""portctl subnet holders"""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from orchestrator.cli.checking import Checker, named
from orchestrator.cli.text import Cell


class Holders(Checker):
    """List each address of a subnet that is in use, with the port and the server that hold it.

    The holder `neutron` is a router, a floating IP or DHCP. `portctl repair` frees `forgotten`
    ports.
    """

    table_columns = ("address", "in_pool", "holder", "port", "server", "host")
    columns = (*table_columns, "project_id", "device_owner", "device_id", "status", "created_at")
    when_empty = "No address of the subnet is in use."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("subnet", metavar="SUBNET", help="name, id or CIDR")

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        from orchestrator.tools.planning import subnets

        cloud = self.inventory()
        found = subnets.holders(cloud, subnets.find(cloud, parsed_args.subnet))
        if any(each.kind is subnets.Kind.FORGOTTEN for each in found):
            self.warn(f"To free the forgotten ports, begin with {self.quote('audit')}.")
        vague = subnets.Kind.NEUTRON, subnets.Kind.OTHER
        return self.columns, [
            (
                each.address,
                Cell(each.in_pool, "yes" if each.in_pool else "no"),
                Cell(each.kind.value, each.kind in vague and port.device_owner or each.kind.value),
                named(port.id, port.name),
                named(each.server, each.server_name),
                port.host or None,
                port.project_id or None,
                port.device_owner or None,
                port.device_id or None,
                port.status,
                f"{port.created_at}Z" if port.created_at else None,
            )
            for each in found
            for port in [each.port]
        ]
