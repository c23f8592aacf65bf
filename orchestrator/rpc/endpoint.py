"""Pass each message to the conductor. An error is returned in the reply, and is never raised."""

import functools
import inspect
import logging
import re
import typing
import uuid
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from oslo_context.context import RequestContext, generate_request_id

from flows.checks import validation
from flows.model.errors import Code, PortError
from flows.model.resources import Resources
from orchestrator.conductor.calls import (
    Call,
    Context,
    GateStatus,
    InProgress,
    Recovered,
    other_caller,
)
from orchestrator.conductor.queries import Queries
from orchestrator.monitoring import listening
from orchestrator.monitoring.observing.messages import Observation, Seen
from orchestrator.monitoring.status.messages import Status
from orchestrator.rpc import wire
from orchestrator.store import counts
from orchestrator.store.observations import Observations
from orchestrator.store.rows import Operation
from orchestrator.tools.planning.rows import SegmentCapacity

if TYPE_CHECKING:
    from orchestrator.conductor.worker import Worker

LOG = logging.getLogger(__name__)

_REQUEST_ID = re.compile(r"req-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TOKEN = re.compile(r"[\x21-\x7e]{1,16384}")

LEDGER_QUERIES = (
    "list_servers",
    "list_records",
    "get_record",
    "cloud_name",
    "list_operations",
    "get_operation",
    "cancel_operation",
    "port_uses",
    "renew",
    "report",
    "extend_reports",
    "cleanup_status",
    "pause_cleanup",
    "resume_cleanup",
)
PREVIEWS = ("show", "check_constraints", "dry_run", "permit_cleanup")
WORKER_QUERIES = ("ping", "capacity", "gate", "recover", "report_audit", "status", "observations")
FROM_NOVA = ("history", "fallback", "observe")  # Each is sent once, and no boot waits for it.
METHODS = (*wire.OPERATIONS, *LEDGER_QUERIES, *PREVIEWS, *WORKER_QUERIES, *FROM_NOVA)


def _context(raw: Mapping[str, Any]) -> Context:
    """Read the request id and token. Both go into HTTP headers, so a malformed one is dropped."""
    request_id, token = str(raw.get("request_id")), raw.get("auth_token")
    return Context(
        request_id=request_id if _REQUEST_ID.fullmatch(request_id) else generate_request_id(),
        user_token=token if isinstance(token, str) and _TOKEN.fullmatch(token) else None,
    )


@functools.cache
def _signature(function: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, Any]]:
    return inspect.signature(function), typing.get_type_hints(function)


def _invoke(
    method: Callable[..., Any], fixed: tuple[object, ...], arguments: Mapping[str, Any]
) -> Any:
    signature, hints = _signature(method)
    values = {
        name: wire.decode(value, hints[name], name)
        for name, value in arguments.items()
        if name in signature.parameters
    }
    try:
        signature.bind(*fixed, **values)
    except TypeError as error:
        raise PortError(Code.INVALID_REQUEST, f"Invalid call: {error}.") from None
    return method(*fixed, **values)


class Endpoint:
    """`worker` is called only when a method needs one, so reading the ledger loads no graph."""

    def __init__(self, queries: Queries, worker: Callable[[], "Worker"]) -> None:
        self._queries, self._worker = queries, worker

    def handle(
        self, method: str, raw_context: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> dict[str, Any]:
        context = _context(raw_context)
        RequestContext(request_id=context.request_id)  # oslo.log now logs this id in this thread.
        try:
            if method in wire.OPERATIONS:
                reply = self._operate(
                    wire.decode({**arguments, "kind": method}, Call, "call"), context
                )
            elif method in LEDGER_QUERIES:
                reply = wire.Reply(result=_invoke(getattr(self._queries, method), (), arguments))
            elif method in PREVIEWS:
                from orchestrator.conductor import previews

                fixed = self._worker().runner, context
                reply = wire.Reply(result=_invoke(getattr(previews, method), fixed, arguments))
            else:
                reply = wire.Reply(result=_invoke(getattr(self, method), (context,), arguments))
        except PortError as error:
            reply = wire.Reply(error=error.fault)
        except Exception as error:
            LOG.exception("The call %s hit a defect. Please report this traceback.", method)
            reply = wire.Reply(error=PortError.from_defect(error).fault)
        encoded: dict[str, Any] = wire.encode(reply)
        return encoded

    def _operate(self, call: Call, context: Context) -> wire.Reply:
        try:
            return wire.Reply(result=self._worker().runner.submit(call, context))
        except InProgress as error:
            return wire.Reply(error=error.fault, repeat_with=error.key)

    def ping(self, context: Context, neutron: bool = False) -> str:
        worker = self._worker()
        worker.runner.journal.check_writable()
        if neutron and (cloud := worker.neutron_cloud):
            cloud.network(context.request_id).ports([str(uuid.UUID(int=0))])
        return worker.runner.worker

    def capacity(
        self,
        context: Context,
        network: str | None = None,
        flavor: str | None = None,
        resources: Resources | None = None,
    ) -> list[SegmentCapacity]:
        from orchestrator.clients.inventory import Inventory
        from orchestrator.tools.planning.capacity import capacity

        worker = self._worker()
        if worker.cells or worker.cloud is None:
            raise PortError(Code.UNSUPPORTED, "Counting addresses needs Neutron.")
        return capacity(Inventory.of(worker.cloud, context.request_id), network, flavor, resources)

    def gate(self, context: Context, caller: str) -> GateStatus:
        return self._worker().gate.status(other_caller(caller))

    def report_audit(self, context: Context, findings: dict[str, int]) -> None:
        worker = self._worker()
        counts.put_findings(worker.database, listening.counts(findings), worker.fleet.now())

    def status(self, context: Context) -> Status:
        worker = self._worker()
        worker.runner.journal.check_writable()
        worker.check_account()
        return worker.fleet.status(worker.neutron_cloud)

    def history(self, context: Context, operation: Operation) -> None:
        self._worker().runner.add_history(listening.history(operation))

    def fallback(self, context: Context, reason: str, servers: int) -> None:
        worker = self._worker()
        listening.counts({reason: servers})
        counts.add_fallbacks(worker.database, reason, servers, worker.fleet.now())

    def observe(self, context: Context, seen: Seen) -> None:
        from orchestrator.monitoring.observing.judging import Judge, validated

        worker, seen = self._worker(), validated(seen)
        if worker.cells or worker.cloud is None:
            raise PortError(Code.UNSUPPORTED, "Observe mode needs Neutron.")
        Judge(worker.runner, worker.cloud, context, Observations(worker.database)).observe(seen)

    def observations(self, context: Context, since: float, after: str = "") -> list[Observation]:
        store = Observations(self._worker().database)
        return store.page(since, after and validation.server(after), Observation)

    def recover(self, context: Context) -> Recovered:
        return self._worker().recovery.run(everything=True)
