"""How our ports and allocations can be told from others' without the ledger."""

import uuid

from flows.model.callers import policy_of

CONSUMER_TYPE = "PORT_ORCHESTRATOR"
DESCRIPTION_PREFIX = "port-orchestrator:"
# Neutron's bindings API serves only owners that start with "compute:".
OWNER_PREFIX = "compute:port-orchestrator:"

_NAMESPACE = uuid.UUID("0b5f3c0e-6c1d-4a53-9d0c-7f6f1b2e8a41")


def description(server: str) -> str:
    """Marks a port that we created, until the conductor gives it a device_id."""
    return DESCRIPTION_PREFIX + server


def device_owner(caller: str, zone: str | None) -> str:
    return f"compute:{zone}" if policy_of(caller).owner_names_zone else OWNER_PREFIX + caller


def known_owner(caller: str, zone: str | None) -> str | None:
    """The device_owner, or None if it depends on a zone that is not known."""
    return device_owner(caller, zone) if zone or not policy_of(caller).owner_names_zone else None


def consumer(server: str) -> str:
    """The server's Placement consumer, which must be a UUID though a server's id need not be."""
    try:
        return str(uuid.UUID(server))
    except ValueError:
        return str(uuid.uuid5(_NAMESPACE, server))
