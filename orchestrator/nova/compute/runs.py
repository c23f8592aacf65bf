"""Start a run of the graphs on a compute. Its record is only in memory."""

from typing import Any

from flows.model import NOVA
from flows.model.record import Record
from flows.runtime.context import Run
from flows.runtime.scratch_ledger import ScratchLedger
from orchestrator.nova.services import OPTIONS, Services
from orchestrator.system import RealSystem


def start(
    services: Services,
    context: Any,
    instance: Any,
    kind: str,
    record: Record | None = None,
    seconds: float | None = None,
) -> Run:
    return Run.alone(
        services.cloud.network(context.global_id, context.auth_token),
        services.cloud.placement(context.global_id),
        RealSystem(),
        server=instance.uuid,
        caller=NOVA,
        seconds=seconds or OPTIONS.bind_timeout,
        kind=kind,
        memory=ScratchLedger(record),
    )
