"""Gather the facts about one server. Nothing here writes."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from flows.actions import adoption, readdressing
from flows.model import NOVA, Sighting, State, markers
from flows.model.guarantees import only_for_ports
from flows.model.resources import Allocation, Binding, Net, Port, Segment
from flows.reconcile import shares
from flows.reconcile.facts import Facts, Life, Trees, Word, Work
from flows.reconcile.findings import Kind
from flows.runtime.context import Run

HOSTS_CLASSES = frozenset({"VCPU", "PCPU", "MEMORY_MB"})  # Only a root provider has these.


def observe(
    run: Run,
    word: Word,
    kinds: Collection[Kind],
    named: Sequence[Port] | None = None,
    trees: Trees | None = None,
) -> Facts:
    """Read what findings of these kinds need, for a server of Nova's. `word` must be read first.

    `named` are the ports that name the server, and `trees` the providers, if they are read already.
    """
    read, network = run.retry.a_few_times, run.network
    facts = with_ports(
        run.server, word, read(network.ports_of, run.server) if named is None else named
    )
    if Kind.KEPT_ADDRESS in kinds:
        keepers = read(readdressing.find, network, run.server)
        facts = replace(facts, keepers=tuple(keepers), now=run.system.now())
    placed = word.life is Life.EXISTS and Kind.WRONG_HOST in kinds
    # Without a row, or without a port, Placement is one of the two witnesses that are left.
    unlisted = word.life is Life.UNKNOWN and facts.ports != facts.reserved
    portless = word.life is Life.ABANDONED and not facts.ports
    if placed or unlisted or portless or Kind.LEAKED_ALLOCATION in kinds:
        facts = replace(facts, allocation=read(run.placement.allocation, run.server))
    # After a late bind, Nova would delete a user's port with the server, if that still exists.
    may_get_ports = word.life not in (Life.EXISTS, Life.DELETED) and not word.launched
    if may_get_ports and Kind.ORPHAN_PORT in kinds:
        users = {key for key, owned in (word.owned or {}).items() if not owned}
        if absent := sorted(users - {port.id for port in facts.ports}):
            facts = replace(facts, waiting=tuple(read(network.ports, absent).values()))
    if not placed:
        return replace(facts, trees=trees or Trees())
    facts = replace(
        facts,
        inactive=_inactive(run, facts.nics),
        trees=trees or _own_tree(run, word.node, facts.allocation),
    )
    thorough = Kind.WRONG_SEGMENT in kinds
    if not (word.host and (thorough or any(port.host != word.host for port in facts.nics))):
        return facts
    networks = read(network.networks, {port.network_id for port in facts.ports}, fresh=thorough)
    facts = replace(
        facts,
        segments=segments_by_subnet(networks.values()),
        reached=read(network.physical_networks, [word.host], fresh=True).get(word.host),
    )
    facts = with_traits(facts, lambda provider: read(run.placement.traits, provider))
    return _with_obstacles(run, facts) if thorough else facts


def with_ports(server: str, word: Word, named: Iterable[Port]) -> Facts:
    """Anyone can set a device_id, so the project and the device_owner must fit too."""
    own, others = list[Port](), list[Port]()
    for port in named:
        is_novas = markers.belongs_to(port, NOVA) or port.id in (word.owned or ())
        names_it = bool(server) and markers.named_server(port) == server
        fits = names_it and is_novas and word.project_id in ("", port.project_id)
        (own if fits else others).append(port)
    return Facts(server=server, word=word, ports=tuple(own), others=tuple(others))


def with_traits(facts: Facts, read: Callable[[str], frozenset[str]]) -> Facts:
    return replace(facts, traits={each: read(each) for each in sorted(shares.providers(facts))})


def segments_by_subnet(networks: Iterable[Net]) -> dict[str, Segment]:
    return {
        subnet.id: segments[subnet.segment_id]
        for network in networks
        for segments in [{segment.id: segment for segment in network.segments}]
        for subnet in network.subnets
        if subnet.segment_id in segments
    }


def _with_obstacles(run: Run, facts: Facts) -> Facts:
    read, host = run.retry.a_few_times, facts.word.host
    kinds = sorted({port.needs_pci for port in facts.nics})
    dead = {pci for pci in kinds if read(run.network.dead_hosts, [host], pci=pci)}
    unrouted = [port.id for port in facts.nics if facts.unrouted(port)]
    return replace(
        facts,
        unbindable=frozenset(port.id for port in facts.nics if port.needs_pci in dead),
        floating=frozenset(each.port_id for each in read(run.network.floating_ips, unrouted)),
    )


def _own_tree(run: Run, node: str, allocation: Allocation) -> Trees:
    """The providers of one allocation. Another host is named only by the id of its provider."""
    root = run.retry.a_few_times(run.placement.host_provider, node) if node else None
    nodes = {}
    for provider, held in allocation.providers.items():
        if provider == root or only_for_ports(held):
            nodes[provider] = node
        elif not HOSTS_CLASSES.isdisjoint(held):
            nodes[provider] = provider
    return Trees(nodes=nodes, roots={node: root} if root else {})


def _inactive(run: Run, ports: Iterable[Port]) -> Mapping[str, list[Binding]]:
    asked = [port for port in ports if port.device_owner.startswith("compute:")]
    if not asked:
        return {}
    if not run.retry.a_few_times(run.network.supports, "binding-extended"):
        return {}
    found = {port.id: run.retry.a_few_times(run.network.bindings, port.id) for port in asked}
    return {key: [each for each in bindings if not each.active] for key, bindings in found.items()}


def in_ledger(run: Run, work: Work, *, trusted: bool) -> Facts:
    """What the ledger alone says about a server of the service's."""
    return Facts(
        server=run.server,
        record=run.unit.current,
        trusted=trusted,
        work=work,
        has_neutron=run.nova_network is None,
    )


