"""portctl explain."""

import argparse
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from flows.checks import validation
from flows.model import NOVA, Step, markers
from flows.model.errors import Code, PortError
from flows.model.markers import named_server
from flows.model.resources import Port
from orchestrator.cli import exits, ledger, names, status, views
from orchestrator.cli.exits import UsageError
from orchestrator.cli.steps import StepLister
from orchestrator.clients.inventory import Inventory
from orchestrator.clients.server_details import Boot
from orchestrator.store.rows import Operation
from orchestrator.tools.audit.reading import Reader
from orchestrator.tools.planning import boots, ports
from orchestrator.tools.planning.verdict import Judge, Verdict

CLAIM, BIND_ALL, BIND_ONE = "claim-host", "bind-ports", "bind"
ALWAYS_SHOWN = ("rule-out", "take-over", "lapse", "owe")
NOW = "now"  # The operation of a verdict's row.


class Explain(StepLister):
    """Say what is wrong with a server of Nova's now, and what to do. Then show its history.

    The history has each attempt on a host, each host and segment that was ruled out, and each
    failed action. The last row says how the boot ended. For a port, it says why it has no address.

    Only the ledger can show that one of several NICs is missing, because Nova soon forgets a
    deleted port. The reason for each failed build is kept until Nova's rows are archived. For a
    boot on a stock conductor, search that conductor's log for the id that `-c request_id` shows.
    """

    table_columns = (
        "operation",
        "attempt",
        "step",
        "host",
        "network",
        "segment",
        "result",
        "detail",
    )
    columns = (
        *table_columns[:-1],
        *("seconds", "detail", "time", "port", "addresses", "operation_id", "request_id", "fix"),
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("server", metavar="SERVER", help="the name or id of a server or port").required = False
        add("--port", help="the name or id of a port, in place of SERVER")

    def run(self, parsed_args: argparse.Namespace) -> int:
        self._in_prose = parsed_args.formatter == "table" and not parsed_args.columns
        return super().run(parsed_args)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        server, port = parsed_args.server, parsed_args.port
        if (server is None) == (port is None):
            raise UsageError("Give either a SERVER or --port.")
        self._has_ledger = self._find_ledger()
        if port is not None:
            if not (rows := self._of_port(names.port(self, port))):
                raise PortError(Code.PORT_NOT_FOUND, f"There is no port {port}.")
        elif not (rows := self._of_server_or_port(server)):
            raise names.no_history(self, "server or port", server)
        if self._in_prose and rows[0]["operation"] == NOW:
            self._tell([row for row in rows if row["operation"] == NOW])
            rows = [row for row in rows if row["operation"] != NOW]
        return self.steps(parsed_args, rows)

    def _tell(self, verdicts: Sequence[views.Fields]) -> None:
        self.say(self._heading)
        for row in verdicts:
            self.say()
            self.say_wrapped(f"{row['result']}: ", row["detail"])
            if row["fix"]:
                self.say_wrapped("  What to do: ", row["fix"])
        self.say()
        self.say("History:")

    def _find_ledger(self) -> bool:
        """Nova and Neutron can answer alone, as they must on a cloud that has no service."""
        try:
            if self.conf.has_transport and self._has_neutron:
                bus = self.over_the_bus()
                replace(bus, timeout=min(bus.timeout, status.WORKER_SECONDS)).ping()
            self.client()
        except PortError as error:
            missing = isinstance(error, ledger.Missing)
            if not (self._has_neutron and (missing or error.code in exits.NO_ANSWER)):
                raise
            self.warn(
                "There is no ledger here. To see its steps, give the worker's --config-file."
                if missing
                else f"The ledger's steps are not shown. {exits.describe(error)}"
            )
            return False
        return True

    def _of_server_or_port(self, name: str) -> list[views.Fields]:
        if self._has_ledger:
            server = names.server_with_history(self, name)
        elif validation.is_uuid(name):
            server = validation.server(name)
        else:
            server = names.nova_server(self, name)
        if server and (rows := self._of_server(server)):
            return rows
        try:
            port = names.port(self, name)
        except PortError as error:
            if error.code is Code.PORT_NOT_FOUND or not self._has_neutron:
                return []
            raise
        return self._of_port(port)

    @property
    def _has_neutron(self) -> bool:
        return self.conf.conductor.backend == "neutron" and self.has_account

    def _of_server(self, server: str) -> list[views.Fields]:
        operations = self.operations(server) if self._has_ledger else []
        rows = [
            _row(step, each.kind, attempt, each.request_id) | {"operation_id": each.id}
            for each in operations
            for attempt, step in _decisions(each)
        ]
        novas = any(each.caller == NOVA for each in operations)
        if novas or not operations and validation.is_uuid(server):
            try:
                nova = names.nova(self)
                if boot := nova and nova.boot(server):
                    return [*self._verdicts(boot), *rows, *_in_nova(boot)]
                why = "It has no such server." if nova else "Give an account that can reach it."
            except PortError as error:
                if not operations:
                    raise
                why = exits.describe(error)
            if operations:
                self.warn(f"Nova's part of the boot is not shown. {why}")
        ending = boots.in_ledger(operations)
        return [*rows, _row(ending, "boot")] if ending else rows

    def _verdicts(self, boot: Boot) -> list[views.Fields]:
        reader = Reader(
            Inventory.of(self.cloud()), self.client if self._has_ledger else lambda: None
        )
        found: list[Verdict] = []
        try:
            for each in Judge(boot, reader, self.portctl, self.openstack).verdicts():
                found.append(each)
        except PortError as error:
            cause = f"Its ports and its host were not checked. {exits.describe(error)}"
            found.append(Verdict("NOT_CHECKED", cause))
        self._heading = f"Server {boot.server.name} ({boot.server.id})"
        now = Step(at=time.time(), name="verdict", host=boot.server.host or None)
        return [
            _row(replace(now, result=each.result, port=each.port, detail=each.cause), NOW)
            | {"fix": each.fix or None}
            for each in found
        ]

    def _of_port(self, key: str) -> list[views.Fields]:
        """The rows of the port's latest server, and then the port as Neutron has it now."""
        uses = self.client().port_uses([key]) if self._has_ledger else []
        port, ending = None, None
        try:
            if self._has_neutron:
                port, ending = self._read_port(key)
            elif uses:
                self.warn("The port's present state is not shown. Give an account for Neutron.")
        except PortError as error:
            if not uses:
                raise
            self.warn(f"The port's present state is not shown. {exits.describe(error)}")
        if not (port or uses):
            return []
        server = (port and _server_of(port)) or (uses[-1].server if uses else None)
        rows = self._of_server(server) if server else []
        rows = [row for row in rows if row["port"] in (None, key)]
        return [*rows, _row(ending, "port")] if ending else rows

    def _read_port(self, key: str) -> tuple[Port | None, Step]:
        if port := self.cloud().network().ports([key]).get(key):
            return port, ports.diagnose(Inventory.of(self.cloud()), port)
        result, detail = Code.PORT_NOT_FOUND.value, "The port has been deleted."
        return None, Step(at=time.time(), name="end", result=result, port=key, detail=detail)


def _server_of(port: Port) -> str | None:
    server = named_server(port)
    if port.device_id and not (
        port.device_owner.startswith("compute:") or markers.made_for(port, server)
    ):
        return None
    return server if names.could_be_in_ledger(server) else None


def _row(
    step: Step, operation: str, attempt: int | None = None, request_id: str | None = None
) -> views.Fields:
    return views.step(step) | {
        "attempt": attempt,
        "operation": operation,
        "operation_id": None,
        "request_id": request_id,
        "fix": None,
    }


def _in_nova(boot: Boot) -> Iterator[views.Fields]:
    """The newest action comes first, so that the last row says how the boot ended."""
    for action, step in boots.failed_actions(boot):
        yield _row(step, action.name, None, action.request_id)
    create = boot.action("create")
    for attempt, step in boots.in_nova(boot):
        yield _row(step, "boot", attempt, create.request_id if create else None)


def _decisions(operation: Operation) -> Iterator[tuple[int | None, Step]]:
    """The steps that decided the host, each with the number of its attempt if it was one."""
    attempt, claiming = 0, 0.0
    binds: list[Step] = []
    for step in operation.steps:
        if step.name in ALWAYS_SHOWN:
            yield None, step
        elif step.name == CLAIM:
            attempt, claiming, binds = attempt + 1, step.seconds, []
            if step.result != "ok":
                yield attempt, replace(step, name="claim")
        elif step.name == BIND_ONE:
            binds.append(step)
        elif step.name == BIND_ALL:
            # Each port's step has the network and segment, but only this step has the duration.
            failed = [each for each in binds if each.result != "ok"]
            for each in (binds if step.result == "ok" else failed) or [step]:
                yield attempt or None, replace(each, name="bind", seconds=claiming + step.seconds)
    yield None, views.ending(operation)
