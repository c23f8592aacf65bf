"""Whether this process's options choose a server."""

from collections.abc import Iterable
from typing import Any

from flows.model import Stage
from orchestrator.monitoring.rollout import Rollout
from orchestrator.nova import marks
from orchestrator.nova.services import OPTIONS


def chooses(instance: Any, networks: Iterable[str | None]) -> bool:
    reservation = instance.reservation_id or instance.uuid
    return Rollout.from_options(OPTIONS).includes(instance.project_id, networks, reservation)


def serves(instance: Any) -> bool:
    networks = (vif["network"]["id"] for vif in instance.get_network_info())
    return not OPTIONS.observe and chooses(instance, networks)


def serves_attachments(instance: Any) -> bool:
    """A compute has no gate. A server that we booted stays ours."""
    capped = OPTIONS.stage == Stage.COMPUTE
    return marks.KEY in instance.system_metadata or (not capped and serves(instance))
