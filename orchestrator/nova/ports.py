"""Run the graphs for one server's ports in this process. The record is kept in memory."""

import os
import time
import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from oslo_log import log
from taskflow.flow import Flow

from flows import allocate, move, release
from flows.model import (
    NOVA,
    Candidate,
    Constraints,
    HandedPort,
    HandOff,
    MoveRequest,
    Request,
    Sighting,
    Stage,
    State,
    Step,
)
from flows.model.errors import Code, PortError
from flows.model.record import Record
from flows.model.resources import Port
from flows.model.states import Event, after
from flows.operation import perform
from flows.reconcile.apply import Nova
from flows.reconcile.facts import Life, Word
from flows.reconcile.findings import Kind
from flows.reconcile.rounds import MAX_ROUNDS, Left, reconcile
from flows.runtime import engine
from flows.runtime.context import Run
from flows.runtime.gateways import Site
from flows.runtime.scratch_ledger import ScratchLedger
from flows.scheduling.batches import BatchCapacity
from orchestrator.conductor.calls import Arguments
from orchestrator.nova.keepers import Addresses, supposing
from orchestrator.nova.services import CONF, OPTIONS, Services
from orchestrator.store import documents
from orchestrator.store.rows import Operation, Outcome
from orchestrator.system import RealSystem

LOG = log.getLogger(__name__)

SHORT_SECONDS = 20.0  # For clean-up, which the sweep repeats, and for reads that only advise.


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
        supposed: Addresses | None = None,
    ) -> None:
        self._supposed = supposed or {}
        self.server, self._services, self._context = server, services, context
        self._memory, self._site = ScratchLedger(record, guard=guard), site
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

    @property
    def steps(self) -> Sequence[Step]:
        """Those of the last operation."""
        return self._memory.steps

    def leave_bind_to(self, compute: Candidate) -> None:
        """The compute will give the ports to the server and bind them. This writes nothing."""
        assert self.record
        touched = (replace(entry, touched=True) for entry in self.record.ports)
        self._memory.record = replace(self.record.with_ports(*touched), placed=compute)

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

    def drop_claim(self) -> bool:
        """False if Placement was not reached. Nova would then add its next claim to the old one."""
        try:
            perform(self._run("drop_claim", SHORT_SECONDS, ScratchLedger()), release.drop_claim)
        except PortError as error:
            LOG.warning(
                "The allocation of server %s is not deleted. %s", self.server, error.message
            )
            return False
        return True

    def reconcile(
        self,
        word: Word,
        kinds: Collection[Kind],
        named: Sequence[Port] | None = None,
        nova: Nova = Nova(),  # noqa: B008
        rounds: int = MAX_ROUNDS,
    ) -> Left:
        run = self._run("reconcile", SHORT_SECONDS, unattended=True)
        return reconcile(run, word, kinds, named, nova, rounds)

    def note_outcome(self, kind: str, word: Word, left: Left) -> None:
        """Add what `reconcile` has found and done to the server's history."""
        facts, steps, exists = left.facts, self._memory.steps, word.life is Life.EXISTS
        if (left.kept or left.failed) and not steps:
            return
        host = word.host if exists and word.host else None
        sighting = Sighting(host=host, project_id=word.project_id, ports=dict(word.owned or {}))
        reply = HandOff(
            request=Request(server=self.server, project_id=word.project_id),
            caller=NOVA,
            state=State.COMMITTED if exists else State.RELEASED,
            stage=Stage.BIND,
            placed=Candidate(host=host, claimed=True) if host else None,
            ports=tuple(HandedPort(port=p, owned=facts.is_ours(p)) for p in facts.nics if exists),
        )
        # The sweep may look again, and the service stores only the first copy of an operation.
        key = None if steps else uuid.uuid5(uuid.UUID(int=0), repr((self.server, kind, reply)))
        began = steps[0].at if steps else time.time()
        self._tell(kind, began, Arguments(sighting=sighting), steps, Outcome(hand_off=reply), key)

    def note_ports(self, sighting: Sighting) -> None:
        """Add an attach or a detach to the server's history."""
        self._tell("follow", time.time(), Arguments(sighting=sighting), (), Outcome())

    def _run(
        self,
        kind: str,
        seconds: float,
        memory: ScratchLedger | None = None,
        *,
        unattended: bool = False,
    ) -> Run:
        cloud, request_id = self._services.cloud, self._context.global_id
        self._memory.steps = []
        return Run.alone(
            supposing(cloud.network(request_id, self._context.auth_token), self._supposed),
            cloud.placement(request_id),
            RealSystem(),
            server=self.server,
            caller=NOVA,
            seconds=seconds,
            kind=kind,
            memory=memory or self._memory,
            site=self._site,
            unattended=unattended,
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
        told = Outcome(hand_off=None if self._supposed else done)  # The history has only facts.
        self._tell(kind, run.unit.began, arguments, self._memory.steps, told)
        return done

    def _tell(
        self,
        kind: str,
        began: float,
        arguments: Arguments,
        steps: Sequence[Step],
        outcome: Outcome,
        operation_id: uuid.UUID | None = None,
    ) -> None:
        key, now = str(operation_id or uuid.uuid4()), time.time()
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
