"""Count each segment's addresses. No I/O."""

from collections.abc import Mapping
from dataclasses import replace

from flows import segments
from flows.facts import Net
from orchestrator.clients.neutron.inventory import Usage

EMPTY = Usage(total=0, free=0)


def by_segment(network: Net, usage: Mapping[str, Usage]) -> dict[str, Usage | None]:
    """Of the family with least room; None for SLAAC alone. If not routed, under the network's id.

    A segment with no subnet for servers is left out.
    """
    if not network.routed:
        subnets = tuple(replace(subnet, segment_id=network.id) for subnet in network.subnets)
        network = replace(network, subnets=subnets)
    return {
        segment: min(
            (
                Usage(
                    total=sum(usage.get(subnet.id, EMPTY).total for subnet in subnets),
                    free=sum(usage.get(subnet.id, EMPTY).free for subnet in subnets),
                )
                for subnets in families
            ),
            key=lambda family: family.free,
            default=None,
        )
        for segment, families in segments.pools(network).items()
    }
