"""Gather facts: roughly for the whole cloud, or through `observe` for single servers."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from oslo_utils.uuidutils import is_uuid_like

from flows.model import markers
from flows.model.errors import Code, LeaseLost, PortError
from flows.model.resources import Allocation, Binding, Port
from flows.reconcile import observe, shares
from flows.reconcile.facts import Facts, Life, Trees, Word
from flows.reconcile.findings import AUDITED
from orchestrator.clients.http import Query
from orchestrator.clients.inventory import Inventory, read_each
from orchestrator.clients.neutron.inventory import DatedPort
from orchestrator.clients.servers import Migration, Server
from orchestrator.rpc.client import Client
from orchestrator.tools.audit import history, ownership, trunks, words
from orchestrator.tools.planning import lookup

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[str, int, int | None], None]
"""The arguments are what is being read, how many are done, and the total if it is known."""


class Reader:
    """Call `survey` before any other method.

    `ledger` returns the conductor's client, or None if there is no ledger. `security_groups` are
    the operator's choice for each NIC that has to be made again.
    """

    def __init__(
        self,
        cloud: Inventory,
        ledger: Callable[[], Client | None] = lambda: None,
        progress: Progress = lambda what, done, total: None,
        *,
        security_groups: Sequence[str] = (),
    ) -> None:
        self.cloud, self.ledger, self._progress = cloud, ledger, progress
        self._security_groups = tuple(security_groups)
        self._trees, self._hosts = Trees(), dict[str, str]()
        self._subports: dict[str, str] = {}
        self._rows: dict[str, Server | None] = {}  # As they were when each was last observed.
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
        self._hosts = cloud.servers.nodes()
        names = {key: each.name for key, each in providers.items()}
        nodes = {key: names.get(each.root, "") for key, each in providers.items()}
        self._trees = Trees(
            names=names,
            nodes={key: node for key, node in nodes.items() if node in self._hosts},
            roots={each.name: key for key, each in providers.items() if key == each.root},
        )
        self._subports = cloud.ports.subports() if cloud.network.supports("trunk") else {}
        return True

    def require_every_cell(self) -> None:
        """Raise if a cell is down. Nova's lists silently leave out the servers of such a cell."""
        if self.cloud.servers.computes() is None:
            raise PortError(Code.UNAVAILABLE, "Nova could not be reached.")

    def scan(self) -> list[Facts]:
        """The whole cloud."""
        servers = self._by_id(self.cloud.servers.every())
        named = self._ports({})
        progress = functools.partial(self._progress, "providers")
        held = self.cloud.allocations(self._trees.nodes, progress)
        return self._roughly(servers, named, held | self._allocations(held.keys() - servers.keys()))

    def scan_host(self, host: str) -> list[Facts]:
        """The servers that Nova lists on the host."""
        servers = self._by_id(self.cloud.servers.on(host))
        named = self._ports_of_each(servers)
        return self._roughly(servers, named, self._allocations(servers), host)

    def _by_id(self, listed: Iterable[Server]) -> dict[str, Server]:
        servers = {}
        for server in listed:
            servers[server.id] = server
            self._progress("servers", len(servers), None)
        self._progress("ports", 0, None)
        return servers

    def _allocations(self, consumers: Iterable[str]) -> dict[str, Allocation]:
        self.require_every_cell()  # Or each server of a silent cell would be read as a stranger.
        found = self._each("consumers", self.cloud.placement.allocation, sorted(consumers))
        return {each.consumer: each for each in found}

    def _roughly(
        self,
        servers: Mapping[str, Server],
        named: Mapping[str, list[DatedPort]],
        held: Mapping[str, Allocation],
        host: str | None = None,
    ) -> list[Facts]:
        """The lists were read at different times, so the result only shows where to look again."""
        cloud = self.cloud
        attached = [port for key in servers for port in named.get(key, ())]
        networks = cloud.network.networks({port.network_id for port in attached}, fresh=True)
        segments, agents = observe.segments_by_subnet(networks.values()), cloud.ports.agents(host)
        has_bindings = cloud.network.supports("binding-extended")
        inactive = dict(self._each("bindings", self._inactive, attached if has_bindings else []))
        traits = functools.cache(cloud.placement.traits)

        def facts_of(key: str) -> Facts:
            known, ports = servers.get(key), named.get(key, [])
            word = words.of_server(known) if known else Word()
            if known:
                word = replace(word, late_ports=_created_after(known.launched_at, ports))
            facts = replace(
                observe.with_ports(key, word, ports),
                inactive=inactive,
                allocation=held.get(key) or Allocation(consumer=key),
                reached=agents[word.host].mapped if word.host in agents else None,
                segments=segments,
                trees=self._trees,
                made={port.id: True for port in ports},
            )
            return _only_novas(observe.with_traits(facts, traits))

        mine = {key for key, ports in named.items() if any(map(ownership.server_of, ports))}
        return self._complete([facts_of(key) for key in sorted({*servers, *mine, *held})])

    def holders_on(self, host: str) -> set[str]:
        """The servers that have a port bound or an allocation on the host."""
        if host not in self._hosts.values():
            raise PortError(
                Code.INVALID_REQUEST, f"Nova has no compute host {host}. Check the name."
            )
        providers = [key for key, node in self._trees.nodes.items() if self._hosts[node] == host]
        bound = self._ports({"binding:host_id": host})
        return {
            *(key for key, ports in bound.items() if any(map(ownership.server_of, ports))),
            *self.cloud.allocations(providers),
        }

    def listed_on(self, host: str) -> set[str]:
        return {server.id for server in self.cloud.servers.on(host)}

    def identify(self, name_or_id: str) -> str | None:
        """Return the server's id, or None if an id has no server, port or allocation left."""
        if is_id := is_uuid_like(name_or_id):
            key = markers.consumer(name_or_id)
            if (
                self.cloud.servers.get(key)
                or any(map(ownership.server_of, self._ports_of(key)))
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

    def read(self, ids: Sequence[str]) -> list[Facts]:
        """Observe these servers, with their migrations, actions and history."""
        found = self._complete(list(self._each("servers that look wrong", self._observe, ids)))
        self._find_migrations({each.server for each in found if _may_be_migration(each)})
        found = [self._with_proof(self._with_migration(each)) for each in found]
        self.require_every_cell()
        return found

    def require_unchanged(self, key: str) -> None:
        if self.cloud.servers.get(key) != self._rows[key]:
            raise LeaseLost(key)

    def _observe(self, key: str) -> Facts:
        nova = self.cloud.servers
        server, activity = nova.get(key), nova.quiet_action(key)
        self._rows[key] = server
        if server:
            word = words.of_server(server, tuple(nova.migrations(key)))
        else:
            word = Word(life=Life.DELETED if nova.is_deleted(key) else Life.UNKNOWN)
        named = self._ports_of(key)
        late = _created_after(server.launched_at, named) if server else frozenset()
        if late and len(named) > 1 and not nova.has_attached(key):
            word = replace(word, late_ports=late)
        facts = observe.observe(self.cloud.run(key), word, AUDITED, named, self._trees)
        if word.host and word.node in self._trees.roots and not shares.has_host_allocation(facts):
            # On a host that has dedicated CPUs, the image may have asked for them.
            pinning = "PCPU" in self.cloud.providers.totals(self._trees.roots[word.node])
            word = replace(word, claim=None if pinning else nova.claim(key))
        if nova.get(key) != server:
            activity = "changing"
        activity = activity or nova.quiet_action(key) or word.activity
        return _only_novas(replace(facts, word=replace(word, activity=activity)))

    def _complete(self, found: list[Facts]) -> list[Facts]:
        """Add the subports, and the NICs that the ledger's history shows to be lost."""
        found = trunks.with_subports(self.cloud, self._subports, found)
        launched = [each for each in found if each.word.launched]
        if not (launched and (ledger := self.ledger())):
            return found
        find = functools.partial(history.lost_nics, ledger, self.cloud, self._security_groups)
        read = self._each("history", find, launched)
        lost = {each.server: nics for each, nics in zip(launched, read, strict=True) if nics}
        return [replace(f, lost=lost[f.server]) if f.server in lost else f for f in found]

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

    def _with_migration(self, facts: Facts) -> Facts:
        """A migration is busy whenever its server is. It may hold that server's only allocation."""
        if not (_may_be_migration(facts) and (known := self._migrations[facts.server])):
            return facts
        owner, listed = self._observe(known.server), self.cloud.servers.migrations(known.server)
        migration = next((each for each in listed if each.id == known.id), known)
        life = owner.word.life
        has_ended = life is Life.DELETED or (migration.ended and life is Life.EXISTS)
        word = Word(
            life=Life.DELETED if has_ended else Life.UNKNOWN,
            activity=owner.word.activity,
            is_migration=True,
            holds_only_claim=bool(owner.word.host) and not shares.on_own_host(owner),
        )
        return replace(facts, word=word)

    def _with_proof(self, facts: Facts) -> Facts:
        """A port that was bound before ledger format 0004 has no marker."""
        spare = facts.duplicates if facts.word.life is Life.EXISTS else facts.ports
        unmarked = [port for port in spare if not facts.is_ours(port)]
        if unmarked and (ledger := self.ledger()):
            return replace(facts, made=ownership.made_by_us(ledger, facts.server, unmarked))
        return facts

    def _ports(self, *filters: Query) -> dict[str, list[DatedPort]]:
        """Return the ports that match any filter, by the server or other device that they name."""
        found = defaultdict(list)
        listed = {port.id: port for each in filters for port in self.cloud.ports.ports(each)}
        for _, port in sorted(listed.items()):
            if port.id in self._subports:  # Some tools give a subport the owner of a server's NIC.
                port = replace(port, device_owner="trunk:subport")
            if key := port.device_id or ownership.server_of(port):
                found[key].append(port)
        return found

    def _ports_of_each(self, keys: Collection[str]) -> dict[str, list[DatedPort]]:
        marked = [markers.description(key) for key in keys]
        found = self._ports({"device_id": list(keys)}, {"description": marked})
        return {key: found.get(key, []) for key in keys}

    def _ports_of(self, key: str) -> list[DatedPort]:
        return self._ports_of_each([key])[key]

    def _inactive(self, port: Port) -> tuple[str, list[Binding]]:
        found = self.cloud.network.bindings(port.id) if port.device_owner else []
        return port.id, [each for each in found if not each.active]

    def _each(self, what: str, read: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        for done, result in enumerate(read_each(read, items), start=1):
            self._progress(what, done, len(items))
            yield result


def _created_after(moment: str, ports: Iterable[DatedPort]) -> frozenset[str]:
    """After a while Nova lists every port that has the server's id, even if it never plugged it."""
    return frozenset(port.id for port in ports if port.created_at > moment)


def _only_novas(facts: Facts) -> Facts:
    """Another service's allocation is none of the audit's business. It still shows a guest."""
    if not facts.allocation.providers or ownership.has_novas_allocation(facts):
        return facts
    return replace(facts, word=replace(facts.word, foreign_allocation=True))


def _may_be_migration(facts: Facts) -> bool:
    """Whether the consumer belongs to Nova but is not a server."""
    word = facts.word
    return (
        word.life is Life.UNKNOWN
        and bool(facts.allocation.providers)
        and not word.foreign_allocation
    )
