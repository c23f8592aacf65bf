"""What every episode has: chance, time, faults, the doubles and a trace."""

import contextlib
import logging
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from flows.model import HandOff
from flows.model.errors import PortError
from flows.model.resources import NewPort, Port, PortChange
from orchestrator.clients import inventory
from tests.doubles import Call
from tests.operator.estate import Estate
from tests.simulation.faults import Faults
from tests.simulation.oracle import Violation
from tests.simulation.processes import Wire
from tests.simulation.scheduler import Scheduler


class Stage:
    """A subclass sets `oracle` and `scene`."""

    def __init__(self, seed: int, *, crash_at: int | None = None, tracing: bool = False) -> None:
        self.seed = seed
        self.trace: list[str] | None = [] if tracing else None
        self.operations: Counter[str] = Counter()
        self.chance = chance = random.Random(seed)
        self.scheduler, self.faults = Scheduler(), Faults(chance, crash_at)
        self.world = Estate(seed=seed, hosts={}, page_size=1000)
        self.world.logging, self.site = False, self.world.site()
        self.meddling = 0.0 if crash_at is not None else chance.choice((0, 0.01, 0.03, 0.08))
        self.ports_of: dict[str, dict[str, None]] = {}
        self._wire = Wire(self)
        self.world.hook = self._hook

    def play(self, main: Callable[[], None]) -> None:
        try:
            no_threads = mock.patch.object(inventory, "ThreadPoolExecutor", _InThisThread)
            with _defects_reported(self.scheduler), no_threads:
                self.scheduler.run(main)
        except Exception as error:
            note = f"This was seed {self.seed}; see python -m tests.simulation --help"
            vars(error).setdefault("__notes__", []).append(note)  # Python 3.10 has no add_note.
            raise

    def _hook(self, call: Call) -> Any:
        """Users act when it hurts most: just before the engine reads or writes."""
        if self.meddling and call.request_id and self.chance.random() < self.meddling:
            recent = list(self.ports_of.get(call.request_id, ()))[-4:]
            self.scene.interfere(self.chance.choice(recent) if recent else None)
        return self._wire(call)

    def is_reconciling(self, call: Call) -> bool:
        """Whether the write is for a server at rest, and so comes from no running graph."""
        return call.request_id in self.oracle.guests and not self.oracle.is_changing(
            call.request_id
        )

    def lost_a_port(self, server: str) -> bool:
        return not self.oracle.lost.isdisjoint(self.ports_of.get(server, ()))

    # The trace.

    def log(self, line: str) -> None:
        if self.trace is not None:
            short = re.sub(
                r"\b([0-9a-f]{4})[0-9a-f]{4}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", r"#\1", line
            )
            self.trace.append(f"{self.scheduler.now:.3f} {short}")

    def log_write(self, sender: str, call: Call, reply: Any) -> None:
        if isinstance(reply, Port):
            self.ports_of.setdefault(call.request_id, {})[reply.id] = None
        if self.trace is not None:
            self.log(
                f"{sender} {call.request_id}: {call.method}"
                f"({', '.join(map(self.brief, call.args))}) -> {self.brief(reply)}"
            )

    def brief(self, value: Any) -> str:
        if isinstance(value, PortError):
            return f"{value.code} {value.message}"
        if isinstance(value, Port):
            return (
                f"<{value.id} r{value.revision} {value.device_id}@{value.host} "
                f"{value.vif_type} {[each.ip_address for each in value.fixed_ips]}>"
            )
        if isinstance(value, HandOff):
            return (
                f"{value.state} on {value.host} "
                f"{self.brief([each.port for each in value.ports])} {value.debts or ''}"
            )
        if isinstance(value, NewPort):
            return f"{value.network_id} {self.brief(value.fixed_ips)}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.brief, value))}]"
        if isinstance(value, dict):
            return (
                "{"
                + ", ".join(f"{self.brief(key)}: {self.brief(each)}" for key, each in value.items())
                + "}"
            )
        if isinstance(value, str):
            return self.world.provider_name(value) if value in self.world.state.providers else value
        if hasattr(value, "__dataclass_fields__"):
            return (
                "("
                + " ".join(
                    f"{name}={self.brief(each)}"
                    for name, each in vars(value).items()
                    if (each or (each == "" and isinstance(value, PortChange)))
                    and name not in ("project_id", "user_id", "rights", "max_stage", "batch_size")
                )
                + ")"
            )
        return str(value)


class _InThisThread(contextlib.nullcontext):
    """In place of a thread pool, because only the scheduler may switch between tasks."""

    def __init__(self, _size: int) -> None:
        super().__init__(self)

    map = staticmethod(map)


@contextlib.contextmanager
def _defects_reported(scheduler: Scheduler) -> Iterator[None]:
    """The engine logs a defect and carries on. Lesser records are dropped, for speed."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            scheduler.fail(Violation("the engine has no defect", self.format(record)))

    handler, loggers = Handler(), [logging.getLogger(name) for name in ("flows", "orchestrator")]
    logging.disable(logging.WARNING)
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        for logger in loggers:
            logger.removeHandler(handler)
