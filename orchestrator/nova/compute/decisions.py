"""What a compute does with a server's ports, and which of its failures reschedule the build."""

from collections.abc import Set

from flows.model.errors import NO_HOST_CODES, Action, Code, PortError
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
