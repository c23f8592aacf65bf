"""End a build that will never run: free what the server holds, and put it in ERROR."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from nova import exception, objects
from nova.compute import vm_states
from oslo_limit import exception as limit_exception
from oslo_log import log

from flows.model.errors import PortError
from orchestrator.nova import internals, marks, translate, vifs
from orchestrator.nova.ports import Ports
from orchestrator.nova.services import CONF

LOG = log.getLogger(__name__)


def free_resources(tasks: Any, ports: Ports, context: Any, instance: Any) -> None:
    """Release the ports and delete the allocation. The sweep repeats whatever fails here.

    Until the ports are free, the info cache must say which of them are the user's.
    """
    try:
        ports.release(None if ports.record else translate.sighting(instance))
    except PortError as error:
        LOG.warning(
            "The server's ports could not be released now, and will be released later. %s",
            error.message,
            instance=instance,
        )
    forget_released(ports, context, instance)
    ports.drop_claim()
    marks.replace_owner(context, instance.uuid, tasks.owner, None)
    instance.system_metadata.pop(marks.OWNER, None)


def free_volumes(
    tasks: Any, context: Any, devices: Iterable[Any] | None, *, server_is_deleted: bool = False
) -> None:
    """Nova's API has reserved the volumes, and expects a compute to free them if the build ends."""
    for device in devices or ():
        if "attachment_id" in device and device.attachment_id:
            try:
                tasks.volume_api.attachment_delete(context, device.attachment_id)
                if server_is_deleted and device.delete_on_termination:
                    tasks.volume_api.delete(context, device.volume_id)
            except exception.NotFound:
                pass  # Since Nova 34, the API's delete does this too.
            except Exception as error:  # Cinder's client raises errors of its own.
                LOG.warning("Volume %s could not be freed. %s", device.volume_id, error)


def forget_released(ports: Ports, context: Any, instance: Any) -> None:
    with contextlib.suppress(exception.InstanceNotFound, exception.InstanceInfoCacheNotFound):
        if ports.not_released is not None:
            vifs.keep_only(context, instance, ports.not_released)


@contextlib.contextmanager
def freeing_claims_over_quota(servers: Iterable[Ports]) -> Iterator[None]:
    """Nova's quota recheck puts every server of a request in ERROR, and leaves their claims."""
    try:
        yield
    except (exception.TooManyInstances, limit_exception.ProjectOverLimit) as error:
        for ports in servers:
            LOG.warning("Server %s is refused by the quota recheck. %s", ports.server, error)
            ports.drop_claim()


def while_handling(error: Exception, action: Callable[[], None]) -> None:
    """Nova builds a failure's event and notification from the exception that is being handled."""
    try:
        raise error
    except Exception:
        action()


def set_error_state(tasks: Any, context: Any, instance: Any, spec: Any, error: Exception) -> None:
    """Put the server in ERROR, with the same fault, event and notification as failed scheduling."""

    def record() -> None:
        updates = {"vm_state": vm_states.ERROR, "task_state": None}
        internals.set_vm_state_and_notify(
            tasks, context, instance.uuid, internals.BUILD_NOTIFICATION, updates, error, spec
        )
        event = context, instance.uuid, internals.BUILD_EVENT
        objects.InstanceActionEvent.event_start(*event, want_result=False, host=CONF.host)
        objects.InstanceActionEvent.event_finish_with_failure(
            *event, exc_val=error, exc_tb=error.__traceback__, want_result=False
        )

    with contextlib.suppress(exception.InstanceNotFound, exception.InstanceActionNotFound):
        while_handling(error, record)
