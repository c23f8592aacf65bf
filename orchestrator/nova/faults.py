"""Give the user our reason when a boot that we left to Nova's policy check has failed there."""

import contextlib
from typing import Any

from nova import exception, objects

from orchestrator.nova import internals

REFUSAL = "port_orchestrator_refusal"
"""In system_metadata: why our copy of the policy does not allow the server's request."""
LONGEST_TEXT = 255  # Of a value in system_metadata, and of a fault's message.


def note_refusal(instance: Any, reason: str) -> None:
    instance.system_metadata[REFUSAL] = reason[:LONGEST_TEXT]


def add_reason(context: Any, fault: Any) -> None:
    """Change a fault that a compute is about to store. Nova's own message names no cause."""
    if internals.NETWORKS_FAILED not in fault.message:
        return
    with contextlib.suppress(exception.InstanceNotFound):
        instance = objects.Instance.get_by_uuid(context, fault.instance_uuid, ["system_metadata"])
        if reason := instance.system_metadata.get(REFUSAL):
            fault.message = f"{fault.message} {reason}"[:LONGEST_TEXT]
