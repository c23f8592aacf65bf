"""Decide which ports and allocations belong to Nova, and which ports the service created."""

import uuid
from collections.abc import Sequence

from oslo_utils.uuidutils import is_uuid_like

from flows.model import NOVA, State, markers
from flows.model.errors import Code, PortError
from flows.model.resources import Port
from orchestrator.tools.audit.case import Case
from orchestrator.rpc.client import Client
from orchestrator.store.rows import is_damaged

OTHER_OWNERS = (markers.OWNER_PREFIX, "compute:kuryr", "compute:zun")
NOVAS_CONSUMER_TYPES = (None, "INSTANCE", "MIGRATION")
NO_ROW = "Nova has no row for the server, not even a deleted one; check that no guest runs"


def server_of(port: Port) -> str | None:
    """Return the Nova server that the port may belong to. An unbound port has only a marker."""
    owner = port.device_owner
    if owner and (not owner.startswith("compute:") or owner.startswith(OTHER_OWNERS)):
        return None
    server = port.device_id
    if not server and port.description.startswith(markers.DESCRIPTION_PREFIX):
        server = port.description.removeprefix(markers.DESCRIPTION_PREFIX)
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
    if ledger is None or not ports:
        return {port.id: "there is no ledger to show who created it" for port in ports}
    last_use = {use.port_id: use for use in ledger.port_uses([port.id for port in ports])}
    made = {key for key, use in last_use.items() if use.made_by_us and use.server == case.id}
    held = "" if case.sign else NO_ROW
    if made and _in_use(ledger, case):
        held = "the ledger still has the server"
    return {
        port.id: held if port.id in made else "the ledger does not show that the service created it"
        for port in ports
    }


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
    # After the commit, Nova knows best whether the server exists. The sweep may not be running.
    deleted = case.server is None and (record.caller, record.state) == (NOVA, State.COMMITTED)
    return not (deleted or record.state is State.RELEASED)
