"""How our ports and allocations can be told from others' without the ledger.

A new port has its server's device_id and `RESERVED` as its description. The write that gives it to
the server changes that to `description`. If the user brings a port that has one of these two
descriptions, the bind clears it.
"""

import uuid

from flows.model.callers import NOVA
from flows.model.resources import Port

CONSUMER_TYPE = "PORT_ORCHESTRATOR"
RESERVED = "Reserved by port-orchestrator"
"""The description of a port that we have created, until we give it to its server."""
RESTORED = "Restored by port-orchestrator"
"""The description of a port of ours that `repair` made again. It goes when it is detached."""
RESTORED_FOR_USER = "Restored by port-orchestrator for its owner"
"""The description of a user's port that `repair` made again. It is never deleted."""
DESCRIPTION_PREFIX = "port-orchestrator:"
# Neutron's bindings API serves only owners that start with "compute:".
OWNER_PREFIX = "compute:port-orchestrator:"
PASSING_OWNER = "port-orchestrator"
"""A free port of the user's has this device_owner for a moment, to get a new revision."""
OTHER_OWNERS = (OWNER_PREFIX, "compute:kuryr", "compute:zun")

_NAMESPACE = uuid.UUID("0b5f3c0e-6c1d-4a53-9d0c-7f6f1b2e8a41")


def description(server: str) -> str:
    """Marks a port that we created and gave to the server. It counts only with that device_id."""
    return DESCRIPTION_PREFIX + server


def is_reserved(port: Port, server: str) -> bool:
    """Whether we created the port for this server, and no guest has had it."""
    return (port.device_id, port.description) == (server, RESERVED) and not port.host


def is_free(port: Port) -> bool:
    return not (port.device_id or port.host) and port.device_owner in ("", PASSING_OWNER)


def is_spare(port: Port) -> bool:
    """Whether our own marker says that no guest has the port."""
    if port.device_id:
        return is_reserved(port, port.device_id)
    return port.description == RESTORED and not port.host


def is_given(port: Port, server: str) -> bool:
    return port.device_id == server and not is_reserved(port, server)


def made_for(port: Port, server: str) -> bool:
    """Whether the port says that we created it. Any sign that it is the user's wins over this."""
    given = port.device_id == server and port.description in (description(server), RESTORED)
    return given or is_reserved(port, server)


def named_server(port: Port) -> str:
    """The port's device_id. A port from before ledger format 0004 can have only a description."""
    if not port.device_id and port.description.startswith(DESCRIPTION_PREFIX):
        return port.description.removeprefix(DESCRIPTION_PREFIX)
    return port.device_id


def device_owner(caller: str, zone: str | None) -> str:
    return f"compute:{zone}" if caller == NOVA else OWNER_PREFIX + caller


def known_owner(caller: str, zone: str | None) -> str | None:
    """The device_owner, or None if it depends on a zone that is not known."""
    return device_owner(caller, zone) if zone or caller != NOVA else None


def belongs_to(port: Port, caller: str) -> bool:
    """Whether the port's device_owner is that of this caller. Nova's new ports have none."""
    owner = port.device_owner
    if caller != NOVA:
        return owner == OWNER_PREFIX + caller
    return not owner or (owner.startswith("compute:") and not owner.startswith(OTHER_OWNERS))


def as_uuid(server: str) -> str | None:
    try:
        return str(uuid.UUID(server))
    except ValueError:
        return None


def consumer(server: str) -> str:
    """The server's Placement consumer, which must be a UUID though a server's id need not be."""
    return as_uuid(server) or str(uuid.uuid5(_NAMESPACE, server))
