"""Match the requests of a server's ports with its allocation. No I/O."""

from collections import Counter
from dataclasses import dataclass, replace

from flows.actions.port_writes import ALLOCATION_KEY
from flows.model.guarantees import NETWORK_CLASSES, on_segment, only_for_ports
from flows.model.resources import Port, RequestGroup, Resources
from flows.reconcile.facts import Facts


@dataclass(frozen=True, kw_only=True)
class Share:
    """One request group, and the part of the allocation that serves it."""

    port: Port
    group: RequestGroup
    named: str | None  # The provider in the port's binding:profile.
    provider: str | None = None
    held: Resources | None = None
    suitable: bool = False  # The provider has the traits that the group requires.

    @property
    def met(self) -> bool:
        return self.suitable and self.held == self.group.resources


@dataclass(frozen=True)
class Shares:
    shares: tuple[Share, ...]
    spare: dict[str, Resources]  # Bandwidth and packet rate that no port asks for.

    def of(self, port: Port) -> list[Share]:
        return [share for share in self.shares if share.port.id == port.id]

    def mappings(self, port: Port) -> dict[str, str]:
        """What the port's binding:profile should name."""
        return {each.group.id: each.provider for each in self.of(port) if each.provider}


def on_own_host(facts: Facts) -> dict[str, Resources]:
    """Return the server's allocation on its own host."""
    node = facts.word.node
    return {
        provider: held
        for provider, held in sorted(facts.allocation.providers.items())
        if node and facts.trees.nodes.get(provider) == node
    }


def has_host_allocation(facts: Facts) -> bool:
    """Whether the guest itself, and not just its ports, has an allocation on its host."""
    return not all(map(only_for_ports, on_own_host(facts).values()))


def match(facts: Facts) -> Shares:
    left = {
        provider: {name: n for name, n in held.items() if name.startswith(NETWORK_CLASSES)}
        for provider, held in on_own_host(facts).items()
    }
    shares = [
        Share(port=port, group=on_segment(group, facts.segment_of(port)), named=_named(port, group))
        # A port that Nova lists keeps its share, even if the port belongs to someone else.
        for port in (*facts.ports, *filter(facts.lists, facts.others))
        if port.device_id
        for group in port.resource_request.groups
    ]
    # Match the guest's real NICs first, so that an extra port cannot take their share.
    shares.sort(key=lambda share: share.port not in facts.nics)
    for only_named, whole in ((True, True), (False, True), (True, False), (False, False)):
        for index, share in enumerate(shares):
            for provider in [share.named] if only_named else list(left):
                if shares[index].provider or provider is None or not left.get(provider):
                    continue
                wanted = share.group.resources
                held = {name: min(n, left[provider].get(name, 0)) for name, n in wanted.items()}
                suitable = facts.traits.get(provider, frozenset()).issuperset(share.group.required)
                enough = suitable and held == wanted
                if enough or (not whole and any(held.values()) and (suitable or only_named)):
                    held = {name: n for name, n in held.items() if n}
                    shares[index] = replace(share, provider=provider, held=held, suitable=suitable)
                    left[provider] = dict(Counter(left[provider]) - Counter(held))
    return Shares(tuple(shares), {provider: held for provider, held in left.items() if held})


def providers(facts: Facts) -> set[str]:
    """The providers whose traits `match` and `known_provider` need."""
    ports = (*facts.ports, *facts.others)
    if not any(port.resource_request.groups for port in ports):
        return set()
    named = {_named(port, group) for port in ports for group in port.resource_request.groups}
    here = {each for each in named if each and facts.trees.nodes.get(each) == facts.word.node}
    held = on_own_host(facts)
    return here | {key for key in held if any(n.startswith(NETWORK_CLASSES) for n in held[key])}


def known_provider(facts: Facts, share: Share) -> str | None:
    """The provider that the port is known to use."""
    for provider in (share.named, share.provider):
        if provider in facts.traits and facts.traits[provider or ""] >= set(share.group.required):
            return provider
    return None


def _named(port: Port, group: RequestGroup) -> str | None:
    key = port.profile.get(ALLOCATION_KEY)
    # Without the port-resource-request-groups extension the key holds a single provider.
    named = key.get(group.id) if isinstance(key, dict) else key
    return named if isinstance(named, str) else None
