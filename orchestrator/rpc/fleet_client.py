"""The calls that only our own drop-ins and portctl make. They are no part of the public surface."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from typing_extensions import Self

from flows.model import HAND_OFF_VERSION
from orchestrator.conductor.fleet.messages import ConductorReport, Receipt, Status, release
from orchestrator.monitoring.observing.messages import Observation, Seen
from orchestrator.rpc.client import Client


@dataclass(frozen=True)
class FleetClient(Client):
    @classmethod
    def of(cls, client: Client) -> Self:
        return cls(client.send, client.caller, client.timeout, client.wait_if_overloaded)

    def report_compute(self, host: str, seconds: float, *, paced: bool) -> float | None:
        """`report`, with this release's version."""
        pause: float | None = self._ask(
            "report",
            cast(Any, float | None),
            caller=self.caller,
            name=host,
            version=HAND_OFF_VERSION,
            seconds=seconds,
            paced=paced,
            release=release(),
        )
        return pause

    def report_conductor(self, report: ConductorReport) -> Receipt:
        return self._ask("report_conductor", Receipt, report=report)

    def report_audit(self, findings: Mapping[str, int]) -> None:
        self._ask("report_audit", type(None), findings=findings)

    def status(self) -> Status:
        return self._ask("status", Status, slow=True)

    def observe(self, seen: Seen) -> None:
        self._ask("observe", type(None), slow=True, seen=seen)

    def observations(self, since: float) -> Iterator[Observation]:
        after = ""
        while page := self._ask("observations", list[Observation], since=since, after=after):
            yield from page
            after = page[-1].server
