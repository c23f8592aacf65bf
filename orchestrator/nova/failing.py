"""The end of a server that will never run."""

import contextlib
from collections.abc import Callable
from typing import Any

from nova import exception, objects
from nova.compute import vm_states
from oslo_log import log

from flows.model.errors import PortError
from orchestrator.nova import vifs
from orchestrator.nova.link import CONF, Link

LOG = log.getLogger(__name__)


def give_up(tasks: Any, link: Link, context: Any, instance: Any) -> None:
    """Free all that a server holds which will never run. The sweep repeats what fails here."""
    try:
        link.client(context).release(instance.uuid)
    except PortError as error:
        LOG.warning("Its ports will be released later: %s", error.message, instance=instance)
    else:
        with contextlib.suppress(exception.InstanceNotFound, exception.InstanceInfoCacheNotFound):
            vifs.clear(context, instance)
    try:
        tasks.report_client.delete_allocation_for_instance(context, instance.uuid, force=True)
    except Exception as error:
        LOG.warning("Its claim will be dropped later: %s", error, instance=instance)


def while_handling(error: Exception, action: Callable[[], None]) -> None:
    """Nova builds a failure's event and notification from the exception that is being handled."""
    try:
        raise error
    except Exception:
        action()


def fail(tasks: Any, context: Any, instance: Any, spec: Any, error: Exception) -> None:
    """Put the server in ERROR, with the fault, event and notification of a failed schedule."""

    def record() -> None:
        tasks._set_vm_state_and_notify(
            context,
            instance.uuid,
            "build_instances",
            {"vm_state": vm_states.ERROR, "task_state": None},
            error,
            spec,
        )
        event = context, instance.uuid, "conductor_schedule_and_build_instances"
        objects.InstanceActionEvent.event_start(*event, want_result=False, host=CONF.host)
        objects.InstanceActionEvent.event_finish_with_failure(
            *event, exc_val=error, exc_tb=error.__traceback__, want_result=False
        )

    with contextlib.suppress(exception.InstanceNotFound, exception.InstanceActionNotFound):
        while_handling(error, record)
