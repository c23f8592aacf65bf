"""Which segments can serve a server's NICs, and why the others cannot. No I/O."""

import functools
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
    subnets: tuple[Subnet, ...] = ()  # Those of its addresses. They can be on several segments.
    new: bool = False  # We made the port for this build, so its subnets must serve its owner.

    @property
    def flexible(self) -> bool:
        """Whether it would take an address on any segment."""
        return self.network.routed and self.wants_address and not (self.pinned and self.segment_id)


@dataclass(frozen=True)
class SegmentChoice:
    """A NIC's segment on one host, and the subnets to ask if it has no address there yet."""

    segment_id: str
    subnet_ids: tuple[str, ...] = ()
    reached: frozenset[str] = frozenset()  # All of the network's segments on that host.


class Unfit(PortError):
    """Why a host cannot serve a NIC."""

    def __init__(self, code: Code, need: Need, segment_id: str | None = None) -> None:
        super().__init__(code, cause(code, need.network, need.port_id))
        self.need, self.segment_id = need, segment_id


Fit = tuple[SegmentChoice | None, ...] | Unfit


def cause(code: Code, network: Net, port_id: str | None) -> str:
    """Describe a host's failure for the tenant, without naming the host or the segment."""
    port = f"port {port_id}" if port_id else "the port"
    name, where = f"network {network.label}", "where this server can run"
    return {
        Code.SEGMENT_EXHAUSTED: f"{name} has no free IP address {where}",
        Code.SEGMENT_UNREACHABLE: f"{name} does not reach {where}",
        Code.SEGMENT_PINNED: f"the address of {port} on {name} is not routed to {where}",
    }.get(code, f"{port} on {name} could not be bound")


def pools(network: Net, owner: str | None = None) -> dict[str, list[list[Subnet]]]:
    """By segment, the sets of subnets from each of which a port with this owner gets one address.

    A segment with only SLAAC subnets has no such set. One with no subnet for servers is left out.
    As in Neutron, subnets with service types come first. If the network is not routed, the only
    key is its id.
    """
    families: dict[str, dict[int, list[Subnet]]] = {}
    for subnet in sorted(network.subnets, key=lambda each: not each.service_types):
        segment = subnet.segment_id if network.routed else network.id
        if segment and subnet.serves(owner):
            by_version = families.setdefault(segment, defaultdict(list))
            if not subnet.automatic:
                by_version[subnet.ip_version].append(subnet)
    return {segment: list(by_version.values()) for segment, by_version in families.items()}


def pick(
    sets: Iterable[Sequence[Subnet]], free: Free, taken: Counter[str]
) -> tuple[str, ...] | None:
    """Return the first subnet with room from each of these `pools`, or None if one is full."""
    picks = tuple(
        next((each.id for each in subnets if free.get(each.id, 0) > taken[each.id]), "")
        for subnets in sets
    )
    return picks if all(picks) else None


def misplaced(
    subnets: Iterable[Subnet], reached: Collection[str] | None, owner: str | None
) -> list[Subnet]:
    """Return the subnets that the host does not reach, or that are reserved for other owners.

    Either check is left out if its argument is None.
    """
    return [
        subnet
        for subnet in subnets
        if (reached is not None and subnet.segment_id and subnet.segment_id not in reached)
        or (owner and not subnet.serves(owner))
    ]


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
        self._pools = functools.cache(lambda key, owner: pools(networks[key], owner))
        self._segments: dict[tuple[str, str | None], list[str]] = defaultdict(list)
        for network in networks.values():
            for segment in network.segments:
                self._segments[network.id, segment.physical_network].append(segment.id)
        self._verdicts: dict[tuple[frozenset[str], str | None], Fit] = {}

    def fit(self, physical_networks: frozenset[str], owner: str | None = None) -> Fit:
        """Each need's segment on such a host (None if its network is not routed), or why not.

        `owner` is the device_owner that the ports would get there, if that is known.
        """
        key = physical_networks, owner
        if key not in self._verdicts:
            taken: Counter[str] = Counter()
            try:
                self._verdicts[key] = tuple(
                    self._segment_for(need, physical_networks, owner, taken) for need in self._needs
                )
            except Unfit as unfit:
                self._verdicts[key] = unfit.with_traceback(None)
        return self._verdicts[key]

    def _segment_for(
        self, need: Need, physical_networks: Collection[str], owner: str | None, taken: Counter[str]
    ) -> SegmentChoice | None:
        if not need.network.routed:
            return None
        reached = [
            segment
            for name in sorted(physical_networks)
            for segment in self._segments.get((need.network.id, name), ())
        ]
        choice = functools.partial(SegmentChoice, reached=frozenset(reached))
        if need.segment_id in reached and not misplaced(
            need.subnets, reached, owner if need.new else None
        ):
            return choice(need.segment_id)
        if need.segment_id and not need.flexible:
            raise Unfit(Code.SEGMENT_PINNED, need, need.segment_id)
        if reached and not need.flexible:
            return choice(reached[0])
        by_segment = self._pools(need.network.id, owner)
        served = [segment for segment in reached if segment in by_segment]
        if not served:
            raise Unfit(Code.SEGMENT_UNREACHABLE, need, next(iter(reached), None))
        for segment in served:
            if (picks := pick(by_segment[segment], self._free, taken)) is not None:
                taken.update(picks)
                return choice(segment, picks)
        raise Unfit(Code.SEGMENT_EXHAUSTED, need, served[0])
