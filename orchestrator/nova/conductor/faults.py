"""Add to what Nova records of a failure: the reason that it lacks, or would forget."""

from typing import Any

from nova import objects
from nova.compute import instance_actions
from oslo_log import log
from oslo_utils import strutils, timeutils

from orchestrator.clients.server_details import FAILED_BUILD_EVENT, FAULT_EVENT
from orchestrator.nova import internals
from orchestrator.nova.services import CONF

LOG = log.getLogger(__name__)

REFUSAL = "port_orchestrator_refusal"
"""In system_metadata: why Neutron refused the user a port for the server."""
LONGEST_TEXT = 255  # Of a value in system_metadata, and of a fault's message.
LONGEST_DETAIL = 4000


def note_refusal(instance: Any, reason: str) -> None:
    instance.system_metadata[REFUSAL] = reason[:LONGEST_TEXT]


def add_reason(context: Any, fault: Any) -> None:
    """Change a fault that a compute is about to store. Nova's own message names no cause."""
    if internals.NETWORKS_FAILED not in fault.message:
        return
    try:
        instance = objects.Instance.get_by_uuid(context, fault.instance_uuid, ["system_metadata"])
    except Exception:  # The fault must be stored anyway.
        return
    if (reason := instance.system_metadata.get(REFUSAL)) and not instance.launched_at:
        fault.message = f"{fault.message} Likely cause: {reason}"[:LONGEST_TEXT]


def keep_failed_build(context: Any, server: str, properties: dict[str, Any]) -> None:
    """A compute asks for a reschedule. Nova would only log its reason."""
    retry = properties.get(internals.RETRY) or {}
    if (reason := retry.get(internals.RETRY_REASON)) and (hosts := retry[internals.RETRY_HOSTS]):
        _add_event(context, server, event=FAILED_BUILD_EVENT, host=hosts[-1][0], details=reason)


def keep_fault(context: Any, server: str, message: str, traceback: str | None = None) -> None:
    """Nova shows a fault only in the state ERROR, and deletes it with the server."""
    texts = {"details": message, "traceback": traceback or ""}
    _add_event(context, server, event=FAULT_EVENT, host=CONF.host, **texts)  # The API needs a host.


def _add_event(context: Any, server: str, **texts: str) -> None:
    """Events outlive the server. This way of adding one does not mark its action as failed."""
    texts = {key: strutils.mask_password(text)[:LONGEST_DETAIL] for key, text in texts.items()}
    now = timeutils.utcnow()
    try:
        action = objects.InstanceAction.get_by_request_id(context, server, context.request_id)
        # In any other action, Nova's own event has the reason.
        if action and action.action in (instance_actions.CREATE, instance_actions.UNSHELVE):
            event = objects.InstanceActionEvent(
                context, result="Error", start_time=now, finish_time=now, **texts
            )
            event.create(server, context.request_id)
    except Exception as error:  # The server's work must go on.
        LOG.warning("The reason for a failure of server %s was not kept. %s", server, error)
