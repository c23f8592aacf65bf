"""Count and hand out what providers have left. No I/O."""

from collections import Counter
from collections.abc import Iterable, Sequence

from flows.facts import RequestGroup, Resources
from orchestrator.clients.placement.inventory import Offer

Taken = Counter[tuple[str, str]]
"""By provider and resource class."""


def as_groups(resources: Resources) -> list[RequestGroup]:
    """Each class of a flavor may come from another provider."""
    return [RequestGroup(id=name, resources={name: n}) for name, n in sorted(resources.items())]


def _serving(group: RequestGroup, offers: Iterable[Offer]) -> list[Offer]:
    return [offer for offer in offers if offer.traits.issuperset(group.required)]


def _times(offer: Offer, group: RequestGroup, taken: Taken) -> tuple[int, str]:
    return min(
        ((offer.free.get(name, 0) - taken[offer.provider, name]) // amount, name)
        for name, amount in group.resources.items()
    )


def count(groups: Sequence[RequestGroup], offers: Sequence[Offer]) -> tuple[int, str]:
    """How many times these providers can serve all the groups, and the class that runs out."""

    def room(group: RequestGroup) -> tuple[int, str]:
        each = [_times(offer, group, Counter()) for offer in _serving(group, offers)]
        return sum(times for times, _ in each), max(each, default=(0, min(group.resources)))[1]

    return min(map(room, groups))


def take(groups: Sequence[RequestGroup], offers: Sequence[Offer], taken: Taken) -> Taken | str:
    """What one more server would take from a host, or else the class that the host lacks."""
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
            ((_times(offer, group, after), offer.provider) for offer in _serving(group, offers)),
            default=((0, min(group.resources)), ""),
        )
        if times < 1:
            return name
        after.update({(provider, name): amount for name, amount in group.resources.items()})
    return after - before
