"""Give the user our reason when Neutron has refused stock Nova's path too."""

from typing import Any

from nova import objects

from orchestrator.nova import internals

REFUSAL = "port_orchestrator_refusal"
"""In system_metadata: why Neutron refused the user a port for the server."""
LONGEST_TEXT = 255  # Of a value in system_metadata, and of a fault's message.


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
