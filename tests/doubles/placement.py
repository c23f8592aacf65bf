"""`flows.runtime.gateways.Placement` over the shared state."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from flows.model import Candidate, Constraints
from flows.model.errors import Code, PortError
from flows.model.resources import Allocation, RequestGroup, Resources
from flows.model.traits import DISABLED_TRAIT, TUNNEL_TRAIT
from tests.doubles.neutron import trait
from tests.doubles.state import Host, Provider, State, atomic

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Placement:
    def __init__(self, state: State) -> None:
        self.state = state

    def host_provider(self, host: str, *, fresh: bool = False) -> str | None:
        return self.state.hosts[host].providers[0].id if host in self.state.hosts else None

    def segment_aggregate(self, segment_id: str, *, fresh: bool = False) -> str | None:
        return self.state.segment_aggregates.get(segment_id)

    def traits(self, provider: str) -> frozenset[str]:
        return found.traits if (found := self.state.providers.get(provider)) else frozenset()

    @atomic
    def physnet_traits(self) -> set[str]:
        tunnels = {TUNNEL_TRAIT} if self.state.tunnel_providers else set()
        return {trait("PHYSNET", name) for name in self.state.hosts_on} | tunnels

    @atomic
    def carries_tunnels(self, traits: Collection[str]) -> bool:
        return any(not each.traits.isdisjoint(traits) for each in self.state.tunnel_providers)

    @atomic
    def has_tunnels_alone(self) -> bool:
        physnets = self.physnet_traits() - {TUNNEL_TRAIT}
        return any(each.traits.isdisjoint(physnets) for each in self.state.tunnel_providers)

    @atomic
    def reports(self, group: RequestGroup) -> bool:
        return any(
            each.traits.issuperset(group.required)
            and each.traits.isdisjoint(group.forbidden)
            and each.totals.keys() >= group.resources.keys()
            for each in self.state.providers.values()
        )

    @atomic
    def candidates(
        self,
        resources: Resources,
        constraints: Constraints,
        *,
        in_tree: str | None = None,
        limit: int | None = None,
    ) -> list[Candidate]:
        asked = [resources, *(group.resources for group in constraints.groups)]
        if not any(asked) or any(
            name not in self.state.classes or amount < 1
            for each in asked
            for name, amount in each.items()
        ):
            raise PortError(Code.INVALID_REQUEST, f"Placement does not accept {resources}.")
        fits = (_fit(host, resources, constraints) for host in self._hosts(constraints, in_tree))
        # As in Placement, a limit keeps the first hosts that fit, not the least used.
        found = list(itertools.islice(filter(None, fits), limit))
        return [candidate for _, candidate in sorted(found, key=lambda each: each[0])]

    def _hosts(self, constraints: Constraints, in_tree: str | None) -> Iterator[Host]:
        state = self.state
        reaches = [
            dict.fromkeys(state.aggregates[each] for each in aggregates if each in state.aggregates)
            for aggregates in constraints.member_of
        ]
        hosts: Iterable[Host] = state.hosts.values()
        if in_tree:
            provider = state.providers.get(in_tree)
            hosts = [state.hosts[provider.host]] if provider else []
        elif reaches:
            hosts = (
                host
                for physnet in min(reaches, key=len)
                for host in state.hosts_on.get(physnet, {}).values()
            )
        seen = set()
        for host in hosts:
            if not in_tree and DISABLED_TRAIT in host.providers[0].traits:
                continue
            if host.name not in seen and all(
                any(name in each for name in host.physnets) for each in reaches
            ):
                seen.add(host.name)
                yield host

    @atomic
    def allocation(self, consumer: str) -> Allocation:
        held = self.state.allocations.get(consumer)
        return (
            replace(held, providers=_copy(held.providers))
            if held
            else Allocation(consumer=consumer)
        )

    @atomic
    def replace(self, allocations: Sequence[Allocation]) -> None:
        state = self.state
        change: Counter[tuple[str, str]] = Counter()
        for new in allocations:
            old = state.allocations.get(new.consumer)
            if (new.providers or new.generation is not None) and not (
                _UUID.fullmatch(new.consumer)
                and new.project_id
                and new.user_id
                and all(each and min(each.values()) > 0 for each in new.providers.values())
            ):
                raise PortError(Code.REJECTED, "Placement refused a request.", repr(new))
            if new.generation != (old.generation if old else None):
                raise PortError(Code.CONCURRENT_UPDATE, "The allocation has changed.")
            change.update(_amounts(new))
            change.subtract(_amounts(old) if old else {})
        for key, name in (key for new in allocations for key in _amounts(new)):
            provider = state.providers.get(key)
            if not provider or provider.used[name] + change[key, name] > provider.totals.get(
                name, 0
            ):
                raise PortError(Code.CLAIM_REFUSED, "The host lacks the resources.")
        for (key, name), amount in change.items():
            state.providers[key].used[name] += amount
        for new in allocations:
            old = state.allocations.pop(new.consumer, None)
            if new.providers:
                state.allocations[new.consumer] = replace(
                    new,
                    providers=_copy(new.providers),
                    generation=(new.generation or 0) + 1,
                    consumer_type=new.consumer_type or (old.consumer_type if old else None),
                )


def _copy(providers: dict[str, Resources]) -> dict[str, Resources]:
    return {provider: dict(held) for provider, held in providers.items()}


def _amounts(allocation: Allocation) -> dict[tuple[str, str], int]:
    return {
        (provider, name): amount
        for provider, held in allocation.providers.items()
        for name, amount in held.items()
    }


def _load(provider: Provider, names: Iterable[str]) -> float:
    return sum(provider.used[name] / provider.totals[name] for name in names)


def _fit(
    host: Host, resources: Resources, constraints: Constraints
) -> tuple[tuple[float, float, str], Candidate] | None:
    root, groups = host.providers[0], constraints.groups
    if any(
        root.used[name] + amount > root.totals.get(name, 0) for name, amount in resources.items()
    ):
        return None
    options = [
        sorted(
            (
                provider
                for provider in host.providers
                if provider.traits.issuperset(group.required)
                and provider.traits.isdisjoint(group.forbidden)
                and group.resources.keys() <= provider.totals.keys()
            ),
            key=lambda provider, group=group: _load(provider, group.resources),
        )
        for group in groups
    ]
    for choice in itertools.product(*options):
        chosen = {group.id: provider for group, provider in zip(groups, choice, strict=True)}
        held = {root: dict(resources)} if resources else {}
        for group in groups:
            amounts = held.setdefault(chosen[group.id], {})
            for name, amount in group.resources.items():
                amounts[name] = amounts.get(name, 0) + amount
        if all(
            provider.used[name] + amount <= provider.totals[name]
            for provider, amounts in held.items()
            for name, amount in amounts.items()
        ) and all(
            _one_subtree([chosen[each] for each in ids if each in chosen])
            for ids in constraints.same_subtree
        ):
            loads = {provider: _load(provider, amounts) for provider, amounts in held.items()}
            return (loads.pop(root, 0.0), sum(loads.values()), host.name), Candidate(
                host=host.name,
                allocations={provider.id: amounts for provider, amounts in held.items()},
                mappings={key: provider.id for key, provider in chosen.items()},
            )
    return None


def _one_subtree(providers: Sequence[Provider]) -> bool:
    def under(provider: Provider | None, top: Provider) -> bool:
        return provider is not None and (provider is top or under(provider.parent, top))

    return not providers or any(all(under(each, top) for each in providers) for top in providers)
