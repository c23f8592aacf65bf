"""nova-conductor's calls to the scheduler and to computes, as they pass through a boot or move."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from nova.compute import rpcapi as compute_rpcapi
from nova.scheduler.client import query

from orchestrator.nova import hand_over
from orchestrator.nova.boot import Boot
from orchestrator.nova.link import Link
from orchestrator.nova.moves import Move


class _Current(threading.local):
    """What this thread's request is doing. Nova's own code runs between our steps."""

    work: Boot | Move | None = None

    @contextlib.contextmanager
    def doing(self, work: Boot | Move) -> Iterator[None]:
        self.work = work
        try:
            yield
        finally:
            self.work = None


CURRENT = _Current()


class Scheduler(query.SchedulerQueryClient):
    def select_destinations(self, context: Any, spec_obj: Any, *args: Any, **kwargs: Any) -> Any:
        stock = super().select_destinations

        def select(spec: Any) -> Any:
            return stock(context, spec, *args, **kwargs)

        work = CURRENT.work
        return work.schedule(select, spec_obj) if work else select(spec_obj)


class Computes(compute_rpcapi.ComputeAPI):
    def __init__(self, tasks: Any, link: Link) -> None:
        super().__init__()
        self._tasks, self._link = tasks, link

    def build_and_run_instance(self, ctxt: Any, **cast: Any) -> None:
        work = CURRENT.work
        if (
            not isinstance(work, Boot)
            or hand_over.HandOver(self._tasks, self._link, work, ctxt, cast).ready()
        ):
            super().build_and_run_instance(ctxt, **cast)

    def check_can_live_migrate_destination(
        self, ctxt: Any, instance: Any, destination: str, *args: Any
    ) -> Any:
        if isinstance(CURRENT.work, Move):
            CURRENT.work.force(destination)
        return super().check_can_live_migrate_destination(ctxt, instance, destination, *args)

    def prep_resize(self, *args: Any, request_spec: Any, **kwargs: Any) -> None:
        if isinstance(CURRENT.work, Move):  # Also for an alternate, which skips the scheduler.
            CURRENT.work.head_for(
                {
                    group: found[0]
                    for group, found in (request_spec.get_request_group_mapping() or {}).items()
                    if found
                }
            )
        super().prep_resize(*args, request_spec=request_spec, **kwargs)
