"""The service's workers, and RPC to them."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from flows.model import HandOff
from flows.model.errors import Code, PortError
from flows.runtime.context import Run
from flows.runtime.gateways import Gateways
from orchestrator.conductor import calls
from orchestrator.conductor.queries import Queries
from orchestrator.conductor.recovery import Recovery
from orchestrator.conductor.runner import Runner
from orchestrator.rpc.client import Client
from orchestrator.rpc.endpoint import Endpoint
from orchestrator.store.database import Database
from orchestrator.store.lease import RENEW_SECONDS
from tests.doubles import unavailable
from tests.simulation.processes import Process

if TYPE_CHECKING:
    from tests.simulation.episode import Episode

ATTEMPT_SECONDS = 5.0
PATIENCE = 1500.0


class _Runner(Runner):
    def new_run(self, ledger: Any, context: calls.Context, *, server: str, **more: Any) -> Run:
        """Every gateway call names its server, by way of the request id."""
        return super().new_run(ledger, replace(context, request_id=server), server=server, **more)


class Worker(Process):
    """It is its runner's `Database`, and an executor for its recovery."""

    def __init__(self, episode: "Episode", name: str) -> None:
        super().__init__(episode, name)
        world = episode.world

        def gateways(context: calls.Context) -> Gateways:
            return Gateways(
                world.network(context.request_id, context.user_token),
                world.placement(context.request_id),
                episode.site,
            )

        self.runner = _Runner(
            self, gateways, self, worker=name, settings=episode.settings, observers=[episode]
        )
        self.queries, self.recovery = Queries(self, self), Recovery(self.runner)
        self.submit(self._renew)

    def client(self, caller: str) -> Client:
        """For `portctl`, whose tasks run in this process."""
        endpoint = Endpoint(self.queries, lambda: self)

        def send(method: str, context: Any, arguments: Any, _seconds: float) -> Any:
            if "deadline" in arguments:
                key = self.runner.new_id()
                arguments = {**arguments, "deadline": self.now() + 60, "key": key}
            return endpoint.handle(method, context, arguments)

        return Client(send, caller)

    def _renew(self) -> None:
        while True:
            self.pause(RENEW_SECONDS)
            self.runner.renew_leases()

    def recover(self) -> None:
        with contextlib.suppress(PortError):
            self.recovery.start_due(self)

    def recover_all(self) -> None:
        with contextlib.suppress(PortError):
            self.recovery.run()

    def hazard(self) -> None:
        self.episode.disasters.threaten(self)
        super().hazard()

    read, write = Database.read, Database.write  # Both go through `transaction`.

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Any]:
        self.pause(0.002 * self.random())
        self.hazard()
        away = self._scheduler.now < self.episode.disasters.ledger_away_until
        if away or self._faults.strikes("ledger refusal"):
            raise unavailable()
        with self.episode.database.transaction() as connection:
            yield connection
        self.episode.disasters.committed()
        self.hazard()
        if self._faults.strikes("ledger lost reply"):
            self.episode.log(f"{self.name} does not hear that a transaction was committed")
            raise unavailable()


class Fleet:
    """The workers as a caller meets them. One that has died is replaced."""

    def __init__(self, episode: "Episode", size: int) -> None:
        self._episode, self._started = episode, size
        self.workers = [Worker(episode, f"w{number}") for number in range(size)]

    def any(self) -> Worker:
        index = self._episode.chance.randrange(len(self.workers))
        if self.workers[index].dead:
            self.workers[index] = Worker(self._episode, f"w{self._started}")
            self._started += 1
            self.workers[index].dead = (
                self._episode.scheduler.now < self._episode.disasters.workers_away_until
            )
        return self.workers[index]

    def ask(self, question: Callable[[Queries], Any]) -> Any:
        """None if no answer comes."""

        def answer(worker: Worker) -> Any:
            with contextlib.suppress(PortError):
                return question(worker.queries)

        return self.ask_worker(answer)

    def ask_worker(self, question: Callable[[Worker], Any]) -> Any:
        worker = self.any()
        return self._episode.scheduler.wait(worker.submit(question, worker), ATTEMPT_SECONDS)

    def call(self, call: calls.Call, token: str | None) -> HandOff | PortError:
        """As the client does, but it repeats the call until it has an outcome."""
        scheduler, faults = self._episode.scheduler, self._episode.faults
        context = calls.Context(request_id=f"req-{call.key}", user_token=token)
        while scheduler.now < call.deadline + PATIENCE:
            if faults.strikes("duplicate message"):
                copy = functools.partial(
                    self._send_late, call, context, self._episode.disasters.losses
                )
                scheduler.spawn(copy, delay=faults.delay())
            reply = None if faults.strikes("lost message") else self._send(call, context)
            if isinstance(reply, calls.InProgress):
                call = replace(call, key=reply.key)
            elif not (
                reply is None
                or faults.strikes("lost message")
                or (isinstance(reply, PortError) and reply.code is Code.OVERLOADED)
            ):
                return reply
            scheduler.sleep(1 + 2 * self._episode.chance.random())
        raise AssertionError(f"{call.kind} of {call.server} never ends")

    def _send_late(self, call: calls.Call, context: calls.Context, losses: int) -> None:
        """A ledger that has lost a call's key must take a copy of the call for a new one."""
        if losses == self._episode.disasters.losses:
            self._send(call, context)

    def _send(self, call: calls.Call, context: calls.Context) -> HandOff | PortError | None:
        worker = self.any()

        def serve() -> HandOff | PortError:
            worker.pause(0)
            try:
                return worker.runner.submit(call, context)
            except PortError as error:
                return error

        return self._episode.scheduler.wait(worker.submit(serve), ATTEMPT_SECONDS)
