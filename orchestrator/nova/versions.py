"""What Nova's own service versions and compute RPC pin allow."""

from typing import Any

from nova import objects
from nova.objects import service as history

from flows.model.errors import Code, PortError

# From Nova's service history: 49 moves servers with QoS ports, and 59 those whose request has
# several groups, as every request of today's Neutron has.
MOVE_SERVICE_VERSION = 59
# From its compute RPC history: 5.2 brings the request spec, and so the provider mapping, to the
# calls that finish, revert and unshelve.
MOVE_RPC_VERSION = "5.2"

OLDEST_SERVICE_VERSION = history.SERVICE_VERSION_ALIASES[history.OLDEST_SUPPORTED_SERVICE_VERSION]
OLDEST_RPC_VERSION = history.SERVICE_VERSION_HISTORY[OLDEST_SERVICE_VERSION]["compute_rpc"]


def _can_send(context: Any, compute_rpcapi: Any, version: str) -> bool:
    return bool(compute_rpcapi.router.client(context).can_send_version(version))


def pin_allows_hand_off(context: Any, compute_rpcapi: Any) -> bool:
    """A lower pin says that there are computes older than this Nova supports."""
    return _can_send(context, compute_rpcapi, OLDEST_RPC_VERSION)


def too_old_to_move_to(
    context: Any, compute_rpcapi: Any, source: str | None, port_id: str
) -> set[str]:
    """The hosts to skip for a server with a resource request. Raises if it cannot move at all."""
    refusal = f"Port {port_id} has a resource request, so the server cannot move until"
    if not _can_send(context, compute_rpcapi, MOVE_RPC_VERSION):
        raise PortError(
            Code.UNSUPPORTED,
            f"{refusal} [upgrade_levels] compute allows RPC version {MOVE_RPC_VERSION}.",
        )
    services = objects.ServiceList.get_by_binary(
        context.elevated(), "nova-compute", include_disabled=True
    )
    old = {service.host for service in services if service.version < MOVE_SERVICE_VERSION}
    if source in old:
        raise PortError(
            Code.UNSUPPORTED,
            f"{refusal} its present host has service version {MOVE_SERVICE_VERSION}.",
        )
    return old
