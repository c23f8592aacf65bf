"""What a compute does with a server's ports, and which of its failures reschedule the build."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set

from flows.model.errors import NO_HOST_CODES, Action, Code, PortError
from flows.model.resources import RequestGroup, Resources
from flows.model.traits import PHYSNET_TRAIT


def reschedules(error: PortError) -> bool:
    """Whether another host may succeed. If not, the build is aborted."""
    return (
        error.code.action is not Action.GIVE_UP
        or error.code in NO_HOST_CODES
        or error.code is Code.DEADLINE_EXCEEDED
    )


def traits_for_revert(required: Set[str], on_source: Set[str]) -> set[str]:
    """After a move to another segment, Neutron names a physical network that the source lacks."""
    return {each for each in required if each in on_source or not each.startswith(PHYSNET_TRAIT)}


def providers_that_hold(
    groups: Iterable[RequestGroup], held: Mapping[str, Resources], traits: Callable[[str], Set[str]]
) -> dict[str, list[str]]:
    """The provider of each group that an allocation covers. No amount counts twice."""
    left, mapping = {provider: Counter(each) for provider, each in held.items()}, {}
    for group in groups:
        for provider, amounts in left.items():
            if amounts >= Counter(group.resources) and set(group.required) <= traits(provider):
                amounts.subtract(group.resources)
                mapping[group.id] = [provider]
                break
    return mapping
