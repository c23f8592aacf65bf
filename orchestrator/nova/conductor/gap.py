"""Which boots bind on the compute. This module imports none of Nova.

From the scheduler's answer until the compute's claim, Nova believes that a server holds only its
allocation in Placement. A bind in the conductor makes that gap longer. So a boot whose host must
be chosen from more than Placement's allocations makes no call to Neutron in the gap.
"""

from collections.abc import Collection
from dataclasses import dataclass

COUNTING_FILTERS = frozenset(
    {"NumInstancesFilter", "AggregateNumInstancesFilter", "IoOpsFilter", "AggregateIoOpsFilter"}
)
NEIGHBOUR_HINTS = frozenset({"same_host", "different_host"})


@dataclass(frozen=True, kw_only=True)
class Asked:
    """What a boot asks of the scheduler."""

    server_group: bool = False
    numa_topology: bool = False  # Pinned CPUs and huge pages have one too.
    pci_devices: bool = False
    hints: Collection[str] = ()
    filters: Collection[str] = ()


def why_bind_on_compute(asked: Asked) -> str | None:
    reasons = (
        (asked.server_group, "it is in a server group"),
        (asked.numa_topology, "it has a NUMA topology"),
        (asked.pci_devices, "it has PCI devices"),
        (NEIGHBOUR_HINTS.intersection(asked.hints), "a hint names other servers"),
        (COUNTING_FILTERS.intersection(asked.filters), "a filter counts the servers of each host"),
    )
    return next((reason for applies, reason in reasons if applies), None)
