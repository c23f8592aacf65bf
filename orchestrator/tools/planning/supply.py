"""Count the free resources of providers, and assign them to servers. This module does no I/O."""

from collections import Counter
from collections.abc import Iterable, Sequence

from flows.model.resources import RequestGroup, Resources
from orchestrator.clients.placement.inventory import Offer

Taken = Counter[tuple[str, str]]
"""The amounts that are already assigned, by provider and resource class."""


def as_groups(resources: Resources) -> list[RequestGroup]:
    """Make a group for each resource class, because each can come from a different provider."""
    return [RequestGroup(id=name, resources={name: n}) for name, n in sorted(resources.items())]


def _with_required_traits(group: RequestGroup, offers: Iterable[Offer]) -> list[Offer]:
    return [offer for offer in offers if offer.traits.issuperset(group.required)]


def _how_many_fit(offer: Offer, group: RequestGroup, taken: Taken) -> tuple[int, str]:
    return min(
        ((offer.free.get(name, 0) - taken[offer.provider, name]) // amount, name)
        for name, amount in group.resources.items()
    )


def count(groups: Sequence[RequestGroup], offers: Sequence[Offer]) -> tuple[int, str]:
    """Return how many times the providers can serve all the groups, and which class runs out."""

    def room(group: RequestGroup) -> tuple[int, str]:
        each = [
            _how_many_fit(offer, group, Counter()) for offer in _with_required_traits(group, offers)
        ]
        return sum(times for times, _ in each), max(each, default=(0, min(group.resources)))[1]

    return min(map(room, groups))


def take(groups: Sequence[RequestGroup], offers: Sequence[Offer], taken: Taken) -> Taken | str:
    """Return what one more server would take from a host, or the class that the host lacks."""
    before = Counter(
        {
            (offer.provider, name): taken[offer.provider, name]
            for offer in offers
            for name in offer.free
        }
    )
    after = before.copy()
    for group in groups:
        (times, name), provider = max(
            (
                (_how_many_fit(offer, group, after), offer.provider)
                for offer in _with_required_traits(group, offers)
            ),
            default=((0, min(group.resources)), ""),
        )
        if times < 1:
            return name
        after.update({(provider, name): amount for name, amount in group.resources.items()})
    return after - before
