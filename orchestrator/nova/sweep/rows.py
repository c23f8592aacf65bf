"""The sweep's queries of Nova's databases. Each uses an index, or reads only boots in progress."""

import datetime
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from nova import context as nova_context
from nova.compute import task_states, vm_states
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import models
from oslo_db.exception import DBError
from oslo_serialization import jsonutils
from oslo_utils import timeutils
from sqlalchemy import func
from sqlalchemy.exc import SQLAlchemyError

from flows.model.errors import Code, PortError
from flows.reconcile.facts import Life, Word
from orchestrator.clients.servers import ABANDONED_SECONDS
from orchestrator.nova import internals, marks, translate

# A delete does not change `updated_at`, and `deleted_at` has no index. Nova updates a server
# shortly before it deletes it, unless the server has no host.
UPDATED_BEFORE_DELETE = datetime.timedelta(minutes=10)

Instance, Migration, Fault = models.Instance, models.Migration, models.InstanceFault
Cache, Metadata = models.InstanceInfoCache, models.InstanceSystemMetadata
_WAITS = Instance.task_state == task_states.SCHEDULING
_NO_HOST = Instance.host.is_(None)
_FAILED = (Instance.vm_state == vm_states.ERROR) & _NO_HOST


@dataclass(frozen=True, kw_only=True)
class Row:
    """A server as one cell has it."""

    server: str
    project_id: str
    deleted: bool
    vm_state: str
    task_state: str | None
    host: str | None
    node: str | None
    launched: bool
    has_fault: bool
    launch: str = ""
    hidden: bool  # It is being moved between cells.
    migrating: bool
    evacuated_from: frozenset[str]  # The nodes that have not come back since.
    last_target: str  # The target host, if its last move was a live migration.
    changed_at: datetime.datetime
    metadata: Mapping[str, str]
    ports: dict[str, bool]

    @property
    def failed_without_host(self) -> bool:
        failed = (self.vm_state, self.task_state) == (vm_states.ERROR, None)
        return failed and not (self.host or self.launched)

    @property
    def never_ran(self) -> bool:
        """A compute that restarts puts the servers on their way to it in ERROR, with no fault.

        It still builds them when their messages arrive.
        """
        owner = marks.Owner.of(self.metadata)
        return self.failed_without_host and (self.has_fault or bool(owner and owner.overruled))

    def waits_for(self, port: str) -> bool:
        """Whether the server's compute is still to give this port to it."""
        return port in self.ports and not (self.deleted or self.launched or self.never_ran)

    @property
    def at_rest(self) -> bool:
        busy = self.vm_state in (vm_states.BUILDING, vm_states.RESIZED, vm_states.DELETED)
        return not (busy or self.task_state or self.hidden or self.deleted)

    @property
    def word(self) -> Word:
        life = Life.DELETED if self.deleted else Life.NEVER_RAN if self.never_ran else Life.EXISTS
        # An offload saves the state before it clears the host.
        offloaded = self.vm_state == vm_states.SHELVED_OFFLOADED
        placed = life is Life.EXISTS and self.launched and not offloaded
        return Word(
            life=life,
            project_id=self.project_id,
            host=(self.host or "") if placed else "",
            node=self.node or "",
            launched=self.launched,
            launch=self.launch,
            offloaded=offloaded and life is Life.EXISTS,
            owned=self.ports,
            evacuated_from=self.evacuated_from,
            failed_target=self.last_target if self.vm_state == vm_states.ERROR else "",
        )


def read(context: Any, servers: Collection[str]) -> dict[str, Row]:
    """Deleted servers are read too."""
    if not (ids := list(servers)):
        return {}
    query, metadata = context.session.query, defaultdict[str, dict[str, str]](dict)
    for each in query(Metadata.instance_uuid, Metadata.key, Metadata.value).filter(
        Metadata.instance_uuid.in_(ids), Metadata.key.startswith(marks.KEY)
    ):
        metadata[each.instance_uuid][each.key] = each.value
    moves = defaultdict(list)
    about = (
        Migration.status,
        Migration.migration_type,
        Migration.source_node,
        Migration.dest_compute,
        func.coalesce(Migration.updated_at, Migration.created_at).label("changed_at"),
    )
    of_servers = Migration.instance_uuid.in_(ids) & (Migration.deleted == 0)
    for each in query(Migration.instance_uuid, *about).filter(of_servers).order_by(Migration.id):
        moves[each.instance_uuid].append(each)
    names = "uuid project_id deleted vm_state task_state host node launched_at hidden"
    times = "created_at", "updated_at", "deleted_at"
    columns = [getattr(Instance, name) for name in (*names.split(), *times)]
    has_fault = query(Fault.id).filter(Fault.instance_uuid == Instance.uuid).exists()
    found = query(*columns, Cache.network_info, has_fault.label("has_fault")).filter(
        Instance.uuid.in_(ids)
    )
    return {
        row.uuid: Row(
            server=row.uuid,
            project_id=row.project_id,
            deleted=bool(row.deleted),
            vm_state=row.vm_state,
            task_state=row.task_state,
            host=row.host,
            node=row.node,
            launched=bool(row.launched_at),
            has_fault=bool(row.has_fault),
            launch=translate.launch(row.launched_at),
            hidden=bool(row.hidden),
            **_from_migrations(moves[row.uuid]),
            changed_at=row.deleted_at or row.updated_at or row.created_at,
            metadata=metadata[row.uuid],
            ports=translate.ports_in(jsonutils.loads(row.network_info or "[]"), metadata[row.uuid]),
        )
        for row in found.outerjoin(Cache, Cache.instance_uuid == Instance.uuid)
    }