def unlisted(run: Run, work: Work) -> Facts:
    """What Neutron and Placement have of a server that has no live record."""
    ports = adoption.unlisted_ports(run, None, work.request)
    facts = Facts(server=run.server, work=work, ports=tuple(ports))
    debts = run.record.debts if run.unit.current else ()
    if ports or run.nova_network or any(debt.consumers for debt in debts):
        return facts
    held = run.retry.until_deadline(run.placement.allocation, markers.consumer(run.server))
    if not held.providers:
        return facts
    waiting = adoption.unlisted_ports(run, None, work.request, reserved=True)
    return replace(facts, allocation=held, waiting=tuple(waiting))


def in_cloud(run: Run, facts: Facts, sighting: Sighting | None = None) -> Facts:
    """Add what Neutron shows, and Placement's allocations where the record alone is not enough."""
    record, read, request = facts.record, run.retry.a_few_times, facts.work.request
    if not facts.has_neutron:
        return facts
    project = request.project_id if request else None
    ports = adoption.ports_of_server(run, project, sighting, briefly=True)
    facts = replace(facts, ports=tuple(ports))
    if record is None:
        return facts
    in_doubt = [port for port in ports if port.status == "ACTIVE" or not facts.trusted]
    if record.move or record.debts:
        facts = replace(facts, inactive=_inactive(run, in_doubt))
    if record.state is not State.COMMITTED:
        waiting = [port.id for port in record.seen_ports if not markers.is_given(port, run.server)]
        facts = replace(facts, waiting=tuple(read(run.network.ports, waiting).values()))
    if facts.trusted and (ports or not record.placed or record.state is State.COMMITTED):
        return facts
    moves = {consumer for debt in record.debts if not debt.paid for consumer in debt.consumers}
    moves = (moves | {record.move.id} if record.move else moves) - {record.consumer}
    return replace(
        facts,
        allocation=read(run.placement.allocation, record.consumer),
        move_holds=any(read(run.placement.allocation, each).providers for each in sorted(moves)),
    )
