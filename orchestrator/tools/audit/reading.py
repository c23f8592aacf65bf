"""Read cases: quickly for the whole cloud, or in detail for single servers."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from oslo_utils.uuidutils import is_uuid_like

from flows.model import Sign, markers
from flows.model.errors import Code, PortError
from flows.model.resources import Allocation, Binding, Port, Resources, Segment
from orchestrator.clients.http import Query
from orchestrator.clients.inventory import Inventory, read_each
from orchestrator.clients.neutron.inventory import DatedPort
from orchestrator.clients.servers import Migration, Server
from orchestrator.rpc.client import Client
from orchestrator.tools.audit import history, ownership, shares
from orchestrator.tools.audit.case import Case, Trees
from orchestrator.tools.planning import lookup

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[str, int, int | None], None]
"""The arguments are what is being read, how many are done, and the total if it is known."""


class Reader:
    """Reads cases from the cloud. Call `survey` before any other method.

    `ledger` returns the conductor's client, or None if there is no ledger. `named` is true if the
    operator has chosen the findings by their ids.
    """

    def __init__(
        self,
        cloud: Inventory,
        ledger: Callable[[], Client | None] = lambda: None,
        progress: Progress = lambda what, done, total: None,
        *,
        named: bool = False,
    ) -> None:
        self.cloud, self.ledger, self._progress, self._named = cloud, ledger, progress, named
        self._trees = Trees(providers={}, nodes={}, traits=cloud.providers.traits)
        self._subports: set[str] = set()
        self._has_bindings = False
        self._migrations: dict[str, Migration | None] = {}  # None if a consumer is not a migration.

    def survey(self) -> bool:
        """Read the hosts and providers again. Return False if the cloud does not use Nova."""
        cloud = self.cloud
        computes = cloud.servers.computes()
        providers = cloud.providers.providers()
        if computes is None:
            if any(port.device_owner and ownership.server_of(port) for port in cloud.ports.ports()):
                raise PortError(
                    Code.UNAVAILABLE,
                    "Neutron has ports of Nova servers, but Nova was not found. "
                    "Check the compute endpoint in the catalog.",
                )
            return False
        self._trees = Trees(
            providers=providers,
            nodes=cloud.servers.nodes(),
            traits=functools.cache(cloud.providers.traits),
        )
        self._subports = cloud.ports.subports() if cloud.network.supports("trunk") else set()
        self._has_bindings = cloud.network.supports("binding-extended")
        return True

    def require_every_cell(self) -> None:
        """Raise if a cell is down. Nova's lists silently leave out the servers of such a cell."""
        if self.cloud.servers.computes() is None:
            raise PortError(Code.UNAVAILABLE, "Nova could not be reached.")

    def scan(self) -> list[Case]:
        """Return every case. The lists are read at different times, so check each result again."""
        servers = {}
        for server in self.cloud.servers.every():
            servers[server.id] = server
            self._progress("servers", len(servers), None)
        self._progress("ports", 0, None)
        named = self._ports({})
        ports = {key: self._own(key, servers.get(key), each) for key, each in named.items()}
        ports = {key: own for key, own in ports.items() if own}
        segments = self._segments(port for each in ports.values() for port in each)
        agents = self.cloud.ports.agents()
        held = self._allocations(self._trees.providers)
        attached = [port for key in servers for port in ports.get(key, ())]
        inactive = dict(self._each("bindings", self._inactive, attached))
        self.require_every_cell()
        other_consumers = sorted(held.keys() - servers.keys())
        typed = {
            each.consumer: each
            for each in self._each("consumers", self.cloud.placement.allocation, other_consumers)
        }

        def case(key: str) -> Case:
            known, own = servers.get(key), ports.get(key, ())
            return Case(
                id=key,
                server=known,
                ports=own,
                others=_others(named.get(key, ()), own),
                inactive=inactive,
                allocation=typed.get(key) or Allocation(consumer=key, providers=held.get(key, {})),
                agents=agents.get(known.host) if known else None,
                segments=segments,
                trees=self._trees,
            )

        return self._with_history([case(key) for key in sorted({*servers, *ports, *held})])

    def on_host(self, host: str) -> set[str]:
        """The servers that are on the host, or have a port bound or an allocation there."""
        trees = self._trees
        if host not in trees.nodes.values():
            raise PortError(
                Code.INVALID_REQUEST, f"Nova has no compute host {host}. Check the name."
            )
        providers = [
            key for key in trees.providers if trees.nodes.get(trees.node_of(key) or "") == host
        ]
        return {
            *(server.id for server in self.cloud.servers.on(host)),
            *(
                key
                for key, ports in self._ports({"binding:host_id": host}).items()
                if self._own(key, None, ports)
            ),
            *self._allocations(providers),
        }

    def identify(self, name_or_id: str) -> str | None:
        """Return the server's id, or None if an id has no server, port or allocation left."""
        if is_id := is_uuid_like(name_or_id):
            key = markers.consumer(name_or_id)
            if (
                self.cloud.servers.get(key)
                or self._own(key, None, self._ports_of(key))
                or self.cloud.placement.allocation(key).providers
            ):
                return key
        named = lookup.only_server(name_or_id, self.cloud.servers.named(name_or_id))
        if not (named or is_id):
            raise PortError(
                Code.SERVER_NOT_FOUND,
                f"No server is named {name_or_id}. Check the name, or give an id.",
            )
        return named

    def cases(self, ids: Sequence[str]) -> list[Case]:
        """Read these servers again, with their migrations, actions and ledger entries."""
        cases = list(self._each("servers that look wrong", self._case, ids))
        cases = self._with_history(self._with_addresses(cases))
        self._find_migrations({case.id for case in cases if _may_be_migration(case)})
        cases = [
            self._with_deletion_checks(self._with_sign(self._with_migration(case)))
            for case in cases
        ]
        self.require_every_cell()
        return cases

    def _case(self, key: str) -> Case:
        cloud = self.cloud
        server, activity = cloud.servers.get(key), cloud.servers.quiet_action(key)
        migrations = tuple(cloud.servers.migrations(key)) if server else ()
        named, host = self._ports_of(key), server.host if server else ""
        ports = self._own(key, server, named)
        case = Case(
            id=key,
            server=server,
            ports=ports,
            others=_others(named, ports),
            inactive=dict(map(self._inactive, ports if server else ())),
            allocation=cloud.placement.allocation(key),
            agents=cloud.ports.agents(host).get(host) if host else None,
            segments={},
            trees=self._trees,
            migrations=migrations,
        )
        if case.host and not shares.has_host_allocation(case):
            case = replace(case, claim=cloud.servers.claim(key))
        if server and cloud.servers.get(key) != server:
            activity = "changing"
        return replace(
            case,
            activity=activity or cloud.servers.quiet_action(key),
            has_attached=bool(case.duplicates) and cloud.servers.has_attached(key),
        )

    def _with_addresses(self, cases: list[Case]) -> list[Case]:
        segments = self._segments(port for case in cases if case.host for port in case.ports)
        cases = [replace(case, segments=segments) for case in cases]
        unrouted = [port.id for case in cases for port in case.nics if case.unrouted(port)]
        floating = frozenset(each.port_id for each in self.cloud.network.floating_ips(unrouted))
        return [replace(case, floating=floating) for case in cases]

    def _with_history(self, cases: list[Case]) -> list[Case]:
        launched = [case for case in cases if case.server and case.server.launched_at]
        if not (launched and (ledger := self.ledger())):
            return cases
        read = self._each(
            "history", functools.partial(history.lost_nics, ledger, self.cloud), launched
        )
        lost = {case.id: nics for case, nics in zip(launched, read, strict=True) if nics}
        return [replace(case, lost=lost[case.id]) if case.id in lost else case for case in cases]

    def _find_migrations(self, consumers: set[str]) -> None:
        """Find out which of these consumers are migrations.

        Nova cannot look up a migration by its id, so this reads the list. Nova records a migration
        before it allocates for it, so each consumer needs to be looked for only once.
        """
        unknown = consumers - self._migrations.keys()
        for migration in self.cloud.servers.migrations() if unknown else ():
            if migration.id in unknown:
                self._migrations[migration.id] = migration
                unknown.remove(migration.id)
                if not unknown:
                    return
        if unknown:
            self.require_every_cell()
            self._migrations.update(dict.fromkeys(unknown))

    def _with_migration(self, case: Case) -> Case:
        """If the consumer is a migration, add the facts about its server.

        The migration is busy whenever its server is. Its allocation may be the server's only one.
        """
        if not (_may_be_migration(case) and (known := self._migrations[case.id])):
            return case
        owner = self._case(known.server)
        migration = next((each for each in owner.migrations if each.id == case.id), known)
        nodes = map(self._trees.node_of, owner.allocation.providers)
        return replace(
            case,
            activity=owner.busy,
            migration=migration,
            ended=Sign.ELSEWHERE if migration.ended and owner.server else None,
            sole_claim=bool(owner.server and owner.host and owner.server.node not in nodes),
        )

    def _with_sign(self, case: Case) -> Case:
        """Add evidence that the server is gone. A 404 is not evidence: Nova's data may be old."""
        if case.server or case.ended or not (case.ports or _may_be_migration(case)):
            return case
        if self.cloud.servers.is_deleted(case.migration.server if case.migration else case.id):
            return replace(case, ended=Sign.DELETED)
        if (ledger := self.ledger()) and ownership.was_released(ledger, case.id):
            return replace(case, ended=Sign.RELEASED)
        if self._named and not (case.migration or case.ports or case.others):
            return replace(case, ended=Sign.OPERATOR)
        return case

    def _with_deletion_checks(self, case: Case) -> Case:
        spare = case.duplicates if case.server else case.ports
        ledger = self.ledger() if spare else None
        return replace(case, reasons_to_keep=ownership.reasons_to_keep(ledger, case, spare))

    def _ports(self, filters: Query) -> dict[str, list[DatedPort]]:
        """Return the ports, grouped by the server or other device that they name."""
        found = defaultdict(list)
        for port in sorted(self.cloud.ports.ports(filters), key=lambda port: port.id):
            if key := port.device_id or ownership.server_of(port):
                found[key].append(port)
        return found

    def _own(
        self, key: str, server: Server | None, ports: Iterable[DatedPort]
    ) -> tuple[DatedPort, ...]:
        """Return the server's own ports. Anyone can set a device_id, so the project must match."""
        return tuple(
            port
            for port in ports
            if port.id not in self._subports
            and ownership.server_of(port) == key
            and (server is None or port.project_id == server.project_id)
        )

    def _ports_of(self, key: str) -> list[DatedPort]:
        attached = self._ports({"device_id": key}).get(key, [])
        marked = self._ports({"description": markers.description(key)}).get(key, [])
        return list({port.id: port for port in (*marked, *attached)}.values())

    def _inactive(self, port: Port) -> tuple[str, list[Binding]]:
        served = port.device_owner and self._has_bindings
        found = self.cloud.network.bindings(port.id) if served else []
        return port.id, [each for each in found if not each.active]

    def _segments(self, ports: Iterable[Port]) -> dict[str, Segment]:
        """Return the segments of the ports' networks, by subnet id."""
        found = {}
        ids = {port.network_id for port in ports}
        for network in self.cloud.network.networks(ids, fresh=True).values():
            segments = {segment.id: segment for segment in network.segments}
            for subnet in network.subnets:
                if subnet.segment_id in segments:
                    found[subnet.id] = segments[subnet.segment_id]
        return found

    def _allocations(self, providers: Collection[str]) -> dict[str, dict[str, Resources]]:
        """Return each consumer's allocations on these providers. Only Nova's providers are read."""
        novas = [key for key in providers if self._trees.node_of(key)]
        found: dict[str, dict[str, Resources]] = defaultdict(dict)
        read = self._each("providers", self.cloud.providers.consumers, novas)
        for provider, consumers in zip(novas, read, strict=True):
            for consumer, held in consumers.items():
                found[consumer][provider] = held
        return found

    def _each(self, what: str, read: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        for done, result in enumerate(read_each(read, items), start=1):
            self._progress(what, done, len(items))
            yield result


def _others(named: Iterable[Port], own: Collection[Port]) -> tuple[Port, ...]:
    return tuple(port for port in named if port.device_id and port not in own)


def _may_be_migration(case: Case) -> bool:
    """Whether the consumer belongs to Nova but is not a server. It may then be a migration."""
    return case.server is None and bool(case.allocation.providers) and ownership.is_novas(case)
