"""Workers that freeze and die, what lies between them and the services, and RPC to them."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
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
from orchestrator.store.lease import RENEW_SECONDS
from tests.doubles import Call, unavailable
from tests.simulation.faults import LATEST
from tests.simulation.scheduler import Killed

if TYPE_CHECKING:
    from tests.simulation.episode import Episode

SHORTEST_SLEEP = 0.4  # Polling any faster finds nothing more, and takes most of the run.
ATTEMPT_SECONDS = 5.0
PATIENCE = 1500.0


class _Runner(Runner):
    def new_run(self, ledger: Any, context: calls.Context, *, server: str, **more: Any) -> Run:
        """Every gateway call names its server, by way of the request id."""
        return super().new_run(ledger, replace(context, request_id=server), server=server, **more)


class Worker:
    """One process. It is its runner's `System` and `Database`, and an executor for its recovery."""

    def __init__(self, episode: "Episode", name: str) -> None:
        self.episode, self.name = episode, name
        self._scheduler, self._faults = episode.scheduler, episode.faults
        self.random = episode.chance.random
        self.dead = False
        self.frozen_until = 0.0
        self.skew = 0.0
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

    def now(self) -> float:
        return self._scheduler.now + self.skew

    def sleep(self, seconds: float) -> None:
        self.pause(seconds and max(seconds, SHORTEST_SLEEP))

    def pause(self, seconds: float) -> None:
        if not self.dead:
            self._scheduler.sleep(seconds)
        while self._scheduler.now < self.frozen_until:
            self._scheduler.sleep(self.frozen_until - self._scheduler.now + 1e-6)
        if self.dead:
            raise Killed

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        if len(items) < 2:
            return [function(item) for item in items]

        def outcome(item: Any) -> tuple[Any, Exception | None]:
            try:
                return function(item), None
            except Exception as error:  # noqa: BLE001
                return None, error

        tasks = [self.submit(outcome, item) for item in items]
        outcomes = [self._scheduler.wait(task) for task in tasks]
        self.pause(0)
        for _, error in outcomes:
            if error:
                raise error
        return [result for result, _ in outcomes]

    def submit(self, function: Callable[..., Any], *args: Any) -> Any:
        return self._scheduler.spawn(functools.partial(function, *args), self)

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
        """A moment at which to die or freeze, with every thread."""
        self.episode.disasters.threaten(self)
        if self.dead or self._faults.strikes("crash"):
            self.episode.log(f"{self.name} dies")
            self.dead = True
            raise Killed
        if self._faults.strikes("stall"):
            self.frozen_until = self._scheduler.now + 2 + self.random() * (LATEST / 3 - 2)
            self.episode.log(f"{self.name} freezes until {self.frozen_until:.3f}")
            self.pause(0)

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


class Wire:
    """The world's hook."""

    def __init__(self, episode: "Episode") -> None:
        self._episode = episode
        self._down_until: dict[str, float] = {}
        self._held: dict[str, list[Call]] = defaultdict(list)

    def __call__(self, call: Call) -> Any:
        episode, worker = self._episode, self._episode.scheduler.owner
        if worker is None:
            return call.run()  # A caller's own scheduler.
        faults, clock = episode.faults, episode.scheduler
        sent = clock.now
        worker.pause(0.02 * worker.random())
        if call.write:
            worker.hazard()
        if faults.strikes("outage"):
            self._down_until[call.service] = clock.now + faults.delay() * 2
        if clock.now < self._down_until.get(call.service, 0) or faults.strikes("refusal"):
            episode.log(f"{worker.name} {call.request_id}: {call.method} is refused")
            raise unavailable()
        if call.write and faults.strikes("late request"):
            episode.log(f"{worker.name} {call.request_id}: {call.method} is held up")
            episode.oracle.expect_delays(call.request_id)
            self._held[call.request_id].append(call)
            episode.scheduler.spawn(lambda: self._let_go(call), delay=faults.delay() * 2)
            raise unavailable()
        if call.write and faults.strikes("duplicate request"):
            self._arrive(call, "first copy", clock.now - sent > 1)
        reply = self._arrive(call, worker.name, clock.now - sent > 1)
        if call.write:
            # A late request does most harm just after a newer one.
            for held in list(self._held[call.request_id]):
                if worker.random() < 0.15:
                    self._let_go(held)
            worker.hazard()
        worker.pause(faults.delay() if faults.strikes("late reply") else 0.02 * worker.random())
        if faults.strikes("lost reply"):
            episode.log(f"{worker.name} {call.request_id}: the reply to {call.method} is lost")
            raise unavailable()
        if isinstance(reply, PortError):
            raise reply
        return reply

    def _let_go(self, call: Call) -> None:
        held = self._held[call.request_id]
        if any(each is call for each in held):
            held[:] = [each for each in held if each is not call]
            self._arrive(call, "late", True)

    def _arrive(self, call: Call, sender: str, late: bool) -> Any:
        episode = self._episode
        try:
            reply = episode.oracle.witness(call, late=late) if call.write else call.run()
        except PortError as error:
            reply = error
        if call.write:
            episode.log_write(sender, call, reply)
        return reply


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
