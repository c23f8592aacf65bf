"""Plan which servers can leave their hosts, where they can go, and what blocks the others."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from flows.model.errors import Code, PortError
from flows.scheduling.segments import SegmentMatcher, Unfit
from orchestrator.clients.inventory import Inventory
from orchestrator.clients.placement.inventory import Offer
from orchestrator.clients.servers import Group
from orchestrator.tools.planning import guests, lookup, methods, names, supply
from orchestrator.tools.planning.guests import Guest
from orchestrator.tools.planning.lookup import Host
from orchestrator.tools.planning.methods import Method, Obstacle

MAX_HOSTS_IN_ADVICE = 3  # One piece of advice names at most this many hosts.

Offers = Mapping[str, Sequence[Offer]]
Members = Callable[[str], Collection[str]]
"""Gives the root providers in the aggregate of a segment."""


@dataclass(frozen=True, kw_only=True)
class Departure:
    """The plan for one server.

    `reason` says why the server must stay. If the server can leave, `reason` says why some other
    host cannot take it.
    """

    server: str
    server_name: str
    caller: str
    host: str
    state: str
    method: Method | None = None  # How it can move, if a host takes it.
    target: str | None = None  # The planned host. It has room even when all the servers move.
    targets: tuple[str, ...] = ()  # The hosts that could take the server if no other server moved.
    port: str | None = None
    reason: str | None = None
    fix: str | None = None


@dataclass(frozen=True)
class _Choice:
    guest: Guest
    hosts: list[Host]  # The hosts that the server's networks allow.
    offers: Offers
    row: Departure


@dataclass(frozen=True, kw_only=True)
class _Fit:
    room: float = 0  # How many such servers the host could take.
    share: supply.Taken = field(default_factory=Counter)
    lack: str = ""


def plan(
    cloud: Inventory,
    sources: Collection[str],
    without: Collection[str] = (),
    segments: Collection[str] = (),
) -> tuple[list[Host], list[Departure]]:
    """Return the hosts to empty, which include all hosts of the segments, and the plan."""
    hosts = lookup.hosts(cloud)
    for name in (*sources, *without):
        if name not in hosts:
            raise PortError(
                Code.INVALID_REQUEST,
                f"There is no compute host {names.shown(name)}. Check the name.",
            )

    @functools.cache
    def members(segment_id: str) -> Collection[str]:
        aggregate = cloud.placement.segment_aggregate(segment_id, fresh=True)
        return cloud.providers.providers(member_of=aggregate) if aggregate else ()

    leaving = {*sources}.union(*(_hosts_of(cloud, each, hosts, members) for each in segments))
    emptied = [host for name, host in hosts.items() if name in leaving]
    others = [host for name, host in hosts.items() if name not in leaving]
    ask = functools.cache(lambda amounts, traits: cloud.providers.offers(dict(amounts), traits))

    def offers(guest: Guest) -> Offers:
        wanted = guest.resources or (guest.guarantees[0].resources if guest.guarantees else {})
        return ask(tuple(sorted(wanted.items())), guest.server.traits) if wanted else {}

    choices = [
        _choice(guest, others, without, offers(guest), members)
        for guest in guests.on(cloud, emptied)
    ]
    # This raises if a cell has gone down, because the list of servers may then be incomplete.
    cloud.servers.computes()
    # Place the servers with the fewest possible hosts first, and among those the largest first.
    # Spread them over the hosts, unless packing them lets more servers move.
    choices.sort(key=lambda each: (len(each.row.targets), -sum(each.guest.resources.values())))
    rows = max(
        (_place(choices, pick) for pick in (max, min)),
        key=lambda rows: sum(row.target is not None for row in rows),
    )
    return emptied, sorted(rows, key=lambda row: (row.host, row.server_name, row.server))


def _hosts_of(cloud: Inventory, name: str, hosts: Mapping[str, Host], members: Members) -> set[str]:
    """Several networks can have a segment of one name. That is clear if they are in one rack."""
    found = lookup.segments(cloud, name)
    if len({each.physical_network for each in found}) != 1:
        lookup.only_segment(name, found)
    on_segment = {
        host.name
        for host in hosts.values()
        if found[0].physical_network in host.physical_networks
        or not host.physical_networks
        and any(root in members(each.id) for each in found for root in host.roots)
    }
    if not on_segment:
        raise PortError(Code.INVALID_REQUEST, f"Segment {names.shown(name)} has no compute host.")
    return on_segment


def _choice(
    guest: Guest, others: list[Host], without: Collection[str], offers: Offers, members: Members
) -> _Choice:
    server = guest.server
    row = Departure(
        server=server.id,
        server_name=server.name,
        caller=guest.caller,
        host=server.host,
        state=server.state,
    )
    method = methods.choose(guest)
    if isinstance(method, Obstacle):
        return _Choice(guest, [], offers, replace(row, reason=method.reason, fix=method.fix))
    row = replace(row, method=method)
    matcher = SegmentMatcher(guest.needs, {})
    zone = server.pinned_zone
    in_zone = [host for host in others if not (zone and host.compute and host.compute.zone != zone)]
    unfit = {host.name: _unfit(guest, matcher, host, members) for host in in_zone}
    connected = [host for host in in_zone if not unfit[host.name]]
    remedies = {
        host.name: f"allow {host.name}" if host.name in without else _remedy(guest, host)
        for host in connected
    }
    up = [host for host in connected if not remedies[host.name]]
    usable = [host for host in up if host.name not in guest.stale]
    if stale := [host.name for host in up if host.name in guest.stale]:
        fix = f"portctl repair --all --server {server.id} --apply, to allow {', '.join(stale)}"
        row = replace(row, port=guest.stale[stale[0]], reason="STALE_BINDING", fix=fix)
    elif not usable:
        fixes = [each for each in remedies.values() if each]
        # Nothing says which segments these hosts would reach.
        silent = [host.name for host in in_zone if host.agents == lookup.NO_AGENT]
        cause = next(filter(None, unfit.values()), None)
        if cause:
            row = replace(row, port=cause.need.port_id, reason=cause.code.value)
            rack = _physical_network(cause)
            fixes = fixes or [
                f"add a host to {rack}",
                *(f"start the network agent on {name} if it is in {rack}" for name in silent),
            ]
        else:
            row = replace(row, reason="NO_HOST")
            fixes = fixes or [f"add a host to zone {zone}" if zone else "add a host"]
        row = replace(row, fix=", or ".join(fixes[:MAX_HOSTS_IN_ADVICE]))
    allowed = [host for host in usable if guest.may_join(host.name)]
    with_room = [host.name for host in allowed if _fit(guest, host, offers, Counter()).room]
    return _Choice(guest, usable, offers, replace(row, targets=tuple(with_room)))


def _unfit(guest: Guest, matcher: SegmentMatcher, host: Host, members: Members) -> Unfit | None:
    verdict = matcher.fit(host.agents.mapped) if host.agents else ()
    if isinstance(verdict, Unfit):
        return verdict
    for need in guest.needs:
        if not (need.network.routed or host.reaches(need.network)):
            return Unfit(Code.SEGMENT_UNREACHABLE, need)
        # In a cloud with no agents, only the aggregates say which hosts are on a segment.
        segment = None if host.agents else need.segment_id
        if segment and not any(root in members(segment) for root in host.roots):
            return Unfit(Code.SEGMENT_PINNED, need, segment)
    return None


def _remedy(guest: Guest, host: Host) -> str | None:
    if host.agents and host.agents.sriov_dead and any(port.needs_pci for port in guest.ports):
        return host.remedy or f"start the SR-IOV agent on {host.name}"
    return host.remedy


def _physical_network(cause: Unfit) -> str:
    network = cause.need.network
    names = (each.physical_network for each in network.segments if each.id == cause.segment_id)
    return next(names, network.physical_network) or network.label


def _fit(guest: Guest, host: Host, offers: Offers, taken: supply.Taken) -> _Fit:
    groups = [*supply.as_groups(guest.resources), *guest.guarantees]
    if not groups:
        return _Fit(room=math.inf)
    lack = "the flavor"
    for root in host.roots:
        share = supply.take(groups, offers[root], taken) if root in offers else lack
        if not isinstance(share, str):
            free = {offer.provider: offer.free for offer in offers[root]}
            room = min((free[key][name] - taken[key, name]) / n for (key, name), n in share.items())
            return _Fit(room=room, share=share)
        lack = share
    return _Fit(lack=lack)


def _place(choices: Sequence[_Choice], pick: Callable[..., str]) -> list[Departure]:
    taken: supply.Taken = Counter()
    arrivals: Counter[str] = Counter()
    joined: Counter[tuple[str, Group | None]] = Counter()
    rows = []
    for choice in choices:
        row, guest = choice.row, choice.guest
        fits = {
            host.name: _fit(guest, host, choice.offers, taken)
            for host in choice.hosts
            if guest.may_join(host.name, joined[host.name, guest.group])
        }
        if rank := {name: (fit.room, -arrivals[name]) for name, fit in fits.items() if fit.room}:
            target = pick(rank, key=rank.get)
            taken.update(fits[target].share)
            arrivals[target] += 1
            joined[target, guest.group] += 1
            row = replace(row, target=target)
        elif fits:
            lacks = [f"{fit.lack} on {name}" for name, fit in fits.items()][:MAX_HOSTS_IN_ADVICE]
            fix = f"make room for {', or '.join(lacks)}" + (f"; or {row.fix}" if row.fix else "")
            row = replace(row, reason="NO_CAPACITY", fix=fix)
        elif choice.hosts and guest.group:
            fix = f"the {guest.group.policy} of server group {guest.group.id} allows no other host"
            row = replace(row, reason="SERVER_GROUP", fix=fix + (f"; {row.fix}" if row.fix else ""))
        rows.append(row)
    return rows
