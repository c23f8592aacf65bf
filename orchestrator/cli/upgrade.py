"""portctl upgrade check."""

import argparse
import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from oslo_upgradecheck import upgradecheck

from flows.model import Stage
from flows.model.errors import PortError
from orchestrator.cli import base, exits, status
from orchestrator.cli.text import printable
from orchestrator.conductor.calls import GateStatus, Holdback
from orchestrator.monitoring.status import messages
from orchestrator.monitoring.status.messages import Result

LOG = logging.getLogger(__name__)

_CODES = {
    Result.WARN: upgradecheck.Code.WARNING,
    Result.FAIL: upgradecheck.Code.FAILURE,
    Result.NO_ANSWER: upgradecheck.Code.FAILURE,
}


def _verdict(stage: Stage, holdbacks: Sequence[Holdback]) -> upgradecheck.Result:
    reasons = "; ".join(f"{each.reason} (at most {each.stage})" for each in holdbacks)
    return upgradecheck.Result(
        upgradecheck.Code.WARNING if holdbacks else upgradecheck.Code.SUCCESS,
        printable(f"The stage is {stage}" + (f": {reasons}." if holdbacks else ".")),
    )


class _Checks(upgradecheck.UpgradeCommands):
    def __init__(self, gate: GateStatus | None, problems: Sequence[messages.Check]) -> None:
        self.results = []
        if gate:
            general = [each for each in gate.holdbacks if not each.only_resource_requests]
            self.results = [
                ("Plain ports", _verdict(gate.stage, general)),
                (
                    "Ports with a resource request",
                    _verdict(gate.resource_request_stage, gate.holdbacks),
                ),
            ]
        for each in problems:
            text = printable(f"{each.detail} {each.remedy}")
            self.results.append((each.name, upgradecheck.Result(_CODES[each.result], text)))
        self._upgrade_checks = tuple(
            (name, lambda _self, result=result: result) for name, result in self.results
        )


class Check(base.ShowOne):
    """Show the upgrade stage in force for Nova, and each host or setting that holds it back.

    It makes the checks of `portctl status` too. It exits 0 at stage bind if all is well, 1 if
    something holds the stage back or a check warns, 2 if a check fails or cannot be made, and 3 if
    a service cannot be reached.
    """

    columns = ("stage", "resource_request_stage", "result", "holdbacks", "problems")
    takes_nova_conf = True

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        found = status.ask(self)
        gate = found.gate
        problems = [each for each in found.checks if each.result in _CODES and each.name != "stage"]
        self._checks = _Checks(gate, problems)
        code = max(
            (each.code for _, each in self._checks.results), default=upgradecheck.Code.SUCCESS
        )
        unreachable = status.worst(problems) is Result.NO_ANSWER
        self.exit_code = exits.Exit.UNREACHABLE if unreachable else code
        return self.one(
            {
                "stage": gate and gate.stage.value,
                "resource_request_stage": gate and gate.resource_request_stage.value,
                "result": code.name.lower(),
                "holdbacks": [asdict(each) for each in gate.holdbacks] if gate else [],
                "problems": [asdict(each) for each in problems],
            }
        )

    def run(self, parsed_args: argparse.Namespace) -> int:
        try:
            return super().run(parsed_args)
        except PortError as error:
            if exits.status(error) is exits.Exit.UNREACHABLE:
                raise
            self.warn(exits.describe(error))
        except (exits.UsageError, BrokenPipeError):
            raise
        except Exception as error:  # Its text could hold anything, a password included.
            LOG.debug("The check stopped with an unexpected error.", exc_info=True)
            self.warn(f"INTERNAL: {type(error).__name__}. Run again with --debug.")
        return upgradecheck.Code.FAILURE  # To oslo.upgradecheck, 1 is only a warning.

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Sequence[str], data: Sequence[Any]
    ) -> int:
        if parsed_args.formatter != "table" or parsed_args.columns:
            return super().produce_output(parsed_args, column_names, data)
        self._checks.check()
        return 0
