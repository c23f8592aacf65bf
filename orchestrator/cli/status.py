"""portctl status"""

import argparse
import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from flows.model import NOVA
from flows.model.errors import PortError
from orchestrator.cli import base, exits, ledger, text, views
from orchestrator.cli.exits import Exit
from orchestrator.conductor.fleet import fleet_checks
from orchestrator.conductor.fleet.messages import Check, Member, Result, Status
from orchestrator.conductor.gate import Gate
from orchestrator.rpc.fleet_client import FleetClient
from orchestrator.store.database import Database
from orchestrator.store.reports import Reports
from orchestrator.system import RealSystem


def ask(command: base.Command) -> Status:
    """The status from a worker, or as much of it as can be had without one."""
    conf = command.conf
    credentials_not_needed = conf.has_transport or conf.conductor.backend != "neutron"
    if not (credentials_not_needed or conf.has_credentials or command.os_cloud):
        # portctl cannot start a conductor without credentials, so ask the gate directly.
        with contextlib.closing(Database.from_conf(conf)) as database:
            database.ensure_current()
            gate = Gate(
                conf, Reports(database), RealSystem(), has_credentials=False, nova_hosts=tuple
            ).status(NOVA)
        return Status(gate=gate, checks=tuple(fleet_checks.stage(gate)))
    return FleetClient.of(command.client()).status()


def worst(checks: Iterable[Check]) -> Result:
    return max((Result.OK, *(each.result for each in checks)), key=list(Result).index)


def _member(member: Member) -> dict[str, Any]:
    return {
        "role": member.role,
        "name": member.name,
        "version": member.version,
        "cell": member.cell,
        "stage": member.stage,
        "state": "up" if member.up else "down",
        "last_report": views.moment(member.last_report),
    }


class Show(base.ShowOne):
    """List the workers, conductors and computes, and check that the service can do its work.

    It exits 0 if all is well, 1 if a check warns or fails, and 3 if a service does not answer.
    """

    columns = ("result", "stage", "resource_request_stage", "members", "fallbacks", "checks")

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        ledger.require(self.conf)
        try:
            status = ask(self)
        except PortError as error:
            if not (self.conf.has_transport and exits.status(error) is Exit.UNREACHABLE):
                raise
            status = Status(gate=None, checks=tuple(self._without_a_worker(error)))
        result, gate = worst(status.checks), status.gate
        self.exit_code = {Result.OK: Exit.DONE, Result.NO_ANSWER: Exit.UNREACHABLE}.get(
            result, Exit.FAILED
        )
        return self.one(
            {
                "result": result,
                "stage": gate and gate.stage,
                "resource_request_stage": gate and gate.resource_request_stage,
                "members": [_member(each) for each in status.members],
                "fallbacks": status.fallbacks,
                "checks": [asdict(each) for each in status.checks],
            }
        )

    def _without_a_worker(self, error: PortError) -> Iterable[Check]:
        """A worker does not start on a ledger that is down or too old, so look at that too."""
        remedy = "Check the broker, and that port-conductor runs and can reach its ledger."
        yield Check("bus", Result.NO_ANSWER, exits.describe(error), remedy)
        if not self.conf.database.connection or ledger.missing_file(self.conf):
            return
        try:
            with contextlib.closing(Database.from_conf(self.conf)) as database:
                yield fleet_checks.ledger(database.revision())
        except PortError as failure:
            remedy = "Check the database server, and [database] connection."
            yield Check("ledger", Result.FAIL, exits.describe(failure), remedy)

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Sequence[str], data: Sequence[Any]
    ) -> int:
        if parsed_args.formatter != "table" or parsed_args.columns:
            return super().produce_output(parsed_args, column_names, data)
        fields = dict(zip(column_names, data, strict=True))
        self._table(parsed_args, fields["members"])
        for check in fields["checks"]:
            self.say(f"{check['result']:<10}{check['name']:<12}{check['detail']}")
            if check["remedy"]:
                self.say(f"{'':<22}{check['remedy']}")
        if fields["stage"]:
            counts = ", ".join(f"{name} {count}" for name, count in fields["fallbacks"].items())
            self.say()
            self.say(f"Fallbacks to stock Nova in the last hour: {counts or 'none'}.")
            self.say(
                f"The stage is {fields['stage']} for plain ports, and "
                f"{fields['resource_request_stage']} for ports with a resource request."
            )
        return 0

    def _table(self, parsed_args: argparse.Namespace, rows: list[dict[str, Any]]) -> None:
        if rows:
            cells = [[text.for_format(value, "table") for value in row.values()] for row in rows]
            formatter: Any = self.formatter
            formatter.emit_list(list(rows[0]), cells, self.app.stdout, parsed_args)
