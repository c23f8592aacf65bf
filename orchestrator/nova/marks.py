"""What we store in a server's system_metadata, and send with its build."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import psutil
from nova import objects
from nova.db.main import api as db
from nova.db.main import models

KEY = "port_orchestrator"
"""In system_metadata: the conductor made or bound the server's ports. In filter_properties: the
hand-off for the compute."""
RECORD = f"{KEY}_record"
"""In filter_properties: the whole record, which comes back with a reschedule."""
OWNER = f"{KEY}_owner"
"""In system_metadata, of the build request too: the `Owner`, until it sends the build."""
KEEPERS = f"{KEY}_keepers"
"""In system_metadata: a move of the server may have keepers of addresses. In a node's statistics:
its compute swaps addresses with them."""
USERS_PORT = f"{KEY}_users_port_"
"""In system_metadata, with a port's id after it: the user brought that port."""


@dataclass(frozen=True)
class Owner:
    """The conductor process that has a boot."""

    service: str  # The id of its row in Nova's database.
    process: str
    overruled: bool = False  # It was silent for so long that the sweep frees the boot's ports.

    def __str__(self) -> str:
        return f"{self.service} {self.process}{' overruled' * self.overruled}"

    @classmethod
    def of(cls, metadata: Mapping[str, str]) -> "Owner | None":
        words = (metadata.get(OWNER) or "").split()
        return cls(words[0], words[1], len(words) > 2) if words else None


def process_name(pid: int | None = None) -> str | None:
    """A name that no later process of this host gets, or None if the process has ended."""
    try:
        booted, process = psutil.boot_time(), psutil.Process(pid or os.getpid())
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return f"{process.pid}:{round(100 * (process.create_time() - booted))}"
    except psutil.Error:
        return None


def has_ended(process: str) -> bool:
    return process_name(int(process.partition(":")[0])) != process


def replace_owner(context: Any, server: str, old: Owner, new: Owner | None) -> bool:
    """Compare and swap. False if the server is deleted, or has another owner."""
    row = models.InstanceSystemMetadata
    with db.get_context_manager(context).writer.using(context):
        query = context.session.query(row).filter_by(
            instance_uuid=server, key=OWNER, value=str(old), deleted=0
        )
        return bool(query.update({"value": str(new or "")}, synchronize_session=False))


def users_ports(metadata: Mapping[str, str]) -> set[str]:
    """Nova forgets whose a port is if its info cache is emptied. These marks outlast that."""
    return {key.removeprefix(USERS_PORT) for key in metadata if key.startswith(USERS_PORT)}


def set_users_port(context: Any, instance: Any, port_id: str | None, is_users: bool) -> None:
    """Nova saves all keys at once, and another action may have changed some since this began."""
    if port_id and is_users != (USERS_PORT + port_id in instance.system_metadata):
        latest = objects.Instance.get_by_uuid(context, instance.uuid, ["system_metadata"])
        if is_users:
            latest.system_metadata[USERS_PORT + port_id] = "True"
        else:
            latest.system_metadata.pop(USERS_PORT + port_id, None)
        latest.save()
        instance.system_metadata = latest.system_metadata
        instance.obj_reset_changes(["system_metadata"])
