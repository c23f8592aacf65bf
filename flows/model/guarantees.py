"""Work out what a port's guaranteed bandwidth or packet rate needs from Placement."""

from dataclasses import replace

from flows.model.resources import RequestGroup, Resources, Segment
from flows.model.traits import PHYSNET_TRAIT, physnet_trait

NETWORK_CLASSES = ("NET_BW_", "NET_PACKET_RATE_")
"""The prefixes of the resource classes that are requested by ports, and not by flavors."""


def only_for_ports(held: Resources) -> bool:
    return all(name.startswith(NETWORK_CLASSES) for name in held)


def on_segment(group: RequestGroup, segment: Segment | None) -> RequestGroup:
    """Return the request group with the trait of this segment's physical network.

    Neutron always names the physical network of the first segment, even if the port is on another.
    """
    if not (segment and segment.physical_network):
        return group
    own = physnet_trait(segment.physical_network)
    required = (own if each.startswith(PHYSNET_TRAIT) else each for each in group.required)
    return replace(group, required=tuple(required))
