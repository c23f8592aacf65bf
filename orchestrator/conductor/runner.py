"""Run each call as one journalled operation: once, however often it is sent."""

import contextlib
import logging
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from oslo_context.context import RequestContext
from taskflow.flow import Flow

from flows.model import HandOff
from flows.model.errors import Code, LeaseLost, PortError
from flows.operation import perform
from flows.runtime import engine
from flows.runtime.context import Run, Settings
from flows.runtime.gateways import Gateways, Ledger, System
from orchestrator.conductor import calls, operations
from orchestrator.conductor.calls import Arguments, Call, Context, InProgress
from orchestrator.store import documents, ledger
from orchestrator.store.database import Database
from orchestrator.store.journal import Journal, is_leased
from orchestrator.store.lease import Lease
from orchestrator.store.pause import Pause
from orchestrator.store.rows import Operation, Outcome

LOG = logging.getLogger(__name__)

# How long a call waits for another operation before its caller is told to call again.
JOIN_SECONDS = 2.0
FIRST_POLL, LONGEST_POLL = 0.05, 0.25
SETTLE_SECONDS = 60.0
DAMAGED_RECORD_SECONDS = 900.0
WORST_CLOCK = 86400.0  # A deadline further away than this cannot be explained by a wrong clock.


class Observer(Protocol):
    """Is told of every operation, except the checks of recovery that find nothing to do."""

    def started(self, operation: Operation) -> None: ...

    def ended(self, operation: Operation) -> None: ...


