"""The sweep's reads and writes in Nova's databases. This implements `sweep.Databases`."""

import contextlib
import datetime
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from keystoneauth1 import exceptions as keystone_exception
from nova import context as nova_context
from nova import exception, objects
from nova.compute import instance_actions, task_states, vm_states
from nova.network import model
from oslo_db import exception as db_exception
from oslo_log import log
from oslo_utils import timeutils
from sqlalchemy import exc as sql_exception

from flows.model import HandOff
from flows.model.errors import Code, PortError
from orchestrator.nova import build_failure, internals, translate, vifs
from orchestrator.nova.cells import Cells
from orchestrator.nova.decisions import findings
from orchestrator.nova.verdicts import Compute, Finding, Instance, Phase

LOG = log.getLogger(__name__)

OVERLAP = datetime.timedelta(seconds=5)
STUCK_WITHOUT_HOST = datetime.timedelta(hours=1)
LONGEST_LOOK_BACK = datetime.timedelta(minutes=10)  # The periodic checks find what is older.
_BY_ID = Cells()  # A query by id is quick in any cell that works, so all callers share this.


@contextlib.contextmanager
def _reporting_outages() -> Iterator[None]:
    try:
        yield
    except (
        db_exception.DBError,
        sql_exception.DBAPIError,
        sql_exception.TimeoutError,
        keystone_exception.ClientException,
        exception.AllocationDeleteFailed,
        exception.ConsumerAllocationRetrievalFailed,
    ) as error:
        raise PortError(
            Code.UNAVAILABLE,
            "Nova's database or Placement does not answer.",
            type(error).__name__,
        ) from error


