"""Tell the upgrade gate which computes are upgraded, and which settings hold the stage back.

A report must expire soon, because its host may come back as a stock compute. But a large cloud
cannot report that often. So an upgraded compute signs the heartbeat that it sends to Nova anyway,
and each conductor extends the reports of the signed heartbeats that it has seen, in one call.
This module imports none of Nova.
"""

import contextlib
import itertools
import random
import threading
from collections.abc import Callable, Mapping

from flows.model import HAND_OFF_VERSION
from flows.model.errors import Code, PortError
from orchestrator.rpc.client import Client

SIGNATURE = "port-nova-compute"  # The user name in the context of a signed heartbeat.
INTERVALS = 3  # How long a report lasts.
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
        elif pause := self._client().report(
            self._host, HAND_OFF_VERSION, INTERVALS * self._interval, paced=self._signed
        ):
            # Computes that started together must not all come back together.
            self._to_skip = int(pause * random.uniform(0.5, 1.5) / self._interval)

    def withdraw(self, client: Client) -> None:
        """This host may come back as a stock compute."""
        with contextlib.suppress(PortError):
            client.report(self._host, HAND_OFF_VERSION, 0)


class ConductorReports:
    """`heartbeat_seconds` is Nova's own interval. `holdbacks` has the settings of nova.conf."""

    def __init__(
        self,
        client: Callable[[], Client],
        host: str,
        interval: float,
        heartbeat_seconds: float,
        holdbacks: Callable[[], Mapping[str, bool]],
    ) -> None:
        self._client, self._host, self._holdbacks = client, host, holdbacks
        self._interval, self._batch_seconds = interval, interval / 2
        # A report then ends as long after its compute's last sign of life as a direct one does.
        self._extension = INTERVALS * max(interval, heartbeat_seconds) - self._batch_seconds
        self._lock = threading.Lock()
        self._heard: set[str] = set()

    def start(self, every: Every) -> None:
        every(self._interval, self._report_holdbacks)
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

    def _report_holdbacks(self) -> None:
        for name, holds_back in self._holdbacks().items():
            self._client().report(
                f"{name} of nova-conductor on {self._host}",
                0 if holds_back else HAND_OFF_VERSION,
                INTERVALS * self._interval,
            )
