"""What a compute does with a server's ports, and which of its failures reschedule the build."""

from collections.abc import Collection, Set

from flows.model import HandedPort, HandOff, Stage
from flows.model.errors import Action, Code, PortError
from flows.model.traits import PHYSNET_TRAIT
from orchestrator.nova.decisions.hosts import NO_HOST_CODES


def is_ours_to_finish(hand_off: HandOff) -> bool:
    """Stage `compute` is Nova's own code. An older conductor sends a hand-off for it too."""
    return hand_off.stage is not Stage.COMPUTE


def is_users(port: HandedPort, in_info_cache: Collection[str]) -> bool:
    """Whether the ledger knows better than Nova that a delete must keep this port."""
    return not port.owned and not (port.guessed and port.port.id in in_info_cache)


def reschedules(error: PortError) -> bool:
    """Whether another host may succeed. If not, the build is aborted."""
    return (
        error.code.action is not Action.GIVE_UP
        or error.code in NO_HOST_CODES
        or error.code is Code.DEADLINE_EXCEEDED
    )


def begins_build(expected_task_state: object, scheduling: str) -> bool:
    """A compute begins a build with the only save that accepts both `scheduling` and no task."""
    return isinstance(expected_task_state, Collection) and {scheduling, None} <= {
        *expected_task_state
    }


def traits_for_revert(required: Set[str], on_source: Set[str]) -> set[str]:
    """After a move to another segment, Neutron names a physical network that the source lacks."""
    return {each for each in required if each in on_source or not each.startswith(PHYSNET_TRAIT)}
