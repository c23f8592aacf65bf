"""portctl status"""

import argparse
import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from flows.model.errors import PortError
from orchestrator.cli import base, exits, ledger, tables, text, views
from orchestrator.cli.exits import Exit
from orchestrator.monitoring.status import cloud_checks, nova_checks, service_checks
from orchestrator.monitoring.status.messages import Check, Member, Result, Status
from orchestrator.store.database import Database

WORKER_SECONDS = 10.0  # A worker that is away must not delay Nova's part for long.


def ask(command: base.Command) -> Status:
    """Nova's part and the service's. Each is shown even if the other does not answer."""
    conf = command.conf
    found = _of_cloud(command) if conf.novas_file else _of_service(command)
    if found.has_nova and conf.conductor.backend == "neutron":
        nova = _of_nova(command, found.in_nova)
    else:
        nova = Status(gate=found.gate, checks=tuple(nova_checks.stage(found.gate)))
    return replace(
        found,
        gate=nova.gate,
        checks=found.checks + nova.checks,
        members=found.members + nova.members,
    )


def _of_nova(command: base.Command, in_nova: Sequence[Member]) -> Status:
    if not command.conf.has_transport:
        detail = "They cannot be asked, because [DEFAULT] transport_url is not set."
        check = Check("conductors", Result.WARN, detail, nova_checks.USE_NOVA_CONF)
        return Status(checks=(check,), members=tuple(in_nova))
    from orchestrator.monitoring.status.nova_bus import NovaBus  # It is slow to import.

    bus = NovaBus(command.transport, command.conf.nova_exchange, command.app.options.timeout)
    replies = bus.ask(lambda: in_nova)
    status = nova_checks.status(replies, in_nova)
    rollout = replies.ours and replies.ours.settings.rollout
    if rollout and (rollout.projects or rollout.networks) and command.has_account:
        chosen = partial(cloud_checks.chosen, command.cloud(), rollout)
        return replace(
            status, checks=(*status.checks, cloud_checks.attempt("rollout", "neutron", chosen))
        )
    return status


def _of_cloud(command: base.Command, *before: Check) -> Status:
    """The checks that a worker would make of the cloud, with portctl's own account."""
    cloud = None
    if command.conf.conductor.backend == "neutron" and command.has_account:
        cloud = command.cloud()
        account = cloud_checks.log_in(cloud)
        # With a named cloud, the account is the operator's own, and needs fewer roles.
        if not command.os_cloud and (lack := service_checks.lacking_roles(account)):
            before = (*before, Check("account", Result.FAIL, lack, f"{service_checks.GRANT}."))
        if error := account.error:
            result = Result.NO_ANSWER if PortError.from_fault(error).retryable else Result.FAIL
            remedy = "Check Keystone, and the account that portctl was given."
            cloud, before = None, (*before, Check("account", result, error.message, remedy))
    found = cloud_checks.run(cloud)
    return replace(found, checks=before + found.checks)


def _of_service(command: base.Command) -> Status:
    conf = command.conf
    if not conf.has_transport:
        can_work = conf.conductor.backend != "neutron" or command.has_account
        if can_work and not ledger.missing_file(conf):
            return command.client().status()
        return _of_cloud(command, *_ledger_format(command))
    try:
        client = command.over_the_bus()
        briefly = replace(client, timeout=min(client.timeout, WORKER_SECONDS))
        briefly.ping()
        command.require_named_cloud(briefly)
        return client.status()
    except PortError as error:
        if exits.status(error) is not Exit.UNREACHABLE:
            raise
        remedy = (
            "Check the broker, and that port-conductor runs and can reach its ledger. "
            "If you run no port-conductor, give portctl Nova's nova.conf."
        )
        silent = Check("bus", Result.NO_ANSWER, exits.describe(error), remedy)
    return _of_cloud(command, silent, *_ledger_format(command))


def _ledger_format(command: base.Command) -> Iterable[Check]:
    """A worker does not start on a ledger that is down or too old."""
    if not command.conf.database.connection or ledger.missing_file(command.conf):
        return
    try:
        with contextlib.closing(Database.from_conf(command.conf)) as database:
            yield service_checks.ledger(database.revision())
    except PortError as failure:
        remedy = "Check the database server, and [database] connection."
        yield Check("ledger", Result.FAIL, exits.describe(failure), remedy)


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
    """List the conductors, computes and workers, and check that they can do their work.

    Give Nova's nova.conf as --config-file, or port-conductor's file to check the service too.
    It exits 0 if all is well, 1 if a check warns or fails, and 3 if a service does not answer.
    """

    columns = ("result", "stage", "resource_request_stage", "members", "fallbacks", "checks")
    takes_nova_conf = True

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        status = ask(self)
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

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Sequence[str], data: Sequence[Any]
    ) -> int:
        if parsed_args.formatter != "table" or parsed_args.columns:
            return super().produce_output(parsed_args, column_names, data)
        fields = dict(zip(column_names, data, strict=True))
        self._table(parsed_args, fields["members"])
        for check in fields["checks"]:
            self.say_wrapped(f"{check['result']:<10}{check['name']:<12}", check["detail"])
            if check["remedy"]:
                self.say_wrapped(" " * 22, check["remedy"])
        self.say()
        if any(each["role"] == "worker" for each in fields["members"]):  # Only they count these.
            counts = ", ".join(f"{name} {count}" for name, count in fields["fallbacks"].items())
            self.say(f"Fallbacks to stock Nova in the last hour: {counts or 'none'}.")
        if fields["stage"]:
            self.say(
                f"The stage is {fields['stage']} for plain ports, and "
                f"{fields['resource_request_stage']} for ports with a resource request."
            )
        return 0

    def _table(self, parsed_args: argparse.Namespace, rows: list[dict[str, Any]]) -> None:
        if rows:
            cells = [[text.for_format(value, "table") for value in row.values()] for row in rows]
            tables.Fitted().emit_list(list(rows[0]), cells, self.app.stdout, parsed_args)
