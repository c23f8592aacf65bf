"""Run the graphs for one server's ports in this process. The record is kept in memory."""

import os
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from taskflow.flow import Flow

from flows import allocate, move, release
from flows.actions.operation import perform
from flows.model import (
    NOVA,
    Candidate,
    Constraints,
    HandOff,
    MoveKind,
    MoveRequest,
    Request,
    Sighting,
    State,
    Step,
)
from flows.model.errors import Code, PortError
from flows.model.record import Move, Record
from flows.model.states import Event, after
from flows.runtime import engine
from flows.runtime.context import Run, Settings
from flows.runtime.gateways import Gateways, Site
from flows.runtime.scratch_ledger import ScratchLedger
from flows.scheduling.batches import BatchCapacity
from orchestrator.compute import SiteWithoutLedger
from orchestrator.conductor.calls import Arguments
from orchestrator.nova.services import CONF, OPTIONS, Services
from orchestrator.store import documents
from orchestrator.store.rows import Operation, Outcome
from orchestrator.system import RealSystem

SHORT_SECONDS = 20.0  # For clean-up, which the sweep repeats, and for reads that only advise.


@dataclass
class _Memory(ScratchLedger):
    guard: Callable[[], None] = lambda: None

    def check(self) -> None:
        self.guard()


class Ports:
    """`guard` is called before each write. It raises `LeaseLost` to end the work at once."""

    def __init__(
        self,
        services: Services,
        context: Any,
        server: str,
        *,
        record: Record | None = None,
        site: Site | None = None,
        guard: Callable[[], None] = lambda: None,
    ) -> None:
        self.server, self._services, self._context = server, services, context
        self._memory, self._site = _Memory(record, guard=guard), site or SiteWithoutLedger()
        self.not_released: set[str] | None = None  # The ports that `release` has left, if known.

    @property
    def record(self) -> Record | None:
        return self._memory.record

    def prepare(self, request: Request) -> HandOff:
        return self._operate("prepare", allocate.prepare, OPTIONS.prepare_timeout, request=request)

    def read(self) -> HandOff:
        """The ports and their constraints, as they are now."""
        return perform(self._run("prepare", OPTIONS.prepare_timeout), allocate.prepare_again)

    def check_constraints(self) -> Constraints:
        run = self._run("prepare", OPTIONS.prepare_timeout)
        return perform(run, allocate.check_constraints).constraints

    def room(self) -> BatchCapacity:
        return BatchCapacity(self._run("prepare", SHORT_SECONDS))

    def bind(self, candidates: Sequence[Candidate]) -> HandOff:
        timeout = OPTIONS.bind_timeout
        return self._operate("bind", allocate.bind, timeout, candidates=tuple(candidates))

    def commit(self) -> Record:
        """From now on a guest may have the ports. Returns the record that goes with the build."""
        assert self.record
        self._memory.record = after(Event.COMMIT, self.record, debts=())
        return self._memory.record

    def recall(self, sighting: Sighting) -> None:
        """Make the record from Nova's word and Neutron, for a build that came without one."""
        perform(self._run("bind", OPTIONS.bind_timeout), move.adopt, sighting=sighting)

    def release(self, sighting: Sighting | None = None) -> None:
        """With no record, Nova's word and the markers say whose each port is.

        Raises if anything is left. The sweep then finishes the work.
        """
        if sighting or (self.record and (self.record.ports or self.record.debts)):
            self._operate("release", release.release, SHORT_SECONDS, sighting=sighting)
        owed = [debt for debt in self.record.debts if not debt.paid] if self.record else []
        self.not_released = {debt.port.seen.id for debt in owed if debt.port and debt.port.seen}
        if owed:
            raise PortError(Code.UNAVAILABLE, owed[0].cause)

    def prepare_move(self, wanted: MoveRequest, sighting: Sighting) -> HandOff:
        timeout = OPTIONS.prepare_timeout
        return self._operate(
            "prepare_move", move.prepare_move, timeout, move=wanted, sighting=sighting
        )

    def end_move(self, sighting: Sighting) -> None:
        """Leave each port with one binding, on the server's host. `move_id` must be set."""
        self._memory.record = Record(
            request=Request(server=self.server, project_id=sighting.project_id or ""),
            caller=NOVA,
            state=State.COMMITTED,
            move=Move(id=sighting.move_id or "", kind=MoveKind.COLD, resources={}),
        )
        self._operate("follow", move.follow, SHORT_SECONDS, sighting=sighting)

    def note_ports(self, sighting: Sighting) -> None:
        """Add an attach or a detach to the server's history."""
        self._tell("follow", time.time(), Arguments(sighting=sighting), (), Outcome())

    def _run(self, kind: str, seconds: float) -> Run:
        cloud, request_id = self._services.cloud, self._context.global_id
        self._memory.steps = []
        return Run.start(
            Gateways(
                cloud.network(request_id, self._context.auth_token),
                cloud.placement(request_id),
                self._site,
            ),
            self._memory,
            RealSystem(),
            Settings(),
            operation_id=str(uuid.uuid4()),
            server=self.server,
            caller=NOVA,
            deadline=time.time() + seconds,
            kind=kind,
        )

    def _operate(
        self, kind: str, graph: Callable[[], Flow], seconds: float, **inputs: Any
    ) -> HandOff:
        run, arguments = self._run(kind, seconds), Arguments(**inputs)
        try:
            done = perform(run, graph, **inputs)
        except PortError as error:
            failure = Outcome(error=error.fault)
            self._tell(kind, run.unit.began, arguments, self._memory.steps, failure)
            raise
        self._tell(kind, run.unit.began, arguments, self._memory.steps, Outcome(hand_off=done))
        return done

    def _tell(
        self, kind: str, began: float, arguments: Arguments, steps: Sequence[Step], outcome: Outcome
    ) -> None:
        key, now = str(uuid.uuid4()), time.time()
        operation = Operation(
            id=key,
            key=key,
            server=self.server,
            kind=kind,
            caller=NOVA,
            request_id=self._context.global_id,
            graph_version=engine.GRAPH_VERSION,
            arguments=documents.dump(arguments),
            worker=f"{CONF.host}:{os.getpid()}",
            deadline=now,
            started_at=began,
            ended_at=now,
            steps=tuple(steps),
            outcome=outcome,
        )
        self._services.listener.tell("history", lambda: {"operation": operation})