class Databases:
    def __init__(self, tasks: Any) -> None:
        self._tasks, self._cells = tasks, Cells()
        self._began = timeutils.utcnow()
        self._answered_at: dict[str, datetime.datetime] = {}

    @_reporting_outages()
    def ended_lately(self, limit: int) -> list[str]:
        def filters(cell: str) -> dict[str, Any]:
            since = max(self._answered_at.get(cell, self._began), now - LONGEST_LOOK_BACK)
            return {
                internals.BY_CHANGE_TIME: since - OVERLAP,
                internals.BY_VM_STATE: [vm_states.DELETED, vm_states.ERROR],
            }

        now = timeutils.utcnow()
        cells = _query_cells(self._cells, filters, [], limit)
        self._answered_at.update({cell: now for cell, rows in cells.items() if rows is not None})
        return [instance.uuid for rows in cells.values() for instance in rows or ()]

    @_reporting_outages()
    def find(self, servers: Mapping[str, bool]) -> dict[str, Finding]:
        if not servers:
            return {}
        # Nova deletes a build request only after it has written the row, so read it first.
        requested = {server for server, ask in servers.items() if ask and _build_request(server)}
        cells = _rows_of(servers)
        rows: dict[str, dict[str, Any]] = {server: {} for server in servers}
        for cell, instances in cells.items():
            for instance in instances or ():
                rows[instance.uuid][cell] = instance
        silent = {cell for cell, instances in cells.items() if instances is None}
        return {
            server: _finding(server, rows[server], silent, server in requested)
            for server in servers
        }

    @_reporting_outages()
    def queued_for_delete(self, servers: Sequence[str]) -> list[str]:
        context = nova_context.get_admin_context()
        mappings = objects.InstanceMappingList.get_by_instance_uuids(context, servers)
        return [each.instance_uuid for each in mappings if each.queued_for_delete]

    @_reporting_outages()
    def is_migrating(self, server: str) -> bool:
        instance = _live_row(server)
        return not instance or any(
            migration.status not in internals.ENDED_MIGRATION_STATUSES
            for migration in objects.MigrationList.get_by_filters(
                instance.obj_context, {internals.BY_INSTANCE: server}
            )
        )

    @_reporting_outages()
    def compute_of(self, ours: HandOff) -> Compute:
        instance = _live_row(ours.server)
        host = instance and self._claimed_host(instance.obj_context, ours)
        if not host:
            return Compute.WORKING
        if not _is_working(instance.obj_context, host):
            return Compute.IDLE
        with contextlib.suppress(exception.ComputeHostNotFound, exception.ServiceNotFound):
            service = objects.Service.get_by_compute_host(instance.obj_context, host)
            if self._tasks.servicegroup_api.service_is_up(service):
                return Compute.WORKING
        return Compute.DOWN

    def _claimed_host(self, context: Any, ours: HandOff) -> str | None:
        """The ledger does not know the host of a build that went on without the service."""
        claim = self._tasks.report_client.get_allocs_for_consumer(context, ours.server)
        nodes = objects.ComputeNodeList.get_all_by_uuids(context, list(claim["allocations"]))
        return str(nodes[0].host) if nodes else ours.host

    @_reporting_outages()
    def stop_build(self, ours: HandOff, error: PortError) -> bool:
        context = nova_context.RequestContext(
            ours.request.user_id, ours.request.project_id, is_admin=True, overwrite=False
        )
        request, instance = _build_request(ours.server, context), _live_row(ours.server, context)
        fault = translate.nova_error(error)
        try:
            spec = objects.RequestSpec.get_by_instance_uuid(context, ours.server)
            if instance is None:
                return bool(request) and self._bury(context, request, spec, fault)
            if request:
                self._finish_creating(context, instance, request)
            _join_create_action(instance)
            instance.vm_state, instance.task_state = vm_states.ERROR, None
            instance.save(expected_task_state=[task_states.SCHEDULING])
        except (exception.UnexpectedTaskStateError, exception.NotFound):
            return False  # A compute, another conductor or the user's delete came first.
        LOG.warning("The sweep has put the server in ERROR. %s", error.message, instance=instance)
        build_failure.set_error_state(self._tasks, instance.obj_context, instance, spec, fault)
        return True

    def _bury(self, context: Any, request: Any, spec: Any, fault: Exception) -> bool:
        def bury() -> None:
            internals.bury_in_cell0(
                self._tasks,
                context,
                spec,
                fault,
                build_requests=[request],
                tags=request.tags,
                block_device_mapping=_new_block_devices(context, request),
            )

        build_failure.while_handling(fault, bury)
        return True

    def _finish_creating(self, context: Any, instance: Any, request: Any) -> None:
        """Store what the dead conductor had not, so that the API can show and delete the server."""
        mapping = objects.InstanceMapping.get_by_instance_uuid(context, instance.uuid)
        cell = objects.CellMapping.get_by_uuid(context, instance.obj_context.cell_uuid)
        if not objects.BlockDeviceMappingList.get_by_instance_uuid(
            instance.obj_context, instance.uuid
        ):
            internals.create_block_device_mapping(
                self._tasks,
                cell,
                request.instance.flavor,
                instance.uuid,
                _new_block_devices(context, request),
            )
        internals.create_tags(self._tasks, instance.obj_context, instance.uuid, request.tags)
        if mapping.cell_mapping is None:
            mapping.cell_mapping = cell
            mapping.save()
        request.destroy()

    @_reporting_outages()
    def forget_ports(self, server: str) -> None:
        with contextlib.suppress(exception.InstanceNotFound, exception.InstanceInfoCacheNotFound):
            if instance := _live_row(server):
                vifs.delete_all(instance.obj_context, instance)

    @_reporting_outages()
    def drop_allocation(self, server: str) -> None:
        self._tasks.report_client.delete_allocation_for_instance(
            nova_context.get_admin_context(), server, force=True
        )


def _query_cells(
    cells: Cells,
    filters: Callable[[str], dict[str, Any]],
    joins: list[str],
    limit: int | None = None,
    context: Any = None,
) -> dict[str, Any]:
    """The rows of each cell, including deleted ones. None for a cell that does not answer."""

    def query(cell: Any) -> Any:
        with nova_context.target_cell(context or nova_context.get_admin_context(), cell) as inside:
            return objects.InstanceList.get_by_filters(
                inside, filters(cell.uuid), expected_attrs=joins, limit=limit
            )

    nova_context.load_cells()
    if not nova_context.CELLS:
        raise PortError(
            Code.MISCONFIGURED,
            "Nova's API database lists no cell. Check [api_database] connection.",
        )
    return cells.ask({cell.uuid: functools.partial(query, cell) for cell in nova_context.CELLS})


def _rows_of(servers: Iterable[str], context: Any = None) -> dict[str, Any]:
    return _query_cells(
        _BY_ID, lambda _: {internals.BY_UUID: list(servers)}, ["info_cache"], None, context
    )


