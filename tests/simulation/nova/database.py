"""Nova's databases. Each function here stands in for a query or an object of Nova's."""

import copy
import datetime
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

from nova import exception

from flows.model import Request
from orchestrator.clients.servers import Server
from orchestrator.nova import marks, translate
from orchestrator.nova.sweep.rows import Row

CELL = SimpleNamespace(uuid="cell1", is_cell0=lambda: False)
START = datetime.datetime(2030, 1, 1)


@dataclass
class Stored:
    """A server's row. While it is not `mapped`, Nova has only its build request."""

    request: Request
    changed_at: float
    mapped: bool = False
    buried: bool = False  # It is in cell0.
    deleted: bool = False
    vm_state: str = "building"
    task_state: str | None = "scheduling"
    host: str | None = None
    launched: bool = False
    migrating: bool = False
    moves: int = 0
    metadata: dict[str, str] = field(default_factory=dict)
    cache: list[dict] = field(default_factory=list)


class Instance:
    """An `objects.Instance`: a copy of the row, which can be older than the row."""

    pci_requests = obj_context = None

    def __init__(self, database, server):
        self._database, self.uuid, row = database, server, database.rows[server]
        self.project_id, self.request = row.request.project_id, row.request
        self.vm_state, self.host, self.cache = row.vm_state, row.host, list(row.cache)
        self.system_metadata = dict(row.metadata)

    def get_network_info(self):
        return self.cache

    def save(self, expected_task_state=None, **fields):
        row = self._database.living(self.uuid)
        if expected_task_state and row.task_state not in expected_task_state:
            raise exception.UnexpectedTaskStateError(
                instance_uuid=self.uuid, expected=expected_task_state, actual=row.task_state
            )
        self._database.update(self.uuid, metadata=dict(self.system_metadata), **fields)


class Database:
    def __init__(self, episode):
        self._episode, self._world, self._clock = episode, episode.world, episode.scheduler
        self.rows: dict[str, Stored] = {}

    def utcnow(self):
        return START + datetime.timedelta(seconds=self._clock.now)

    def wait(self):
        """A call to the database is a moment at which a process can freeze or die."""
        if process := self._clock.owner:
            process.pause(0.002 * process.random())
            process.hazard()

    def living(self, server):
        self.wait()
        if (row := self.rows[server]).deleted:
            raise exception.InstanceNotFound(instance_id=server)
        return row

    def update(self, server, **fields):
        row = self.rows[server] = replace(self.rows[server], changed_at=self._clock.now, **fields)
        if shown := {key: each for key, each in fields.items() if key not in ("metadata", "cache")}:
            self._episode.log(f"{server}: Nova stores {shown}")
        self._show_in_api(server, row)

    def _show_in_api(self, server, row):
        shown = Server(
            id=server,
            host=row.host or "",
            state="deleted" if row.deleted else row.vm_state,
            task=row.task_state,
            launched_at="2020-01-01T00:00:05.000000" if row.launched else "",
            updated=str(row.changed_at),
            macs=frozenset(vif["address"] for vif in row.cache),
        )
        self._world.servers.pop(server, None)
        if row.mapped or not row.deleted:
            (self._world.deleted if row.deleted else self._world.servers)[server] = shown

    def instance(self, _context, server, _attributes=()):
        self.living(server)
        return Instance(self, server)

    def save_info_cache(self, _context, instance, info):
        self.living(instance.uuid)
        self.set_cache(instance.uuid, list(info))
        instance.cache = list(info)

    def set_cache(self, server, cache):
        self.rows[server].cache = cache
        self._show_in_api(server, self.rows[server])

    def replace_owner(self, _context, server, old, new):
        self.wait()
        row = self.rows[server]
        if swapped := not row.deleted and row.metadata.get(marks.OWNER) == str(old):
            row.metadata[marks.OWNER] = str(new or "")
        return swapped

    def build_request(self, _context, id, instance_uuid):
        """The `objects.BuildRequest` through which a conductor signs a boot."""

        def save():
            self.wait()
            if not (row := self.rows[instance_uuid]).mapped and not row.deleted:
                row.metadata = dict(request.instance.system_metadata)

        request = SimpleNamespace(obj_reset_changes=lambda: None, save=save)
        return request

    # The sweep's queries.

    def _in_cell(self):
        self.wait()
        return {key: row for key, row in self.rows.items() if row.mapped and not row.buried}

    def read(self, _context, servers):
        return {key: self._row(key, row) for key, row in self._in_cell().items() if key in servers}

    def _row(self, server, row):
        return Row(
            server=server,
            project_id=row.request.project_id,
            deleted=row.deleted,
            vm_state=row.vm_state,
            task_state=row.task_state,
            host=row.host,
            node=row.host,
            launched=row.launched,
            has_fault=row.vm_state == "error",
            hidden=False,
            migrating=row.migrating,
            evacuated_from=frozenset(),
            last_target="",
            changed_at=START + datetime.timedelta(seconds=row.changed_at),
            metadata=copy.copy(row.metadata),
            ports=translate.ports_in(row.cache, row.metadata),
        )

    def changes(self, _context, since):
        since = (since - START).total_seconds()
        recent = {key: row for key, row in self._in_cell().items() if row.changed_at >= since}
        moved = {(key, row.moves) for key, row in recent.items() if row.moves and not row.migrating}
        return moved | {
            (key, row.changed_at)
            for key, row in recent.items()
            if row.deleted or (row.vm_state in ("error", "shelved_offloaded") and not row.host)
        }

    def with_ports_left(self, _context, _since):
        return {
            (key,)
            for key, row in self._in_cell().items()
            if row.deleted or (row.vm_state == "error" and not row.host)
            if (marks.KEY in row.metadata and row.cache) or row.metadata.get(marks.OWNER)
        }

    def waiting_for_build(self, _context):
        return {
            key: self._row(key, row)
            for key, row in self._in_cell().items()
            if row.task_state == "scheduling" and row.metadata.get(marks.OWNER) and not row.deleted
        }

    def being_scheduled(self):
        self.wait()
        return {
            key: (owner, self._clock.now - row.changed_at)
            for key, row in self.rows.items()
            if not (row.mapped or row.deleted) and (owner := marks.Owner.of(row.metadata))
        }

    def deleted_before_scheduling(self, since):
        since = (since - START).total_seconds()
        unmapped = {key: row for key, row in self.rows.items() if not row.mapped}
        return {key for key, row in unmapped.items() if row.deleted and row.changed_at >= since}

    def cells_of(self, servers):
        found = {key: row for key, row in self.rows.items() if key in servers and row.mapped}
        return {key: "cell0" if row.buried else CELL.uuid for key, row in found.items()}
