"""The clients with which an operator's command reads a whole cloud."""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from typing_extensions import Self

from flows.model import NOVA
from flows.model.resources import Allocation
from flows.runtime import gateways
from flows.runtime.context import Run
from flows.runtime.scratch_ledger import ScratchLedger
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.neutron.inventory import NeutronInventory
from orchestrator.clients.placement.inventory import PlacementInventory
from orchestrator.clients.server_details import ServerDetails
from orchestrator.system import RealSystem

T = TypeVar("T")
R = TypeVar("R")

PARALLEL_READS = 8
CHUNK = 256
RUN_SECONDS = 60.0


@dataclass(frozen=True, kw_only=True)
class Inventory:
    network: gateways.Network
    placement: gateways.Placement
    ports: NeutronInventory
    providers: PlacementInventory
    servers: ServerDetails

    @classmethod
    def of(cls, cloud: Cloud, request_id: str | None = None) -> Self:
        network, placement = cloud.network(request_id), cloud.placement(request_id)
        return cls(
            network=network,
            placement=placement,
            ports=NeutronInventory(network.transport),
            providers=PlacementInventory(placement.transport),
            servers=ServerDetails(cloud.nova(request_id).transport),
        )

    def run(
        self,
        server: str,
        caller: str = NOVA,
        *,
        guard: Callable[[], None] = lambda: None,
        unattended: bool = True,
    ) -> Run:
        """An unattended run can write only through the reconciler."""
        return Run.alone(
            self.network,
            self.placement,
            RealSystem(),
            server=server,
            caller=caller,
            seconds=RUN_SECONDS,
            memory=ScratchLedger(guard=guard),
            unattended=unattended,
        )

    def allocations(
        self,
        providers: Collection[str],
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> dict[str, Allocation]:
        """Return what each consumer holds on these providers. It lacks the other fields."""
        found: dict[str, Allocation] = {}
        read = zip(providers, read_each(self.providers.consumers, providers), strict=True)
        for done, (provider, consumers) in enumerate(read, start=1):
            progress(done, len(providers))
            for consumer, held in consumers.items():
                found.setdefault(consumer, Allocation(consumer=consumer)).providers[provider] = held
        return found


def read_each(read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Read the items a few at a time, and yield the results in order. Stop after an error."""
    left = iter(items)
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        while chunk := list(islice(left, CHUNK)):
            yield from pool.map(read, chunk)