def _from_migrations(moves: list[Any]) -> dict[str, Any]:
    live = moves and moves[-1].migration_type == "live-migration"
    evacuations = (each for each in moves if each.migration_type == "evacuation")
    unended = (each for each in moves if each.status not in internals.ENDED_MIGRATION_STATUSES)
    return {
        "migrating": any(seconds_since(each.changed_at) < ABANDONED_SECONDS for each in unended),
        "evacuated_from": frozenset(m.source_node for m in evacuations if m.status == "done"),
        "last_target": (moves[-1].dest_compute or "") if live else "",
    }


def changes(context: Any, since: datetime.datetime) -> set[tuple[Hashable, ...]]:
    """The servers that were deleted, failed, shelved or moved since then.

    Each entry begins with the server's id, and differs from that of an earlier change.
    """
    facts = Instance.deleted, Instance.vm_state, Instance.task_state, Instance.host
    servers = context.session.query(Instance.uuid, Instance.updated_at, *facts)
    deleted = Instance.deleted_at >= since
    moves = context.session.query(Migration.instance_uuid, Migration.id, Migration.status)
    ended = Migration.status.in_(internals.ENDED_MIGRATION_STATUSES)
    stopped = _FAILED | (Instance.vm_state == vm_states.SHELVED_OFFLOADED)
    queries = (
        servers.filter(Instance.updated_at >= since, stopped),
        servers.filter(Instance.updated_at >= since - UPDATED_BEFORE_DELETE, deleted),
        servers.filter(_NO_HOST, Instance.deleted != 0, deleted),
        moves.filter(Migration.updated_at >= since, ended),
    )
    return {tuple(row) for query in queries for row in query}


def with_ports_left(context: Any, since: datetime.datetime) -> set[tuple[Hashable, ...]]:
    """Our servers that were deleted or never ran, and whose ports were not seen to be freed."""
    ours = context.session.query(Instance.uuid).join(Cache, Cache.instance_uuid == Instance.uuid)
    ours = ours.join(Metadata, Metadata.instance_uuid == Instance.uuid).filter(
        (Instance.deleted != 0) | _FAILED,
        (Metadata.key == marks.KEY) & (Cache.network_info != "[]")
        | (Metadata.key == marks.OWNER) & (Metadata.value != ""),
    )
    return {
        tuple(row) for each in (Instance.updated_at >= since, _NO_HOST) for row in ours.filter(each)
    }


def waiting_for_build(context: Any) -> dict[str, Row]:
    """The servers that a conductor has not sent to a compute yet."""
    query = context.session.query(Instance.uuid).filter(_WAITS, Instance.deleted == 0)
    query = query.join(Metadata, Metadata.instance_uuid == Instance.uuid)
    query = query.filter(Metadata.key == marks.OWNER, Metadata.value != "")
    return read(context, [row.uuid for row in query])


def _from_api_database(*columns: Any, where: Any) -> list[Any]:
    context = nova_context.get_admin_context()
    try:
        with api_db.context_manager.reader.using(context):
            return list(context.session.query(*columns).filter(where))
    except (DBError, SQLAlchemyError) as error:
        message = f"Nova's API database cannot be read ({type(error).__name__})."
        raise PortError(Code.UNAVAILABLE, message) from error


def being_scheduled() -> dict[str, tuple[marks.Owner, float]]:
    """The owner of each of our build requests, and the request's age in seconds."""
    table, found = api_models.BuildRequest, {}
    columns = table.instance_uuid, table.instance, table.created_at
    for row in _from_api_database(*columns, where=table.instance.contains(marks.OWNER)):
        metadata = jsonutils.loads(row.instance)["nova_object.data"].get("system_metadata")
        if owner := marks.Owner.of(metadata or {}):
            found[row.instance_uuid] = owner, seconds_since(row.created_at)
    return found


def deleted_before_scheduling(since: datetime.datetime) -> set[str]:
    table = api_models.InstanceMapping
    deleted = table.cell_id.is_(None) & table.queued_for_delete & (table.updated_at >= since)
    return {row.instance_uuid for row in _from_api_database(table.instance_uuid, where=deleted)}


def cells_of(servers: Collection[str]) -> dict[str, str]:
    table, cell = api_models.InstanceMapping, api_models.CellMapping
    mapped = table.instance_uuid.in_(list(servers)) & (table.cell_id == cell.id)
    rows = _from_api_database(table.instance_uuid, cell.uuid, where=mapped) if servers else ()
    return {row.instance_uuid: row.uuid for row in rows}


def seconds_since(moment: datetime.datetime) -> float:
    return float((timeutils.utcnow() - moment).total_seconds())
