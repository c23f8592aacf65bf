"""Read the service versions of Nova's computes, and its compute RPC pin."""

from typing import Any

from nova import objects
from nova.objects import service as history

OLDEST_SERVICE_VERSION = history.SERVICE_VERSION_ALIASES[history.OLDEST_SUPPORTED_SERVICE_VERSION]
OLDEST_RPC_VERSION = history.SERVICE_VERSION_HISTORY[OLDEST_SERVICE_VERSION]["compute_rpc"]


def can_send(context: Any, compute_rpcapi: Any, version: str) -> bool:
    return bool(compute_rpcapi.router.client(context).can_send_version(version))


def pin_allows_hand_off(context: Any, compute_rpcapi: Any) -> bool:
    """A lower pin means that some computes are older than this Nova supports."""
    return can_send(context, compute_rpcapi, OLDEST_RPC_VERSION)


def of_computes(context: Any) -> list[tuple[str, int]]:
    services = objects.ServiceList.get_by_binary(
        context.elevated(), "nova-compute", include_disabled=True
    )
    return [(service.host, service.version) for service in services]
