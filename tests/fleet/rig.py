"""Stand-ins for Nova's conductors: what they tell the service, and what they answer on the bus."""

import contextlib
import time
import uuid
from dataclasses import replace
from types import SimpleNamespace

import oslo_messaging

from flows.model import NOVA, Stage, State, Step
from flows.model.errors import Fault, PortError
from flows.operation import perform
from flows.runtime.context import Run, Settings
from flows.runtime.gateways import Gateways
from flows.runtime.scratch_ledger import ScratchLedger
from orchestrator.conductor import operations
from orchestrator.conductor.calls import Arguments, status_of
from orchestrator.monitoring import nova
from orchestrator.rpc import wire
from orchestrator.store import documents
from orchestrator.store.rows import Operation, Outcome
from orchestrator.system import RealSystem

SERVER, PORT = (f"00000000-0000-4000-8000-00000000000{each}" for each in "ab")
OURS = nova.Settings(release="1.2.3", has_api_database=True, has_credentials=True)


def tell(client, method, **arguments):
    """Send one of Nova's three messages."""
    reply = wire.decode(client.send(method, {}, wire.encode(arguments), 60), wire.Reply, "reply")
    if reply.error:
        raise PortError.from_fault(reply.error)


def ended(**fields):
    """A `prepare` that has created a port, and has then failed."""
    key = str(uuid.uuid4())
    usual = Operation(
        id=key,
        key=key,
        server=SERVER,
        kind="prepare",
        caller=NOVA,
        request_id=f"req-{key}",
        graph_version=1,
        arguments=documents.dump(Arguments()),
        worker="ctl1:7",
        deadline=1600.0,
        started_at=1000.0,
        ended_at=1001.0,
        steps=(Step(at=1000.5, name="create", port=PORT),),
        outcome=Outcome(error=Fault("NO_FREE_ADDRESS", "It is full.")),
    )
    return replace(usual, **fields)


class Graphs:
    """Runs the real graphs with no ledger, as Nova's conductor does, and then sends the history."""

    def __init__(self, world, client=None):
        self._world, self.client, self._records = world, client, {}

    def prepare(self, request):
        return self._run("prepare", request.server, request=request)

    def bind(self, server, candidates):
        return self._run("bind", server, candidates=tuple(candidates))

    def follow(self, server, sighting):
        self._records[server] = replace(self._records[server], state=State.COMMITTED)
        return self._run("follow", server, sighting=sighting)

    def release(self, server):
        return self._run("release", server)

    def _run(self, kind, server, **given):
        site = SimpleNamespace(
            stage=lambda *_, **__: (Stage.BIND, ""),
            project_exists=lambda _: True,
            nova_has=lambda _: False,
        )
        arguments, ledger = Arguments(**given), ScratchLedger(self._records.get(server))
        gateways = Gateways(self._world.network(), self._world.placement(), site)
        operation = ended(server=server, kind=kind, started_at=time.time())
        named = {"server": server, "caller": NOVA, "kind": kind, "operation_id": operation.id}
        run = Run.start(
            gateways, ledger, RealSystem(), Settings(), deadline=time.time() + 60, **named
        )
        try:
            result = perform(
                run, lambda: operations.NEUTRON[kind](run, arguments), **vars(arguments)
            )
            outcome = Outcome(hand_off=result)
        except PortError as error:
            outcome = Outcome(error=error.fault)
        self._records[server] = ledger.record
        done = {"steps": tuple(ledger.steps), "outcome": outcome, "ended_at": time.time()}
        if self.client:
            operation = replace(operation, arguments=documents.dump(arguments), **done)
            tell(self.client, "history", operation=operation)
        if outcome.error:
            raise PortError.from_fault(outcome.error)
        return outcome.hand_off


def conductor(host, settings=OURS, cell="cell1", **fields):
    usual = {"id": host, "up": True, "heartbeat_at": 1000.0, "answered": True}
    return nova.Conductor(host=host, cell=cell, settings=settings, **usual | fields)


def compute(host, release="1.2.3"):
    return nova.Compute(host=host, cell="cell1", up=True, heartbeat_at=1000.0, release=release)


def answer(*others, settings=OURS, holdbacks=(), **fields):
    """What the conductor on ctl1 answers."""
    usual = {"conductors": (conductor("ctl1", settings), *others), "computes": (compute("a1"),)}
    status = nova.NovaStatus(gate=status_of(holdbacks), **usual | fields)
    return nova.Answer(settings=settings, status=status)


class Pinged:
    """Nova's base RPC API. With no answer it is a stock conductor's."""

    target = oslo_messaging.Target(namespace="baseapi", version="1.1")

    def __init__(self, answer):
        self.answer, self.contexts = answer, []

    def ping(self, context, arg):
        self.contexts.append(context)
        reply = {"service": "conductor", "arg": arg}
        if self.answer and isinstance(arg, dict) and nova.KEY in arg:
            question = wire.decode(arg[nova.KEY], nova.Question, "question")
            said = self.answer if question.status else replace(self.answer, status=None)
            reply[nova.KEY] = wire.encode(said)
        return reply


@contextlib.contextmanager
def answering(transport, answer, host="ctl1", exchange="nova", *, only_by_name=False):
    """`only_by_name` leaves every call that names no host to the other conductors."""
    topic = f"conductor.{host}" if only_by_name else "conductor"
    target = oslo_messaging.Target(exchange=exchange, topic=topic, server=host)
    server = oslo_messaging.get_rpc_server(transport, target, [pinged := Pinged(answer)])
    server.start()
    try:
        yield pinged
    finally:
        server.stop()
        server.wait()
