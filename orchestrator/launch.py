"""Start port-conductor, and refuse an environment whose libraries suit only the drop-ins."""

from collections.abc import Sequence
from importlib import metadata


def require_service_libraries(program: str) -> None:
    """Call this before the ledger's modules are imported, because their error is not clear."""
    found = metadata.version("SQLAlchemy")
    if found.startswith("1."):
        raise SystemExit(
            f"{program}: This command needs SQLAlchemy 2, but this environment has {found}. Do "
            "not upgrade it under Nova. Install port-orchestrator[service] in a virtual "
            "environment of its own. port-nova-conductor and port-nova-compute can run here."
        )


def conductor(argv: Sequence[str] | None = None) -> int:
    require_service_libraries("port-conductor")
    from orchestrator import service

    return service.main(argv)
