"""portctl upgrade check."""

import argparse
import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from oslo_upgradecheck import upgradecheck

from flows.model import NOVA, Stage
from flows.model.errors import PortError
from orchestrator.cli import base, exits
from orchestrator.cli.text import printable
from orchestrator.conductor.calls import GateStatus, Holdback
from orchestrator.conductor.gate import Gate
from orchestrator.store.database import Database
from orchestrator.store.reports import Reports
from orchestrator.system import RealSystem


def _verdict(stage: Stage, holdbacks: Sequence[Holdback]) -> upgradecheck.Result:
    reasons = "; ".join(f"{each.reason} (at most {each.stage})" for each in holdbacks)
    return upgradecheck.Result(
        upgradecheck.Code.WARNING if holdbacks else upgradecheck.Code.SUCCESS,
        printable(f"The stage is {stage}" + (f": {reasons}." if holdbacks else ".")),
    )


class _Checks(upgradecheck.UpgradeCommands):
    def __init__(self, status: GateStatus) -> None:
        general = [each for each in status.holdbacks if not each.only_resource_requests]
        self.results = {
            "Plain ports": _verdict(status.stage, general),
            "Ports with a resource request": _verdict(
                status.resource_request_stage, status.holdbacks
            ),
        }
        self._upgrade_checks = tuple(
            (name, lambda _self, result=result: result) for name, result in self.results.items()
        )


class Check(base.ShowOne):
    """Show the upgrade stage in force for Nova, and each host or setting that holds it back.

    It exits 0 at stage bind, 1 if something holds the stage back, 2 if the check itself is
    refused, and 3 if a service cannot be reached.
    """

    columns = ("stage", "resource_request_stage", "result", "holdbacks")

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        status = self._status()
        self._checks = _Checks(status)
        code = max(result.code for result in self._checks.results.values())
        self.exit_code = code
        return self.one(
            {
                "stage": status.stage.value,
                "resource_request_stage": status.resource_request_stage.value,
                "result": code.name.lower(),
                "holdbacks": [asdict(each) for each in status.holdbacks],
            }
        )

    def _status(self) -> GateStatus:
        conf = self.conf
        credentials_not_needed = conf.has_transport or conf.conductor.backend != "neutron"
        if credentials_not_needed or conf.has_credentials or self.os_cloud:
            return self.client().gate(NOVA)
        # portctl cannot start a conductor without credentials, so ask the gate directly.
        with contextlib.closing(Database.from_conf(conf)) as database:
            database.ensure_current()
            gate = Gate(
                conf, Reports(database), RealSystem(), has_credentials=False, nova_hosts=tuple
            )
            return gate.status(NOVA)

    def run(self, parsed_args: argparse.Namespace) -> int:
        try:
            return super().run(parsed_args)
        except PortError as error:
            if exits.status(error) is exits.Exit.UNREACHABLE:
                raise
            self.warn(exits.describe(error))
            return upgradecheck.Code.FAILURE  # To oslo.upgradecheck, 1 is only a warning.

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Sequence[str], data: Sequence[Any]
    ) -> int:
        if parsed_args.formatter != "table" or parsed_args.columns:
            return super().produce_output(parsed_args, column_names, data)
        return self._checks.check()
