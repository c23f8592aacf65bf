"""Decide which ports and allocations belong to Nova, and which ports we created."""

import uuid
from collections.abc import Sequence

from oslo_utils.uuidutils import is_uuid_like

from flows.model import NOVA, State, markers
from flows.model.errors import Code, PortError
from flows.model.resources import Port
from orchestrator.rpc.client import Client
from orchestrator.store.rows import PAGE, is_damaged
from orchestrator.tools.audit.case import Case

OTHER_OWNERS = (markers.OWNER_PREFIX, "compute:kuryr", "compute:zun")
NOVAS_CONSUMER_TYPES = (None, "INSTANCE", "MIGRATION")
NO_ROW = "Nova has no row for the server, not even a deleted one; check that no guest runs"


def named_server(port: Port) -> str:
    """The port's device_id. A port that an earlier release has left has only a description."""
    if not port.device_id and port.description.startswith(markers.DESCRIPTION_PREFIX):
        return port.description.removeprefix(markers.DESCRIPTION_PREFIX)
    return port.device_id


def server_of(port: Port) -> str | None:
    """Return the Nova server that the port may belong to."""
    owner = port.device_owner
    if owner and (not owner.startswith("compute:") or owner.startswith(OTHER_OWNERS)):
        return None
    server = named_server(port)
    return server if is_uuid_like(server) and server == markers.consumer(server) else None


def is_novas(case: Case) -> bool:
    """Whether the allocation belongs to Nova.

    The consumer type is not enough. Nova sets none, and another caller that writes its own
    allocations may set none either.
    """
    if case.allocation.consumer_type not in NOVAS_CONSUMER_TYPES:
        return False
    # Nova's ids are random; `markers.consumer` hashes the name of another caller's server.
    return case.server is not None or not (case.foreign or uuid.UUID(case.id).version == 5)


def reasons_to_keep(ledger: Client | None, case: Case, ports: Sequence[Port]) -> dict[str, str]:
    """Return the reason why each port must not be deleted, or "" if it may be deleted."""
    made = {port.id for port in ports if markers.made_for(port, case.id)}
    held = "" if case.sign else NO_ROW
    unproven = "it has no marker of ours, and there is no ledger to show who created it"
    if ledger and ports:
        unproven = "neither a marker nor the ledger shows that we created it"
        last_use = {use.port_id: use for use in ledger.port_uses([port.id for port in ports])}
        made |= {key for key, use in last_use.items() if use.made_by_us and use.server == case.id}
        if made and _in_use(ledger, case):
            held = "the ledger still has the server"
    reasons = {port.id: held if port.id in made else unproven for port in ports}
    if ledger and (loose := {port.id for port in ports if port.id in made and not port.device_id}):
        taken = loose & _ever_attached(ledger, case.id)
        reasons |= dict.fromkeys(taken, "somebody has taken it from the server, and may want it")
    return reasons


def _ever_attached(ledger: Client, server: str) -> set[str]:
    """The ports that have had the server's device_id. We never clear that on a port of ours."""
    listed = ledger.list_operations(server, limit=PAGE)
    outcomes = (ledger.get_operation(each.id).outcome for each in listed if each.state == "done")
    replies = (each.hand_off for each in outcomes if each and each.hand_off)
    return {each.port.id for reply in replies for each in reply.ports if each.port.device_id}


def was_released(ledger: Client, server: str) -> bool:
    """Whether Nova's last call about the server was a successful release."""
    asked = [each for each in ledger.list_operations(server) if each.kind != "settle"]
    return any(
        (each.kind, each.caller, each.state) == ("release", NOVA, "done") for each in asked[-1:]
    )


def _in_use(ledger: Client, case: Case) -> bool:
    if ledger.list_operations(case.id, running=True):
        return True
    try:
        record = ledger.show(case.id)
    except PortError as error:
        if error.code is Code.SERVER_NOT_FOUND:
            return False
        if any(each.server == case.id and is_damaged(each) for each in ledger.list_servers()):
            return True
        raise
    return record.state is not State.RELEASED
