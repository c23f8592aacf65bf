"""What a port's guaranteed bandwidth or packet rate asks of Placement. No I/O."""

from dataclasses import replace

from flows.facts import RequestGroup, Segment
from flows.traits import PHYSNET_TRAIT, physnet_trait

NETWORK_CLASSES = ("NET_BW_", "NET_PACKET_RATE_")
"""How the resource classes start that ports request, as opposed to flavors."""


def on_segment(group: RequestGroup, segment: Segment | None) -> RequestGroup:
    """Neutron names the physical network of a network's first segment, whichever the port is on."""
    if not (segment and segment.physical_network):
        return group
    own = physnet_trait(segment.physical_network)
    required = (own if each.startswith(PHYSNET_TRAIT) else each for each in group.required)
    return replace(group, required=tuple(required))
