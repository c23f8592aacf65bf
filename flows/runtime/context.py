"""One run of one operation: who asked, the gateways, and the four parts that change as it goes."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from typing_extensions import Self

from flows.model import callers
from flows.model.errors import PortError
from flows.model.record import Record
from flows.runtime.gateways import Gateways, Ledger, Network, NovaNetwork, Placement, Site, System
from flows.runtime.reads import Reads
from flows.runtime.retries import Retries
from flows.runtime.scratch_ledger import ScratchLedger, SiteWithoutLedger
from flows.runtime.unit_of_work import UnitOfWork
from flows.runtime.writes import Writes

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, kw_only=True)
class Settings:
    max_attempts: int = 10
    hold_seconds: float = 30
    watch_seconds: float = 3600
    query_aggregates: bool = False
    # If nothing has been written yet, give up after this many seconds.
    first_contact_seconds: float | None = None
    is_a_service: bool = False  # Unlike portctl with no bus, its workers run without a break.


@dataclass(frozen=True, kw_only=True)
class Run:
    id: str  # The id of the operation.
    kind: str
    server: str
    caller: str
    settings: Settings

    network: Network
    placement: Placement
    site: Site
    nova_network: NovaNetwork | None  # This is set only with the nova-network backend.
    system: System

    unit: UnitOfWork  # The server's record.
    retry: Retries
    reads: Reads
    writes: Writes

    @classmethod
    def start(
        cls,
        gateways: Gateways,
        ledger: Ledger,
        system: System,
        settings: Settings,
        *,
        operation_id: str,
        server: str,
        caller: str,
        deadline: float,
        kind: str = "",
        unattended: bool = False,
    ) -> Self:
        writes = Writes(ledger, unattended=unattended)
        unit = UnitOfWork(
            ledger,
            system,
            writes,
            operation_id=operation_id,
            server=server,
            hold_seconds=settings.hold_seconds,
            renews_hold=kind not in ("settle", "question"),
        )
        outage_seconds = callers.outage_seconds(caller, kind)
        retry = Retries(unit, system, deadline, settings.first_contact_seconds, outage_seconds)
        return cls(
            id=operation_id,
            kind=kind,
            server=server,
            caller=caller,
            settings=settings,
            network=gateways.network,
            placement=gateways.placement,
            site=gateways.site,
            nova_network=gateways.nova_network,
            system=system,
            unit=unit,
            retry=retry,
            reads=Reads(gateways.network, retry),
            writes=writes,
        )

    @classmethod
    def alone(
        cls,
        network: Network,
        placement: Placement,
        system: System,
        *,
        server: str,
        caller: str,
        seconds: float,
        kind: str = "",
        memory: ScratchLedger | None = None,
        site: Site | None = None,
        nova_network: NovaNetwork | None = None,
        unattended: bool = False,
    ) -> Self:
        """A run outside the service, which keeps its record in memory."""
        return cls.start(
            Gateways(network, placement, site or SiteWithoutLedger(), nova_network),
            memory or ScratchLedger(),
            system,
            Settings(),
            operation_id=str(uuid.uuid4()),
            server=server,
            caller=caller,
            deadline=system.now() + seconds,
            kind=kind,
            unattended=unattended,
        )

    @property
    def record(self) -> Record:
        return self.unit.record

    @property
    def in_nova(self) -> bool:
        return self.caller == callers.NOVA

    def in_parallel(self, function: Callable[[T], R], items: Sequence[T]) -> list[R | PortError]:
        """Return each call's result or error. One failure does not stop the other calls."""

        def outcome(item: T) -> R | PortError:
            try:
                return function(item)
            except PortError as error:
                return error

        return self.system.map(outcome, items)
