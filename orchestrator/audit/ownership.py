"""Which ports and allocations are Nova's, and which ports the ledger proves that we made."""

from collections.abc import Sequence

from oslo_utils.uuidutils import is_uuid_like

from flows import markers
from flows.errors import Code, PortError
from flows.facts import Allocation, Port
from flows.model import State
from orchestrator.rpc.client import Client

OTHER_OWNERS = (markers.OWNER_PREFIX, "compute:kuryr", "compute:zun")
NOVAS_CONSUMER_TYPES = (None, "INSTANCE", "MIGRATION")


def server_of(port: Port) -> str | None:
    """The server of Nova's that the port may belong to. Before its bind only a marker says so."""
    owner = port.device_owner
    if owner and (not owner.startswith("compute:") or owner.startswith(OTHER_OWNERS)):
        return None
    server = port.device_id
    if not server and port.description.startswith(markers.DESCRIPTION_PREFIX):
        server = port.description.removeprefix(markers.DESCRIPTION_PREFIX)
    return server if is_uuid_like(server) and server == markers.consumer(server) else None


def is_novas(allocation: Allocation) -> bool:
    return allocation.consumer_type in NOVAS_CONSUMER_TYPES


def unproven(ledger: Client | None, server: str, ports: Sequence[Port]) -> dict[str, str]:
    """For each of the server's ports, why it is not ours to delete; "" if it is."""
    if ledger is None or not ports:
        return {port.id: "there is no ledger to say who made it" for port in ports}
    last_use = {use.port_id: use for use in ledger.port_uses([port.id for port in ports])}
    made = {key for key, use in last_use.items() if use.made_by_us and use.server == server}
    held = "the ledger still has the server" if made and _in_use(ledger, server) else ""
    return {
        port.id: held if port.id in made else "the ledger does not show that we made it"
        for port in ports
    }


def _in_use(ledger: Client, server: str) -> bool:
    if ledger.list_operations(server, running=True):
        return True
    try:
        return ledger.show(server).state is not State.RELEASED
    except PortError as error:
        if error.code is not Code.SERVER_NOT_FOUND:
            raise
    return False
