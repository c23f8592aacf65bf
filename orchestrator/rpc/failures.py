"""Ask for the operations that have failed. Only portctl does, so this is not part of `Client`."""

from orchestrator.rpc.client import Client
from orchestrator.store.rows import Operation


def failed_operations(client: Client, server: str | None, code: str, limit: int) -> list[Operation]:
    """Return the newest operations that failed with this code, or with any if it is empty."""
    found = client._ask("list_operations", list[Operation], server=server, limit=limit, error=code)
    # A worker of an earlier release ignores `error`.
    return [
        each
        for each in found
        if each.outcome and each.outcome.error and code in ("", each.outcome.error.code)
    ]