class Runner:
    def __init__(
        self,
        database: Database,
        gateways: Callable[[Context], Gateways],
        system: System,
        *,
        worker: str,
        settings: Settings | None = None,
        max_operations: int = 32,
        in_process: bool = False,
        graphs: operations.Graphs = operations.NEUTRON,
        observers: Sequence[Observer] = (),
    ) -> None:
        self.system, self.worker, self.settings = system, worker, settings or Settings()
        self.pause = Pause(database, system, self.settings.hold_seconds)
        self.journal = Journal(database, system, self.settings.hold_seconds)
        self.heartbeat, self.ledger = self.journal.heartbeat, ledger.Ledger(database)
        self._in_process = in_process
        self.graphs, self.observers = graphs, list(observers)
        self.draining = False
        self._gateways = gateways
        self._slots = threading.BoundedSemaphore(max_operations)
        # A dict keeps the order, so that a simulation is repeatable.
        self._leases: dict[Lease, None] = {}

    def new_id(self) -> str:
        bits = sum(int(self.system.random() * 2**44) << shift for shift in (0, 44, 88))
        return str(uuid.UUID(int=bits % 2**128, version=4))

    def submit(self, call: Call, context: Context) -> HandOff:
        """Raises the operation's error, or `InProgress` if the call must be repeated."""
        call = operations.validated(call)
        if call.kind not in self.graphs or call.kind == operations.SETTLE:
            raise PortError(Code.UNSUPPORTED, f"This cloud has no operation {call.kind!r}.")
        if not call.deadline <= self.system.now() + WORST_CLOCK:
            raise _deadline_too_far()
        outcome = self._outcome(call, context)
        if outcome.error:
            raise PortError.from_fault(outcome.error)
        return operations.given(outcome.hand_off)

    @contextlib.contextmanager
    def _slot(self) -> Iterator[bool]:
        """Whether this worker may run one more operation. A call that only waits needs no slot."""
        free = not self.draining and self._slots.acquire(blocking=False)
        try:
            yield free
        finally:
            if free:
                self._slots.release()

    def _outcome(self, call: Call, context: Context) -> Outcome:
        try:
            return self._run_or_join(call, context)
        except PortError as error:
            if error.code is not Code.UNAVAILABLE:
                raise
            # Our database failed. This is not the operation's result, and the call is safe to
            # repeat.
            raise InProgress(call.server, call.key, error) from error

    def _run_or_join(self, call: Call, context: Context) -> Outcome:
        key, pause, seen = call.key, FIRST_POLL, False
        wait_until = self.system.now() + JOIN_SECONDS
        while True:
            refusal = self._refusal(call)
            with self._slot() as free:
                if (
                    free
                    and not (refusal or seen)
                    and (lease := self.journal.begin(self._operation(call, context)))
                ):
                    if self.system.now() > call.deadline:
                        # This worker stalled. Another one may have refused the call, and the caller
                        # may have acted on that refusal.
                        with contextlib.suppress(LeaseLost):
                            lease.finish(Outcome(), erase=True)
                        continue
                    if outcome := self.run(lease, context):
                        return outcome
                    raise InProgress(call.server, key)
            if other := self.journal.with_key(key):
                if (other.kind, other.server, other.caller) != (
                    call.kind,
                    call.server,
                    call.caller,
                ):
                    raise PortError(
                        Code.INVALID_REQUEST, f"Key {key} belongs to another call. Use a new key."
                    )
                if other.outcome and self.journal.forget_refusal(other, call.deadline):
                    continue
                if other.outcome:
                    return other.outcome
            elif refusal:
                # Store the refusal. Otherwise a worker whose clock differs could still run a copy
                # of the call.
                if self.journal.refuse(self._operation(call, context), refusal.fault):
                    raise refusal
            elif not free:
                raise _overloaded()
            elif other := self.journal.running_on(call.server):
                if self._joins(call, other):
                    key = other.key
                elif _cancels(call, other):
                    self.journal.cancel(other.id)
            seen = other is not None and other.key == key
            if other and self._take_over_and_run(other, call if seen else None, context):
                continue
            if self.system.now() > wait_until:
                raise InProgress(call.server, key)
            self.system.sleep(pause)
            pause = min(1.5 * pause, LONGEST_POLL)

    def _runs(self, operation: Operation) -> bool:
        return any(each.operation.id == operation.id for each in self._leases.copy())

    def _refusal(self, call: Call) -> PortError | None:
        now = self.system.now()
        if now > call.deadline:
            return PortError(
                Code.DEADLINE_EXCEEDED,
                "The call arrived after its deadline and was not run. Send it again.",
            )
        return _deadline_too_far() if call.deadline > now + calls.LONGEST_CALL else None

    def _joins(self, call: Call, other: Operation) -> bool:
        """Whether a call with another key only asks again for what this operation does."""
        if (other.kind, other.caller) != (call.kind, call.caller):
            return False
        if _arguments(other) != call.arguments:
            return False
        if not is_leased(other, self.system.now()):
            # portctl is its own worker, so it joins what an earlier portctl left. A service does
            # not: the operation may be an old one from a restored backup.
            return self._in_process
        return call.kind != "attach"  # Each attach asks for a new NIC.

    def _take_over_and_run(self, other: Operation, same: Call | None, context: Context) -> bool:
        """Take over an operation whose lease has expired, and run it.

        When `portctl` runs without a service, no other worker would do so.
        """
        with self._slot() as free:
            lease = self.take_over(other, same.deadline if same else 0.0) if free else None
            if lease:
                self.run(lease, context if same else None)
        return lease is not None

    def _operation(self, call: Call, context: Context) -> Operation:
        return Operation(
            id=self.new_id(),
            key=call.key,
            server=call.server,
            kind=call.kind,
            caller=call.caller,
            request_id=context.request_id,
            graph_version=engine.GRAPH_VERSION,
            worker=self.worker,
            arguments=documents.dump(call.arguments),
            deadline=call.deadline,
            started_at=self.system.now(),
        )

    def take_over(self, operation: Operation, deadline: float = 0.0) -> Lease | None:
        """Take the operation's lease if it has expired.

        An operation that a newer release began is left for a worker of that release. One that this
        worker still runs is only late with its renewal, as under a heavy load.
        """
        if (
            is_leased(operation, self.system.now())
            or self._runs(operation)
            or operation.graph_version > engine.GRAPH_VERSION
            or operation.kind not in self.graphs
        ):
            return None
        lease = self.journal.take_over(operation, self.worker, max(deadline, operation.deadline))
        if lease:
            LOG.warning(
                "Taking over operation %s of server %s from worker %s, whose lease has expired.",
                operation.kind,
                operation.server,
                operation.worker,
            )
        return lease

    def begin_settling(self, server: str, caller: str, *, everything: bool) -> Lease | None:
        key = self.new_id()
        return self.journal.begin(
            self._operation(
                Call(
                    kind=operations.SETTLE,
                    server=server,
                    caller=caller,
                    key=key,
                    deadline=self.system.now() + SETTLE_SECONDS,
                    arguments=Arguments(everything=everything),
                ),
                Context(request_id=f"req-{key}"),
            )
        )

    def new_run(self, ledger: Ledger, context: Context, **operation: Any) -> Run:
        return Run.start(self._gateways(context), ledger, self.system, self.settings, **operation)

    def run(self, lease: Lease, context: Context | None = None) -> Outcome | None:
        """Run the operation to its end. Return None if another worker has taken it over.

        `context` belongs to the caller that waits for the operation, if there is one.
        """
        operation, unattended = lease.operation, context is None
        context = context or Context(request_id=operation.request_id)
        RequestContext(request_id=context.request_id)  # oslo.log now logs this id in this thread.
        housekeeping = operation.kind == operations.SETTLE
        self._leases[lease] = None
        try:
            if not housekeeping and operation.fence == 1:
                self._notify_observers("started", operation)
            outcome = self._run_graph(lease, context, unattended=unattended)
            idle = (
                housekeeping
                and not outcome.error
                and all(step.name == operations.SETTLE for step in lease.steps)
            )
            ended = lease.finish(outcome, erase=idle)
        except LeaseLost:
            LOG.warning(
                "Stopped operation %s of server %s, because this worker lost its lease. "
                "Another worker can take it over.",
                operation.kind,
                operation.server,
            )
            return None
        finally:
            del self._leases[lease]
        if not idle:
            error = outcome.error
            LOG.info(
                "%s of server %s: %s",
                operation.kind,
                operation.server,
                f"{error.code} {error.message!r} {error.detail!r}" if error else "done",
            )
            if housekeeping:
                self._notify_observers("started", operation)
            self._notify_observers("ended", ended)
        return outcome

    def _run_graph(self, lease: Lease, context: Context, *, unattended: bool) -> Outcome:
        operation = lease.operation
        if lease.damage:
            with contextlib.suppress(PortError):
                self.ledger.postpone(operation.server, self.system.now() + DAMAGED_RECORD_SECONDS)
            return Outcome(error=lease.damage.fault)
        run = self.new_run(
            lease,
            context,
            operation_id=operation.id,
            server=operation.server,
            caller=operation.caller,
            deadline=operation.deadline,
            kind=operation.kind,
            unattended=unattended,
        )
        if operation.fence > 1:
            run.writes.may_arrive_late = True
            run.unit.note("take-over", detail=f"by {self.worker}")
            # The record of an older graph may have another meaning, so revert the operation.
            lease.cancelled |= operation.graph_version < engine.GRAPH_VERSION

        def choose_graph() -> Flow:
            return self.graphs[operation.kind](run, arguments or _load_arguments(operation))

        arguments = _arguments(operation)
        try:
            return Outcome(hand_off=perform(run, choose_graph, **vars(arguments or Arguments())))
        except PortError as error:
            return Outcome(error=error.fault)

    def add_history(self, operation: Operation) -> None:
        """Store an operation that has run and ended elsewhere. A second copy changes nothing."""
        if self.journal.add_ended(operation):
            self._notify_observers("started", operation)
            self._notify_observers("ended", operation)

    def _notify_observers(self, event: str, operation: Operation) -> None:
        for observer in self.observers:
            try:
                getattr(observer, event)(operation)
            except Exception:
                LOG.exception("%s failed; the operation is not affected.", type(observer).__name__)

    def renew_leases(self) -> None:
        for lease in self._leases.copy():
            # The operation's thread sees the error.
            with contextlib.suppress(LeaseLost, PortError):
                lease.renew()


def _overloaded() -> PortError:
    return PortError(Code.OVERLOADED, "The port service is busy. Try again later.")


def _deadline_too_far() -> PortError:
    return PortError(
        Code.INVALID_REQUEST,
        "The deadline is more than an hour away. Use a shorter timeout, or correct the clocks.",
    )


def _load_arguments(operation: Operation) -> Arguments:
    return documents.load(operation.arguments, Arguments, f"operation {operation.id}")


def _arguments(operation: Operation) -> Arguments | None:
    """Return the operation's arguments, or None if they are damaged."""
    with contextlib.suppress(PortError):
        return _load_arguments(operation)
    return None


def _cancels(call: Call, other: Operation) -> bool:
    kinds = operations.CANCELS.get(call.kind, ())
    return (
        other.caller == call.caller
        and not other.cancelled
        and (kinds is None or other.kind in kinds)
    )
