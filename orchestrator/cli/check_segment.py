"""portctl check-segment"""

import argparse
from collections.abc import Sequence
from typing import Any

from orchestrator.cli.checking import Checker
from orchestrator.cli.exits import Exit


class CheckSegment(Checker):
    """Check that a segment is ready: subnet, host mappings, aggregate, inventory and a bind.

    A host whose agent is down is only a warning, while another host is up. The probe creates, binds
    and deletes a port in the network's project, and sends no traffic. When a host's SR-IOV agent
    first reports, Neutron can drop the mappings of its switch agent. `hosts-mapped` then fails with
    the remedy, and `capacity` does not count the host.
    """

    columns = ("check", "host", "result", "detail")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("network", metavar="NETWORK", help="name or id")
        add("segment", metavar="SEGMENT", help="name, id or physical network")
        add("--probe", action="store_true", help="test each host by binding a temporary port on it")

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        from orchestrator.tools.planning import readiness

        checks = readiness.check(
            self.inventory(),
            parsed_args.network,
            parsed_args.segment,
            bind=parsed_args.probe,
        )
        if any(each.result is readiness.Result.FAIL for each in checks):
            self.exit_code = Exit.FAILED
        return self.columns, [
            (each.name, each.host, each.result.value, each.detail) for each in checks
        ]
