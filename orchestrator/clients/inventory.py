"""The clients with which an operator's command reads a whole cloud."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from typing_extensions import Self

from flows.runtime import gateways
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.neutron.inventory import NeutronInventory
from orchestrator.clients.placement.inventory import PlacementInventory
from orchestrator.clients.server_details import ServerDetails

T = TypeVar("T")
R = TypeVar("R")

PARALLEL_READS = 8
CHUNK = 256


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


def read_each(read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Read the items a few at a time, and yield the results in order. Stop after an error."""
    left = iter(items)
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        while chunk := list(islice(left, CHUNK)):
            yield from pool.map(read, chunk)
