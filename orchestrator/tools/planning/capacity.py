"""Work out how many more servers each segment can take, and what runs out first."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from flows.checks import validation
from flows.model.errors import Code, PortError
from flows.model.guarantees import on_segment
from flows.model.resources import Net, RequestGroup, Resources, Segment
from orchestrator.clients.inventory import Inventory
from orchestrator.clients.servers import Flavor
from orchestrator.tools.planning import addresses, lookup, names, supply
from orchestrator.tools.planning.lookup import Host
from orchestrator.tools.planning.rows import SegmentCapacity


def capacity(
    cloud: Inventory,
    network: str | None = None,
    flavor: str | None = None,
    resources: Resources | None = None,
) -> list[SegmentCapacity]:
    """Return a row for each segment of one network, or of every routed network.

    `resources` gives the size of a server directly, instead of a Nova flavor.
    """
    hosts = lookup.hosts(cloud).values()
    size = _size(cloud, flavor, resources)
    room = _FreeResources(cloud, size) if size else None
    networks = lookup.networks(cloud, network)
    usage = cloud.ports.usage([each.id for each in networks])
    hosts_by_network: dict[str | None, list[Host]] = defaultdict(list)
    for host in hosts:
        for name in host.physical_networks:
            hosts_by_network[name].append(host)

    def rows(net: Net) -> Iterator[SegmentCapacity]:
        counts = addresses.by_segment(net, usage)
        groups = cloud.network.expected_request(net).groups if room else ()
        segments: Sequence[Segment | None] = sorted(net.segments, key=lambda s: s.label) or [None]
        for segment in segments:
            if segment and segment.physical_network and not any(host.agents for host in hosts):
                roots = lookup.members(cloud, segment.id)  # The backend has no agents.
                members = [host for host in hosts if host.is_among(roots)]
            elif segment and segment.physical_network:
                members = hosts_by_network[segment.physical_network]
            else:
                members = [host for host in hosts if segment or host.reaches(net)]
            lost = lookup.unmapped(cloud, segment, members) if segment else []
            up = [host for host in members if not (host.remedy or host in lost)]
            count = counts.get(segment.id if segment else net.id, addresses.EMPTY)
            limits = [(count.free, "addresses")] if count else []
            if not up:
                limits.append((0, "hosts"))
            elif room:
                limits.append(room.on(up, [on_segment(group, segment) for group in groups]))
            fits, limit = min(limits, key=lambda each: each[0]) if limits else (None, None)
            yield SegmentCapacity(
                network=net.id,
                network_name=net.name,
                segment=segment.id if segment else None,
                segment_name=segment.label if segment else "",
                hosts_up=len(up),
                hosts=len(members),
                total=count.total if count else None,
                used=count.total - count.free if count else None,
                free=count.free if count else None,
                fits=fits,
                limit=limit,
                outside=count.outside if count else None,
                unmapped=tuple(host.name for host in lost),
            )

    return [row for each in networks for row in rows(each)]


def _size(cloud: Inventory, flavor: str | None, resources: Resources | None) -> Flavor | None:
    if flavor is None:
        if resources and min(resources.values()) < 1:
            raise PortError(Code.INVALID_REQUEST, "Each amount of a resource must be at least 1.")
        return Flavor(resources=validation.resources(resources)) if resources else None
    if resources:
        raise PortError(Code.INVALID_REQUEST, "Give a flavor or resources, not both.")
    found = None if cloud.servers.computes() is None else cloud.servers.flavor(flavor)
    if found is None:
        raise PortError(
            Code.INVALID_REQUEST,
            f"There is no flavor {names.shown(flavor)}. See `openstack flavor list --all`.",
        )
    return found


class _FreeResources:
    """Counts how many servers of one size fit into Placement's free resources."""

    def __init__(self, cloud: Inventory, size: Flavor) -> None:
        self._size = size
        self._offers = cloud.providers.offers(size.resources, size.traits)
        self._roots_with = functools.cache(
            lambda name: cloud.providers.offers({name: size.resources[name]}).keys()
        )

    def on(self, hosts: Sequence[Host], ports: Sequence[RequestGroup]) -> tuple[int, str]:
        groups = [*supply.as_groups(self._size.resources), *ports]
        roots = [root for host in hosts for root in host.roots]
        trees = [self._offers[root] for root in roots if root in self._offers]
        if not trees:
            return 0, self._missing_resource(roots)
        each = [supply.count(groups, offers) for offers in trees]
        [(scarcest, _)] = Counter(name for _, name in each).most_common(1)
        # A provider that several hosts share, such as storage, must be counted only once.
        pooled = {offer.provider: offer for offers in trees for offer in offers}
        return min(
            (sum(times for times, _ in each), scarcest),
            supply.count(groups, list(pooled.values())),
            key=lambda limit: limit[0],
        )

    def _missing_resource(self, roots: Sequence[str]) -> str:
        lacks = Counter(
            name
            for name in self._size.resources
            for root in roots
            if root not in self._roots_with(name)
        )
        return lacks.most_common(1)[0][0] if lacks else "traits" if roots else "hosts"
