"""The result of `capacity`, as the RPC API carries it. This module is quick to import."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SegmentCapacity:
    """The capacity of one segment.

    The counts are for the IP version that has the fewest free addresses. They are None if the
    addresses can never run out.
    """

    network: str
    network_name: str
    segment: str | None  # None for a network that is not routed.
    segment_name: str
    hosts_up: int
    hosts: int
    total: int | None
    used: int | None
    free: int | None
    fits: int | None  # How many more servers fit, with one port each.
    limit: str | None  # What runs out first: "hosts", "addresses", "traits" or a resource class.
    outside: int | None = None  # Addresses in use outside the pools. `used` does not count them.
    unmapped: tuple[str, ...] = ()  # Hosts that Neutron seems to have taken off the segment.
