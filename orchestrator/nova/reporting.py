"""Tell the upgrade gate which computes and conductors are ours, and what holds the stage back.

A report must expire soon, because its host may come back as a stock compute. But a large cloud
cannot report that often. So an upgraded compute signs the heartbeat that it sends to Nova anyway,
and each conductor extends the reports of the signed heartbeats that it has seen, in one call.
This module imports none of Nova.
"""

import contextlib
import itertools
import random
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Protocol

from flows.model import HAND_OFF_VERSION
from flows.model.errors import Code, PortError
from orchestrator.conductor.fleet.messages import CellCensus, ConductorReport, release
from orchestrator.monitoring.rollout import Rollout
from orchestrator.nova.fallbacks import Fallbacks
from orchestrator.rpc.client import Client
from orchestrator.rpc.fleet_client import FleetClient

SIGNATURE = "port-nova-compute"  # The user name in the context of a signed heartbeat.
INTERVALS = 3  # How long a report lasts.
TICKS = 4  # How often in each interval a conductor tries again, if its report did not arrive.
BATCH = 1000

Every = Callable[[float, Callable[[], None]], None]


class ComputeReports:
    """`signed` says whether this compute's heartbeats pass through the conductors."""

    def __init__(
        self, client: Callable[[], Client], host: str, interval: float, *, signed: bool
    ) -> None:
        self._client, self._host, self._interval, self._signed = client, host, interval, signed
        self._to_skip = 0

    def start(self, every: Every) -> None:
        every(self._interval, self._report)

    def _report(self) -> None:
        if self._to_skip:
            self._to_skip -= 1
        elif pause := FleetClient.of(self._client()).report_compute(
            self._host, INTERVALS * self._interval, paced=self._signed
        ):
            # Computes that started together must not all come back together.
            self._to_skip = int(pause * random.uniform(0.5, 1.5) / self._interval)

    def withdraw(self, client: Client) -> None:
        """This host may come back as a stock compute."""
        with contextlib.suppress(PortError):
            client.report(self._host, HAND_OFF_VERSION, 0)


class Census(Protocol):
    """What a conductor can read in Nova's databases."""

    @property
    def service(self) -> str:
        """The id of this conductor's own row."""

    def cells(self, *, with_computes: bool) -> tuple[CellCensus, ...] | None: ...


class ConductorReports:
    """`heartbeat_seconds` is Nova's own interval. `holdbacks` has the settings of nova.conf."""

    def __init__(
        self,
        client: Callable[[], Client],
        host: str,
        interval: float,
        heartbeat_seconds: float,
        holdbacks: Callable[[], Mapping[str, bool]],
        census: Census,
        fallbacks: Fallbacks,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._client, self._host, self._holdbacks = client, host, holdbacks
        self._census, self._fallbacks, self._clock = census, fallbacks, clock
        self._interval, self._batch_seconds = interval, interval / 2
        # A report then ends as long after its compute's last sign of life as a direct one does.
        self._extension = INTERVALS * max(interval, heartbeat_seconds) - self._batch_seconds
        self._lock, self._sending = threading.Lock(), threading.Lock()
        self._heard: set[str] = set()
        self._ticks_to_skip, self._delivered, self._wants_computes = 0, False, False
        self._unconfirmed: dict[str, int] = {}
        self._batch, self._clock_ahead = 0, 0.0
        self._process, self._left = "", False
        self.on_rollout: Callable[[Rollout], None] = lambda _: None

    def start(self, every: Every) -> None:
        if self._left:  # Under eventlet, SIGHUP stops the manager and starts it again.
            self._process, self._left, self._ticks_to_skip = "", False, 0
        every(self._interval / TICKS, self._tick)
        every(self._batch_seconds, self._extend)

    def hear(self, compute: str, signature: str | None) -> None:
        if signature == SIGNATURE:
            with self._lock:
                self._heard.add(compute)

    def _extend(self) -> None:
        with self._lock:  # A heartbeat that cannot be passed on now is too old to pass on later.
            heard, self._heard = iter(sorted(self._heard)), set()
        try:
            while names := list(itertools.islice(heard, BATCH)):
                self._client().extend_reports(names, self._extension)
        except PortError as error:
            if error.code is not Code.UNSUPPORTED:  # An older service lets each compute report.
                raise

    def catch_up(self) -> None:
        """Report now unless the last report arrived, so that the gate is right before a boot."""
        with self._sending:
            try:
                if not self._delivered:
                    self._report()
            except PortError as error:
                if error.retryable:
                    raise

    def leave(self, client: Client) -> None:
        """This host may come back with a stock conductor, or with other settings."""
        self._left = True
        with contextlib.suppress(PortError):
            FleetClient.of(client).report_conductor(self._describe(None, leaving=True))

    def _tick(self) -> None:
        with self._sending:
            if self._ticks_to_skip:
                self._ticks_to_skip -= 1
            else:
                self._report()

    def _report(self) -> None:
        self._delivered = False
        report = self._describe(self._census.cells(with_computes=self._wants_computes))
        sent = self._clock()
        try:
            receipt = FleetClient.of(self._client()).report_conductor(report)
        except PortError as error:
            if error.code is Code.UNSUPPORTED:  # A newer worker may get the next one.
                return
            raise
        # The service read its clock at some moment during the call, however slow that was.
        self._clock_ahead = max(sent, min(receipt.now, self._clock())) - receipt.now
        self.on_rollout(receipt.rollout)
        self._unconfirmed, self._wants_computes = {}, receipt.wants_computes
        self._delivered, self._ticks_to_skip = True, 0 if receipt.wants_computes else TICKS - 1

    def _describe(
        self, cells: tuple[CellCensus, ...] | None, *, leaving: bool = False
    ) -> ConductorReport:
        if not self._unconfirmed:
            self._unconfirmed, self._batch = self._fallbacks.take(), self._batch + 1
        # It is named this late because Nova forks after it creates a manager.
        self._process = self._process or str(uuid.uuid4())
        settings = {} if leaving else self._holdbacks()
        return ConductorReport(
            process=self._process,
            service=self._census.service,
            host=self._host,
            release=release(),
            seconds=INTERVALS * self._interval,
            holdbacks=tuple(name for name, holds_back in settings.items() if holds_back),
            cells=cells,
            fallbacks=self._unconfirmed,
            batch=self._batch,
            clock_ahead=self._clock_ahead,
            leaving=leaving,
        )
