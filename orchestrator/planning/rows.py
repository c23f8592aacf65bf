"""The answer to `capacity`, as the RPC API carries it. Light to import."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SegmentCapacity:
    """The counts are of the address family with least room; None where addresses never run out."""

    network: str
    network_name: str
    segment: str | None  # None for a network that is not routed.
    segment_name: str
    hosts_up: int
    hosts: int
    total: int | None
    used: int | None
    free: int | None
    fits: int | None  # How many more servers, with one port each.
    limit: str | None  # What runs out first: "hosts", "addresses", "traits" or a resource class.
