"""Which segments can serve a server's NICs, and why the others cannot. No I/O."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from flows.model.errors import Code, PortError
from flows.model.resources import Net, Subnet

Free = Mapping[str, int]
"""Unused addresses by subnet."""


@dataclass(frozen=True, kw_only=True)
class Need:
    """What one NIC asks of a host."""

    network: Net
    segment_id: str | None = None  # The segment of the address that it has or has asked for.
    pinned: bool = False  # That address must stay.
    wants_address: bool = True
    port_id: str | None = None

    @property
    def flexible(self) -> bool:
        """Whether it would take an address on any segment."""
        return self.network.routed and self.wants_address and not (self.pinned and self.segment_id)


@dataclass(frozen=True)
class SegmentChoice:
    """A NIC's segment on one host, and the subnets to ask if it has no address there yet."""

    segment_id: str
    subnet_ids: tuple[str, ...] = ()


class Unfit(PortError):
    """Why a host cannot serve a NIC."""

    def __init__(self, code: Code, need: Need, segment_id: str | None = None) -> None:
        super().__init__(code, cause(code, need.network, need.port_id))
        self.need, self.segment_id = need, segment_id


def cause(code: Code, network: Net, port_id: str | None) -> str:
    """Describe a host's failure for the tenant, without naming the host or the segment."""
    port = f"port {port_id}" if port_id else "the port"
    name, where = f"network {network.label}", "where this server can run"
    return {
        Code.SEGMENT_EXHAUSTED: f"{name} has no free IP address {where}",
        Code.SEGMENT_UNREACHABLE: f"{name} does not reach {where}",
        Code.SEGMENT_PINNED: f"the address of {port} on {name} is not routed to {where}",
    }.get(code, f"{port} on {name} could not be bound")


def pools(network: Net) -> dict[str, list[list[Subnet]]]:
    """By segment, the sets of subnets from each of which a port gets one address.

    A segment with only SLAAC subnets has no such set. One with no subnet for servers is left out.
    """
    families: dict[str, dict[int, list[Subnet]]] = {}
    for subnet in network.subnets:
        for_servers = not subnet.service_types or any(
            owner.startswith("compute:") for owner in subnet.service_types
        )
        if subnet.segment_id and for_servers:
            by_version = families.setdefault(subnet.segment_id, defaultdict(list))
            if not subnet.automatic:
                by_version[subnet.ip_version].append(subnet)
    return {segment: list(by_version.values()) for segment, by_version in families.items()}


def room(sets: Iterable[Sequence[Subnet]], free: Free) -> float:
    """How many more ports a segment with these `pools` can address."""
    return min(
        (sum(free.get(subnet.id, 0) for subnet in subnets) for subnets in sets), default=math.inf
    )


def usable(needs: Sequence[Need], free: Free) -> list[set[str] | None]:
    """Return for each need the segments that can serve it, or None if its network is not routed.

    Raises NO_FREE_ADDRESS if no segment can serve one of the needs.
    """
    found: list[set[str] | None] = []
    for need in needs:
        network = need.network
        if not network.routed:
            found.append(None)
        elif not need.flexible:
            found.append(
                {need.segment_id}
                if need.segment_id
                else {segment.id for segment in network.segments}
            )
        else:
            peers = Counter(
                other.segment_id
                for other in needs
                if other.flexible and other.network.id == network.id
            )
            rooms = {
                segment: room(sets, free) + peers[segment]
                for segment, sets in pools(network).items()
            }
            if sum(rooms.values()) < peers.total():
                raise PortError(
                    Code.NO_FREE_ADDRESS, f"Network {network.label} has no free IP address."
                )
            # A host is nearly always on one segment of a network, which must then hold them all.
            found.append(
                {segment for segment, size in rooms.items() if size >= peers.total()}
                or {segment for segment, size in rooms.items() if size}
            )
    return found


class SegmentMatcher:
    """Matches the needs to hosts. Hosts on the same physical networks share one result."""

    def __init__(self, needs: Sequence[Need], free: Free) -> None:
        self._needs, self._free = needs, free
        networks = {need.network.id: need.network for need in needs}
        self._pools = {key: pools(network) for key, network in networks.items()}
        self._segments: dict[tuple[str, str | None], list[str]] = defaultdict(list)
        for network in networks.values():
            for segment in network.segments:
                self._segments[network.id, segment.physical_network].append(segment.id)
        self._verdicts: dict[frozenset[str], tuple[SegmentChoice | None, ...] | Unfit] = {}

    def fit(self, physical_networks: frozenset[str]) -> tuple[SegmentChoice | None, ...] | Unfit:
        """Each need's segment on such a host (None if its network is not routed), or why not."""
        if physical_networks not in self._verdicts:
            taken: Counter[str] = Counter()
            try:
                self._verdicts[physical_networks] = tuple(
                    self._segment_for(need, physical_networks, taken) for need in self._needs
                )
            except Unfit as unfit:
                self._verdicts[physical_networks] = unfit.with_traceback(None)
        return self._verdicts[physical_networks]

    def _segment_for(
        self, need: Need, physical_networks: Collection[str], taken: Counter[str]
    ) -> SegmentChoice | None:
        if not need.network.routed:
            return None
        reached = [
            segment
            for name in sorted(physical_networks)
            for segment in self._segments.get((need.network.id, name), ())
        ]
        if need.segment_id and need.segment_id in reached:
            return SegmentChoice(need.segment_id)
        if need.segment_id and not need.flexible:
            raise Unfit(Code.SEGMENT_PINNED, need, need.segment_id)
        if reached and not need.flexible:
            return SegmentChoice(reached[0])
        by_segment = self._pools[need.network.id]
        served = [segment for segment in reached if segment in by_segment]
        if not served:
            raise Unfit(Code.SEGMENT_UNREACHABLE, need, next(iter(reached), None))
        for segment in served:
            picks = [
                next(
                    (
                        subnet.id
                        for subnet in subnets
                        if self._free.get(subnet.id, 0) > taken[subnet.id]
                    ),
                    "",
                )
                for subnets in by_segment[segment]
            ]
            if all(picks):
                taken.update(picks)
                return SegmentChoice(segment, tuple(picks))
        raise Unfit(Code.SEGMENT_EXHAUSTED, need, served[0])
