"""Put a server in ERROR whose conductor has died. Stock Nova leaves it in BUILD for ever."""

import contextlib
from typing import Any

from nova import context as nova_context
from nova import exception, objects
from nova.compute import instance_actions, task_states, vm_states
from oslo_log import log

from orchestrator.nova import build_failure, internals

LOG = log.getLogger(__name__)


def stop_build(tasks: Any, server: str, cell: Any) -> bool:
    """`cell` has the server's row, if there is one. False if the server has changed meanwhile."""
    fault = exception.NovaException(
        message=f"The service that was building server {server} has stopped.", code=500
    )
    try:
        spec = objects.RequestSpec.get_by_instance_uuid(nova_context.get_admin_context(), server)
        context = nova_context.RequestContext(
            spec.user_id, spec.project_id, is_admin=True, overwrite=False
        )
        request = _build_request(server, context)
        if cell is None:
            return bool(request) and _bury(tasks, context, request, spec, fault)
        with nova_context.target_cell(context, cell) as inside:
            instance = objects.Instance.get_by_uuid(inside, server)
        if request:
            _finish_creating(tasks, context, instance, request)
        _join_create_action(instance)
        instance.vm_state, instance.task_state = vm_states.ERROR, None
        instance.save(expected_task_state=[task_states.SCHEDULING])
    except (exception.UnexpectedTaskStateError, exception.NotFound):
        return False  # A compute, another conductor or the user's delete came first.
    LOG.warning("The sweep has put the server in ERROR. %s", fault, instance=instance)
    build_failure.set_error_state(tasks, instance.obj_context, instance, spec, fault)
    return True


def _bury(tasks: Any, context: Any, request: Any, spec: Any, fault: Exception) -> bool:
    def bury() -> None:
        internals.bury_in_cell0(
            tasks,
            context,
            spec,
            fault,
            build_requests=[request],
            tags=request.tags,
            block_device_mapping=_new_block_devices(context, request),
        )

    build_failure.while_handling(fault, bury)
    return True


def _finish_creating(tasks: Any, context: Any, instance: Any, request: Any) -> None:
    """Store what the dead conductor had not, so that the API can show and delete the server."""
    mapping = objects.InstanceMapping.get_by_instance_uuid(context, instance.uuid)
    cell = objects.CellMapping.get_by_uuid(context, instance.obj_context.cell_uuid)
    if not objects.BlockDeviceMappingList.get_by_instance_uuid(instance.obj_context, instance.uuid):
        internals.create_block_device_mapping(
            tasks,
            cell,
            request.instance.flavor,
            instance.uuid,
            _new_block_devices(context, request),
        )
    internals.create_tags(tasks, instance.obj_context, instance.uuid, request.tags)
    if mapping.cell_mapping is None:
        mapping.cell_mapping = cell
        mapping.save()
    request.destroy()


def _build_request(server: str, context: Any) -> Any:
    with contextlib.suppress(exception.BuildRequestNotFound):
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
