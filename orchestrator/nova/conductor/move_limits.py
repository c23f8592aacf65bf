"""When a move is refused, and which hosts are too old for it."""

from collections.abc import Iterable

from flows.model import HandOff
from flows.model.errors import Code, PortError

# Nova's service version 49 moves servers with QoS ports. Version 59 also moves those whose resource
# request has several groups, as every request of today's Neutron has.
MIN_SERVICE_VERSION = 59
# Compute RPC version 5.2 adds the request spec, and so the provider mapping, to the calls that
# finish, revert and unshelve.
MIN_RPC_VERSION = "5.2"


def is_refusal(error: PortError) -> bool:
    """After any other error, the move takes stock Nova's path."""
    return error.code in (Code.NO_VALID_HOST, Code.NO_FREE_ADDRESS, Code.UNSUPPORTED)


def port_with_resource_request(prepared: HandOff) -> str | None:
    return next(
        (each.port.id for each in prepared.ports if each.port.resource_request.groups), None
    )


def hosts_too_old(
    port_id: str,
    service_versions: Iterable[tuple[str, int]],
    *,
    rpc_pin_allows: bool,
    source: str | None,
    target: str | None,
) -> set[str]:
    """The hosts to skip for a port with a resource request. Raises if the move is impossible."""
    old = {host for host, version in service_versions if version < MIN_SERVICE_VERSION}
    if not rpc_pin_allows:
        needed = f"[upgrade_levels] compute allows RPC version {MIN_RPC_VERSION}"
    elif source in old:
        needed = f"its current host has service version {MIN_SERVICE_VERSION}"
    elif target in old:
        needed = f"the target host has service version {MIN_SERVICE_VERSION}"
    else:
        return old
    raise PortError(
        Code.UNSUPPORTED,
        f"Port {port_id} has a resource request, so the server cannot move until {needed}.",
    )
