"""port-nova-conductor and port-nova-compute: Nova's own commands, with another manager.

Nova's command must be imported before anything else, as it picks the concurrency backend.
"""

from importlib import metadata

TESTED_RELEASES = ("34",)


def is_tested() -> bool:
    return metadata.version("nova").partition(".")[0] in TESTED_RELEASES


def _manage(binary: str, ours: str, stock: str) -> None:
    from nova import service

    service.SERVICE_MANAGERS[binary] = f"orchestrator.nova.{ours if is_tested() else stock}"


def conductor() -> None:
    from nova.cmd import conductor as command

    _manage("nova-conductor", "conductor.ConductorManager", "untested.ConductorManager")
    command.main()


def compute() -> None:
    from nova.cmd import compute as command

    _manage("nova-compute", "compute.ComputeManager", "untested.ComputeManager")
    command.main()
