"""Whether portctl has a ledger to work on. Opening a missing SQLite file would create one."""

from pathlib import Path
from typing import TYPE_CHECKING

from flows.model.errors import Code, PortError

if TYPE_CHECKING:
    from orchestrator.conf.loading import Configuration
    from orchestrator.rpc.client import Client


class Missing(PortError):
    def __init__(self, problem: str) -> None:
        super().__init__(Code.MISCONFIGURED, f"{problem}; give the worker's --config-file.")


def missing_file(conf: "Configuration") -> str | None:
    """The path of the configured SQLite file, if there is none there."""
    from sqlalchemy.engine import make_url
    from sqlalchemy.exc import ArgumentError

    from orchestrator.store.database import default_connection

    try:
        url = make_url(conf.database.connection or default_connection())
    except (ArgumentError, ValueError):
        return None  # Opening it says what is wrong.
    path = url.database or ":memory:"
    return path if url.get_backend_name() == "sqlite" and not Path(path).is_file() else None


def require(conf: "Configuration", *, direct: bool = False) -> None:
    """`direct` is for a command that opens the database although there is a bus."""
    if (direct or not conf.has_transport) and (path := missing_file(conf)):
        raise Missing(f"There is no ledger at {path}")


def require_use(conf: "Configuration", client: "Client") -> None:
    """Refuse the default ledger if it was never used. Any failed command may have created it."""
    if not (
        conf.database.connection
        or client.list_operations(limit=1)
        or next(client.list_servers(), None)
    ):
        raise Missing("No ledger is configured, and the default one is empty")
