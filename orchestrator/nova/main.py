"""port-nova-conductor and port-nova-compute: Nova's own commands, with our managers.

Nova's command must be imported before anything else, because it picks the concurrency backend.
"""

import logging
import pkgutil
from importlib import metadata
from typing import Any

from orchestrator.nova import internals

LOG = logging.getLogger(__name__)


def conductor() -> None:
    from nova.cmd import conductor as command

    _replace_manager("nova-conductor", "orchestrator.nova.conductor.manager.ConductorManager")
    command.main()


def compute() -> None:
    from nova.cmd import compute as command

    _replace_manager("nova-compute", "orchestrator.nova.compute.manager.ComputeManager")
    command.main()


_managers: dict[str, str] = {}


def _replace_manager(binary: str, ours: str) -> None:
    from nova import service

    _managers.update(ours=ours, stock=service.SERVICE_MANAGERS[binary])
    service.SERVICE_MANAGERS[binary] = f"{__name__}.{create_manager.__name__}"


def create_manager(*args: Any, **kwargs: Any) -> Any:
    """Nova calls this in place of a manager's class, after it has set up logging."""
    reason = reason_to_run_stock(metadata.version("nova"))
    if reason:
        LOG.warning(
            "Every request takes stock Nova's path, because %s. Install a release of "
            "port-orchestrator that supports this Nova.",
            reason,
        )
    return pkgutil.resolve_name(_managers["stock" if reason else "ours"])(*args, **kwargs)


def reason_to_run_stock(version: str) -> str | None:
    major, known = version.partition(".")[0], internals.RELEASES
    if major not in map(str, known):
        return (
            f"port-orchestrator supports Nova {known[0]} to {known[-1]}, and this is Nova {version}"
        )
    if differences := internals.differences(int(major)):
        return f"this Nova {version} differs from the tested one: {'; '.join(differences)}"
    return None
