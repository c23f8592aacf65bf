"""Decide which ports and allocations belong to Nova, and which ports the ledger shows as ours.

A port is Nova's if its owner is `compute:*`, or if it has our marker and no owner. The exceptions
are the owners of Kuryr, Zun and the service's callers. An allocation on one of Nova's hosts is
Nova's, unless it has another consumer type, or its consumer is the device of another service's
port.
"""

import uuid
from collections.abc import Sequence

from oslo_utils.uuidutils import is_uuid_like

from flows.model import NOVA, HandedPort, markers
from flows.model.resources import Port
from flows.reconcile.facts import Facts, Life
from orchestrator.rpc.client import Client
from orchestrator.store.rows import PAGE

NOVAS_CONSUMER_TYPES = (None, "INSTANCE", "MIGRATION")


def server_of(port: Port) -> str | None:
    """Return the Nova server that the port may belong to."""
    server = markers.named_server(port)
    plausible = is_uuid_like(server) and server == markers.consumer(server)
    return server if plausible and markers.belongs_to(port, NOVA) else None


def has_novas_allocation(facts: Facts) -> bool:
    """The consumer type is not enough. Nova sets none, and another caller may set none either."""
    held = facts.allocation
    if held.consumer_type not in NOVAS_CONSUMER_TYPES:
        return False
    if facts.word.life is Life.EXISTS:
        return True
    foreign = any(port.device_owner != "trunk:subport" for port in facts.others)
    # Nova's ids are random; `markers.consumer` hashes the name of another caller's server.
    named_by_us = uuid.UUID(facts.server).version == 5
    return not (foreign or named_by_us) and any(map(facts.trees.nodes.get, held.providers))


def made_by_us(ledger: Client, server: str, ports: Sequence[Port]) -> dict[str, bool]:
    """True for a port that we created for the server, and false for one that is the user's."""
    last_use = {use.port_id: use for use in ledger.port_uses([port.id for port in ports])}
    used = {key: use.made_by_us for key, use in last_use.items() if use.server == server}
    made = {key: True for key in used if used[key]}
    # We never clear the device_id of a port of ours, so somebody has taken such a port.
    loose = {port.id for port in ports if not port.device_id}
    unsure = used.keys() - (made.keys() - loose)
    for each in _handed(ledger, server) if unsure else ():
        was_taken = each.port.id in loose and each.port.device_id
        if each.port.id in unsure and (was_taken or not each.owned):
            made[each.port.id] = False
    return made


def _handed(ledger: Client, server: str) -> list[HandedPort]:
    listed = ledger.list_operations(server, limit=PAGE)
    outcomes = (ledger.get_operation(each.id).outcome for each in listed if each.state == "done")
    return [port for each in outcomes if each and each.hand_off for port in each.hand_off.ports]