def _live_row(server: str, context: Any = None) -> Any:
    cells = _rows_of([server], context)
    found = _live([instance for rows in cells.values() for instance in rows or ()])
    if found is None and any(rows is None for rows in cells.values()):
        raise PortError(Code.UNAVAILABLE, "A cell that may have the server does not answer.")
    return found


def _live(rows: list[Any]) -> Any:
    """A build can go on after it was buried in cell0. Prefer the row that may have a guest."""
    live = [each for each in rows if not each.deleted]
    return min(live, key=lambda each: _phase(each) is Phase.NEVER_RAN, default=None)


def _finding(server: str, rows: dict[str, Any], silent: set[str], requested: bool) -> Finding:
    if instance := _live(list(rows.values())):
        changed = timeutils.normalize_time(instance.updated_at or instance.created_at)
        return Finding(
            instance=Instance(
                phase=_phase(instance),
                sighting=translate.sighting(instance),
                unchanged_seconds=(timeutils.utcnow() - changed).total_seconds(),
                has_bound_ports=any(
                    vif["type"] != model.VIF_TYPE_UNBOUND for vif in instance.get_network_info()
                ),
            ),
            requested=requested,
        )
    return findings.without_live_row(
        _instance_mapping(server), deleted_in=rows.keys(), silent=silent, requested=requested
    )


def _is_working(context: Any, host: str) -> bool:
    """A build waits in a queue only while its compute runs other builds or snapshots."""

    def live_rows(filters: dict[str, Any]) -> Any:
        filters = {internals.BY_DELETED: False, **filters}
        return objects.InstanceList.get_by_filters(context, filters, expected_attrs=[])

    # A build has no host until its compute has claimed it, and again while it is cleaned up.
    builds = live_rows(
        {
            internals.BY_VM_STATE: [vm_states.BUILDING],
            internals.BY_CHANGE_TIME: timeutils.utcnow() - STUCK_WITHOUT_HOST,
        }
    )
    unplaced = [each for each in builds if not each.host and each.launched_on in (None, host)]
    return any(
        each.task_state != task_states.SCHEDULING
        and (each.task_state or each.vm_state == vm_states.BUILDING)
        for each in (*unplaced, *live_rows({internals.BY_HOST: host}))
    )


def _instance_mapping(server: str) -> findings.InstanceMapping | None:
    try:
        mapping = objects.InstanceMapping.get_by_instance_uuid(
            nova_context.get_admin_context(), server
        )
    except exception.InstanceMappingNotFound:
        return None
    cell = mapping.cell_mapping.uuid if mapping.cell_mapping else None
    return findings.InstanceMapping(cell, bool(mapping.queued_for_delete))


def _phase(instance: Any) -> Phase:
    state, task = instance.vm_state, instance.task_state
    if (state, task) == (vm_states.BUILDING, task_states.SCHEDULING):
        return Phase.WAITING
    if task or state in (vm_states.BUILDING, vm_states.RESIZED, vm_states.DELETED):
        return Phase.BUSY
    if state == vm_states.ERROR and not (instance.host or instance.launched_at):
        return Phase.NEVER_RAN
    return Phase.AT_REST


def _build_request(server: str, context: Any = None) -> Any:
    with contextlib.suppress(exception.BuildRequestNotFound):
        context = context or nova_context.get_admin_context()
        return objects.BuildRequest.get_by_instance_uuid(context, server)
    return None


def _new_block_devices(context: Any, request: Any) -> Any:
    """Nova stores only an object's changed fields, and a loaded build request has none."""
    return objects.BlockDeviceMappingList(
        objects=[
            objects.BlockDeviceMapping(
                context, **{name: getattr(each, name) for name in each.fields if name in each}
            )
            for each in request.block_device_mappings
        ]
    )


def _join_create_action(instance: Any) -> None:
    """Nova finds the action of an event by the request id of the context."""
    context = instance.obj_context
    for action in objects.InstanceActionList.get_by_instance_uuid(context, instance.uuid):
        if action.action == instance_actions.CREATE:
            context.request_id = action.request_id
            return
    objects.InstanceAction.action_start(
        context, instance.uuid, instance_actions.CREATE, want_result=False
    )
