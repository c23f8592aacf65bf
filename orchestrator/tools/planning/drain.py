"""Plan which servers can leave their hosts, where they can go, and all that blocks the others."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from flows.checks.new_addresses import losses
from flows.model import NOVA, markers
from flows.model.errors import Code
from flows.model.keepers import Change
from flows.model.resources import Port
from flows.scheduling.new_addresses import change_for
from flows.scheduling.segments import SegmentMatcher, Unfit
from orchestrator.clients.inventory import Inventory
from orchestrator.clients.servers import Group, Server
from orchestrator.tools.planning import guests, lookup, methods, scope, supply
from orchestrator.tools.planning.guests import Guest
from orchestrator.tools.planning.lookup import Host
from orchestrator.tools.planning.methods import Blocker, Method
from orchestrator.tools.planning.scope import Scope, Wish

MAX_HOSTS_IN_ADVICE = 3  # One piece of advice names at most this many hosts.


@dataclass(frozen=True, kw_only=True)
class Departure:
    """The plan for one server."""

    server: Server
    caller: str
    ports: tuple[Port, ...]
    passing: bool = False  # Nova does not list it on these hosts, but it may still come there.
    movable: bool = False
    method: Method | None = None  # How it can move, if a host takes it.
    target: str | None = None  # The planned host. It has room even when all the servers move.
    # The hosts that could take the server if no other server moved, and the addresses that change.
    targets: Mapping[str, Sequence[Change]] = field(default_factory=dict)
    # All that keeps the server here. If it can leave, what keeps it from some other host.
    blockers: Sequence[Blocker] = ()


@dataclass(frozen=True, kw_only=True)
class _Way:
    """How a server could leave: with its addresses, or with new ones."""

    method: Method | None
    readdress: bool
    connected: list[Host]  # The hosts that its networks allow.
    ready: list[Host]  # Those that the operator need not mend.
    of_server: list[Blocker]
    of_hosts: list[Blocker]
    hints: list[str]


@dataclass(frozen=True, kw_only=True)
class _Fit:
    room: float = 0  # How many such servers the host could take.
    share: supply.Taken = field(default_factory=Counter)
    changes: Sequence[Change] = ()
    lack: str = ""


@dataclass
class _Taken:
    """What the servers that are already placed will use."""

    resources: supply.Taken = field(default_factory=Counter)
    addresses: Counter[str] = field(default_factory=Counter)
    arrivals: Counter[str] = field(default_factory=Counter)
    joined: Counter[tuple[str, Group | None]] = field(default_factory=Counter)


def plan(cloud: Inventory, wish: Wish) -> tuple[Scope, list[Departure]]:
    planner = _Planner(cloud, wish)
    found = planner.scope
    present, passing = guests.on(cloud, found)
    ways = [(guest, planner.ways(guest)) for guest in present]
    # This raises if a cell has gone down, because the list of servers may then be incomplete.
    cloud.servers.computes()
    # Place the servers with the fewest possible hosts first, and among those the largest first.
    # Spread them over the hosts, unless packing them lets more servers move.
    alone = [(guest, each, planner.place(guest, each, _Taken(), max)) for guest, each in ways]
    alone.sort(key=lambda each: (len(each[2].targets), -sum(each[0].resources.values())))

    def together(pick: Callable[..., str]) -> list[Departure]:
        taken = _Taken()
        rows = ((planner.place(guest, each, taken, pick), row) for guest, each, row in alone)
        return [_with_targets(row, first) for row, first in rows]

    rows = max(map(together, (max, min)), key=lambda rows: sum(row.movable for row in rows))
    rows += [
        Departure(server=each, caller=NOVA, ports=(), passing=True, blockers=[methods.busy(each)])
        for each in passing
    ]
    return found, sorted(rows, key=lambda row: (row.server.host, row.server.name, row.server.id))


def _with_targets(row: Departure, alone: Departure) -> Departure:
    same = row.method == alone.method
    return replace(row, targets={**alone.targets, **row.targets}) if same else row


class _Planner:
    def __init__(self, cloud: Inventory, wish: Wish) -> None:
        self._cloud, self._wish = cloud, wish
        self._members = functools.cache(functools.partial(lookup.members, cloud))
        self._offers = functools.cache(
            lambda amounts, traits: cloud.providers.offers(dict(amounts), traits)
        )
        self._free = functools.cache(
            lambda network: {key: n.free for key, n in cloud.ports.usage([network]).items()}
        )
        self.scope = scope.find(cloud, wish, self._members)
        self._unmapped = functools.cache(
            lambda segment: lookup.unmapped(cloud, segment, [*self.scope.hosts.values()])
        )

    def _shunned(self, guest: Guest) -> set[str]:
        """The subnets in which it can have no address on any host."""
        asked = self._wish.readdress or guest.server.id in self.scope.named
        return self.scope.retired | (self.scope.racks if guest.is_shelved and asked else set())

    def ways(self, guest: Guest) -> list[_Way]:
        """The way that keeps its addresses comes first."""
        held = (ip.subnet_id for port in guest.ports for ip in port.fixed_ips)
        if not self._shunned(guest).isdisjoint(held):
            return [self._way(guest, readdress=True)]
        keep = self._way(guest, readdress=False)
        if guest.caller != NOVA or guest.is_shelved or not any(n.segment_id for n in guest.needs):
            return [keep]
        return [keep, self._way(guest, readdress=True)]

    def _way(self, guest: Guest, *, readdress: bool) -> _Way:
        server, zone = guest.server, guest.server.pinned_zone
        method, of_server = methods.choose(guest, readdress=readdress)
        away = {*self.scope.leaving, *(() if guest.is_shelved else [server.host])}
        others = [host for name, host in self.scope.hosts.items() if name not in away]
        hosts = [h for h in others if not (zone and h.compute and h.compute.zone != zone)]
        of_hosts = []
        if others and not hosts:
            fix = f"add a host to zone {zone}, or ask its owner to unshelve it into another zone"
            of_hosts.append(Blocker("NO_HOST", fix))
        matcher = SegmentMatcher([*guest.subports, *(() if readdress else guest.needs)], {})
        verdicts = {
            host.name: self._verdict(guest, matcher, host, readdress) for host in hosts or others
        }
        changes = {name: each for name, each in verdicts.items() if not isinstance(each, Unfit)}
        connected = [self.scope.hosts[name] for name in changes if changes[name] or not readdress]
        objections = self._objections(guest, {host.name: changes[host.name] for host in connected})
        fewest = min(objections.values(), key=len, default=[])
        connected = [host for host in connected if len(objections[host.name]) == len(fewest)]
        remedies = {host.name: self._remedy(guest, host) for host in connected}
        up = [host for host in connected if not remedies[host.name]]
        ready = [host for host in up if host.name not in guest.stale] if hosts else []
        if stale := [host.name for host in up or connected if host.name in guest.stale]:
            fix = f"portctl repair --all --server {server.id} --apply, to allow {', '.join(stale)}"
            of_hosts.append(Blocker("STALE_BINDING", fix, guest.stale[stale[0]]))
        cause = next((each for each in verdicts.values() if isinstance(each, Unfit)), None)
        hints = [  # Nothing says which segments these hosts would reach.
            f"start the network agent on {host.name} if it is in {_rack(cause)}"
            for host in hosts
            if cause and host.agents == lookup.NO_AGENT
        ]
        if not up:
            fixes = [*remedies.values()] or [_without_hosts(guest, cause, readdress), *hints]
            fix = ", or ".join(fixes[:MAX_HOSTS_IN_ADVICE])
            port = cause.need.port_id if cause else None
            of_hosts.append(Blocker(cause.code.value if cause else "NO_HOST", fix, port))
        return _Way(
            method=method,
            readdress=readdress,
            connected=connected,
            ready=ready,
            of_server=[*fewest, *of_server],
            of_hosts=of_hosts,
            hints=hints,
        )

    def _verdict(
        self, guest: Guest, matcher: SegmentMatcher, host: Host, readdress: bool
    ) -> list[Change] | Unfit:
        """The addresses that would change on this host if it had free ones, or why it is unfit."""
        if host.agents and isinstance(verdict := matcher.fit(host.agents.mapped), Unfit):
            return verdict
        for need in (*guest.subports, *guest.needs):
            if not (need.network.routed or host.reaches(need.network)):
                return Unfit(Code.SEGMENT_UNREACHABLE, need)
            # In a cloud with no agents, only the aggregates say which hosts are on a segment.
            segment = None if host.agents else need.segment_id
            if segment and not host.is_among(self._members(segment)):
                return Unfit(Code.SEGMENT_PINNED, need, segment)
        return self._changes(guest, host, None) if readdress else []

    def _changes(
        self, guest: Guest, host: Host, taken: Counter[str] | None
    ) -> list[Change] | Unfit:
        """Without `taken`, a full subnet counts as one with room."""
        owner = markers.device_owner(NOVA, host.compute.zone if host.compute else None)
        shunned, counted, found = self._shunned(guest), Counter(taken or {}), []
        for port, need in zip(guest.ports, guest.needs, strict=True):
            network, reached = need.network, host.physical_networks
            room = {each.id: len(guest.ports) for each in network.subnets}
            free = room if taken is None else self._free(network.id)
            try:
                found.append(change_for(port, network, reached, owner, free, counted, shunned))
            except Unfit as unfit:
                return unfit
        return [each for each in found if each]

    def _objections(
        self, guest: Guest, changes: Mapping[str, Sequence[Change]]
    ) -> dict[str, list[Blocker]]:
        """For each host, why the addresses that would change there must not."""
        ports = {
            port.id: (port, n.network) for port, n in zip(guest.ports, guest.needs, strict=True)
        }
        known: dict[str, list[Blocker]] = {}
        found = defaultdict[str, list[Blocker]](list)
        for host, some in changes.items():
            for change in some:
                if (key := repr(change)) not in known:
                    port, network = ports[change.port_id]
                    lost = losses(self._cloud.network, port, network, change)
                    known[key] = self._permission(guest, port, bool(network.dns_domain))
                    known[key] += [Blocker("ADDRESS_NEEDED", each, port.id) for each in lost]
                found[host] += known[key]
        return {host: found[host] for host in changes}

    def _permission(self, guest: Guest, port: Port, has_domain: bool) -> list[Blocker]:
        if guest.server.consents or guest.server.id in self.scope.named:
            return []
        name_it = f"allow a new address with `portctl drain --readdress-server {guest.server.id}`"
        if port.ip_allocation != "deferred":
            fix = f"its user may have chosen the address; ask the owner, and {name_it}"
        elif has_domain and port.dns_name:
            fix = f"only its owner can update external DNS; ask the owner, and {name_it}"
        elif not self._wish.readdress:
            fix = "allow a new address with `portctl drain --readdress`"
        else:
            return []
        return [Blocker(Code.SEGMENT_PINNED.value, fix, port.id)]

    def _remedy(self, guest: Guest, host: Host) -> str:
        steps = [f"allow {host.name}" if host.name in self._wish.without else None, host.remedy]
        if host.agents and host.agents.sriov_dead and any(port.needs_pci for port in guest.ports):
            steps.append(f"start the SR-IOV agent on {host.name}")
        steps += [  # Neutron would refuse the bind when the guest is already there.
            f"map {host.name} to {each.physical_network} again, as `portctl check-segment` says"
            for need in guest.needs
            for each in need.network.segments
            if each.physical_network in host.physical_networks and host in self._unmapped(each)
        ]
        return " and ".join(dict.fromkeys(filter(None, steps)))

    def _fit(self, guest: Guest, way: _Way, host: Host, taken: _Taken) -> _Fit:
        changes = self._changes(guest, host, taken.addresses) if way.readdress else []
        if isinstance(changes, Unfit):
            fit = self._fit(guest, replace(way, readdress=False), host, taken)
            address = f"an address of network {changes.need.network.label}"
            return _Fit(lack=" and ".join(filter(None, [fit.lack, address])))
        if not (groups := [*supply.as_groups(guest.resources), *guest.guarantees(host)]):
            return _Fit(room=math.inf, changes=changes)
        wanted = guest.resources or groups[0].resources
        offers = self._offers(tuple(sorted(wanted.items())), guest.server.traits)
        lack = "the flavor"
        for root in host.roots:
            share = supply.take(groups, offers[root], taken.resources) if root in offers else lack
            if not isinstance(share, str):
                free = {offer.provider: offer.free for offer in offers[root]}
                room = min(
                    (free[key][name] - taken.resources[key, name]) / n
                    for (key, name), n in share.items()
                )
                return _Fit(room=room, share=share, changes=changes)
            lack = share
        return _Fit(lack=lack)

    def place(
        self, guest: Guest, ways: Sequence[_Way], taken: _Taken, pick: Callable[..., str]
    ) -> Departure:
        row = Departure(server=guest.server, caller=guest.caller, ports=guest.ports)
        if guest.is_shelved and not ways[0].readdress:  # It needs no host.
            way = ways[0]
            return replace(row, movable=bool(way.method), method=way.method, blockers=way.of_server)

        def fits(way: _Way, hosts: Sequence[Host]) -> dict[str, _Fit]:
            return {
                host.name: self._fit(guest, way, host, taken)
                for host in hosts
                if guest.is_shelved
                or guest.may_join(host.name, taken.joined[host.name, guest.group])
            }

        for way in ways:
            ready = {} if way.of_server else fits(way, way.ready)
            if found := {name: fit for name, fit in ready.items() if fit.room}:
                fewest = min(len(fit.changes) for fit in found.values())
                rank = {
                    name: (fit.room, -taken.arrivals[name])
                    for name, fit in found.items()
                    if len(fit.changes) == fewest
                }
                target = pick(rank, key=rank.get)
                taken.resources.update(found[target].share)
                taken.addresses.update(key for each in found[target].changes for key in each.take)
                taken.arrivals[target] += 1
                taken.joined[target, guest.group] += not guest.is_shelved
                targets = {name: fit.changes for name, fit in found.items()}
                row = replace(row, movable=True, method=way.method, blockers=way.of_hosts)
                return replace(row, target=target, targets=targets)
        way = next((each for each in ways if each.connected), ways[0])
        blockers, near = [*way.of_server, *way.of_hosts], fits(way, way.ready or way.connected)
        if near and not any(fit.room for fit in near.values()):
            lacks = [f"{fit.lack} on {name}" for name, fit in near.items()][:MAX_HOSTS_IN_ADVICE]
            blockers.append(Blocker("NO_CAPACITY", f"make room for {', or '.join(lacks)}"))
        elif way.connected and not near and guest.group:
            fix = f"the {guest.group.policy} of server group {guest.group.id} allows no other host"
            blockers.append(Blocker("SERVER_GROUP", fix))
        if way is not ways[0] and blockers:  # It might not need a new address.
            fixes = [blockers[0].fix, *ways[0].hints][:MAX_HOSTS_IN_ADVICE]
            blockers[0] = replace(blockers[0], fix=", or ".join(fixes))
        return replace(row, method=way.method, blockers=list(dict.fromkeys(blockers)))


def _rack(cause: Unfit) -> str:
    network = cause.need.network
    names = (each.physical_network for each in network.segments if each.id == cause.segment_id)
    return next(names, network.physical_network) or network.label


def _without_hosts(guest: Guest, cause: Unfit | None, readdress: bool) -> str:
    """A pinned server's own rack is being emptied, so a new host there would not help."""
    if cause is None:
        return "add a host"
    network = cause.need.network
    if network.routed and cause.need in guest.subports:
        return f"ask its owner to take subport {cause.need.port_id} out of the trunk"
    if not (network.routed or readdress and network.network_type not in ("vlan", "flat")):
        return f"add a host to {_rack(cause)}"
    subnet = f"add a subnet of network {network.label} that another host reaches"
    return subnet if readdress else f"{subnet}, and allow a new address"
