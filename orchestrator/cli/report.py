"""portctl report"""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from orchestrator.cli import base, ledger, moments, views
from orchestrator.cli.exits import Exit
from orchestrator.monitoring.observing.messages import Cause


class Show(base.ShowOne):
    """Compare what the service would have done with what stock Nova did, in observe mode.

    It changes nothing. It exits 1 if the service would have refused a boot that Nova served.

    It does not cover moves, or a boot that stays in BUILD because a stock conductor died. A boot is
    missing if no worker answered, or if 1,000 messages were already waiting in its conductor. A
    build that fails before the service has looked at its request gets no cause. `ports_remade`
    counts each build that got as far as its claim, so it can be too high if Neutron refused to
    create a port.
    """

    columns = (
        "since",
        "boots",
        "served",
        "builds_in_full_rack",
        "builds_in_wrong_rack",
        "builds_on_dead_agent",
        "ports_remade",
        "ports_leaked",
        "guarantees_unclaimed",
        "refused_early",
        "wrongly_refused",
        "left_to_nova",
        "not_judged",
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--since",
            type=moments.date_or_age,
            metavar="WHEN",
            help="only later boots: an age such as 30m, 12h or 7d, or a date in ISO 8601",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        from orchestrator.clients.inventory import Inventory
        from orchestrator.monitoring.observing import report

        ledger.require(self.conf)
        observations = self.client().observations(parsed_args.since or 0.0)
        found = report.build(observations, Inventory.of(self.cloud()))
        if not found.boots:
            self.warn(
                "No boot was observed. Set [port_orchestrator] observe in nova.conf, and send "
                "the conductors SIGHUP."
            )
        if found.wrongly_refused:
            self.exit_code = Exit.FAILED
        return self.one(
            {
                **vars(found),
                "since": views.moment(parsed_args.since),
                "builds_in_full_rack": found.wasted_builds[Cause.FULL_RACK],
                "builds_in_wrong_rack": found.wasted_builds[Cause.WRONG_RACK],
                "builds_on_dead_agent": found.wasted_builds[Cause.DEAD_AGENT],
                "ports_leaked": [asdict(each) for each in found.ports_leaked],
                "wrongly_refused": [asdict(each) for each in found.wrongly_refused],
            }
        )

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Sequence[str], data: Sequence[Any]
    ) -> int:
        if parsed_args.formatter != "table" or parsed_args.columns:
            return super().produce_output(parsed_args, column_names, data)
        fields = dict(zip(column_names, data, strict=True))
        leaked, refused = fields["ports_leaked"], fields["wrongly_refused"]
        for line in _TEXT.format_map(fields | {"leaked": len(leaked)}).splitlines():
            self.say(line)
        for each in leaked:
            self.say(f"{'':8}port {each['port']} of server {each['server']}")
        self.say()
        self.say(f"Boots that Nova served and that the service would have refused: {len(refused)}")
        for each in refused:
            self.say_wrapped(
                " " * 8, f"server {each['server']} of project {each['project']}: {each['reason']}"
            )
        return 0


_TEXT = """\
{boots:6}  boots were observed
{served:6}  of them were served by Nova
{left_to_nova:6}  of them would have been left to Nova
{not_judged:6}  of them were seen too late to be judged

The service would have saved:
{builds_in_full_rack:6}  builds in a rack that had no free address
{builds_in_wrong_rack:6}  builds in a rack that the server's network or address does not reach
{builds_on_dead_agent:6}  builds on a host whose Neutron agent was down
{refused_early:6}  waits for a boot that could not succeed
{guarantees_unclaimed:6}  servers that run without the QoS guarantee of their network
{ports_remade:6}  ports that were deleted and made again
{leaked:6}  ports that are left behind
"""
