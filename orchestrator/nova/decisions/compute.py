"""What a compute does with a server's ports, and which of its failures reschedule the build."""

from collections.abc import Collection, Set
from enum import Enum, auto

from flows.model import HandOff, Stage
from flows.model.errors import Action, Code, PortError
from flows.model.traits import PHYSNET_TRAIT
from orchestrator.nova.decisions.hosts import NO_HOST_CODES


class NetworkSetup(Enum):
    STOCK = auto()
    FROM_HAND_OFF = auto()
    REBIND = auto()  # Nova binds the existing ports, and we tell it their resource providers.


def network_setup(
    hand_off: HandOff | None, *, has_pci_request: bool, has_providers: bool, has_our_ports: bool
) -> NetworkSetup:
    """A build has our ports but no hand-off if it was rescheduled while the service was down."""
    if hand_off is None:
        return NetworkSetup.REBIND if has_providers and has_our_ports else NetworkSetup.STOCK
    if hand_off.stage is Stage.COMPUTE and has_pci_request:
        return NetworkSetup.STOCK
    return NetworkSetup.FROM_HAND_OFF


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
