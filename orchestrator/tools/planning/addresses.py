"""Count the addresses of each segment. This module does no I/O."""

from collections.abc import Mapping
from dataclasses import replace

from flows.model.resources import Net
from flows.scheduling import segments
from orchestrator.clients.neutron.addresses import Usage

EMPTY = Usage(total=0, free=0)


def by_segment(network: Net, usage: Mapping[str, Usage]) -> dict[str, Usage | None]:
    """Return each segment's counts, for the IP version that has the fewest free addresses.

    A segment that has only SLAAC gets None. A segment with no subnet for servers is left out. If
    the network is not routed, the only key is the network's id.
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
                    used=sum(usage.get(subnet.id, EMPTY).used for subnet in subnets),
                )
                for subnets in families
            ),
            key=lambda family: family.free,
            default=None,
        )
        for segment, families in segments.pools(network).items()
    }
