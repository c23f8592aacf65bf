"""nova-conductor's clients for the scheduler and the computes, which call our boot or move."""

import contextlib
import copy
import threading
from collections.abc import Iterator
from typing import Any

import oslo_messaging
from nova import exception
from nova.compute import rpcapi as compute_rpcapi
from nova.scheduler.client import query

from orchestrator.nova import internals
from orchestrator.nova.conductor.binding import PortBinder
from orchestrator.nova.conductor.boot import Boot
from orchestrator.nova.conductor.moves import Move


class _CurrentRequest(threading.local):
    """The boot or move that this thread runs. Nova's own code runs between our steps."""

    operation: Boot | Move | None = None

    @contextlib.contextmanager
    def running(self, operation: Boot | Move) -> Iterator[None]:
        self.operation = operation
        try:
            yield
        finally:
            self.operation = None


CURRENT = _CurrentRequest()


class SchedulerQueryClient(query.SchedulerQueryClient):
    def select_destinations(self, context: Any, spec_obj: Any, *args: Any, **kwargs: Any) -> Any:
        stock = super().select_destinations

        def select(spec: Any) -> Any:
            return stock(context, spec, *args, **kwargs)

        operation = CURRENT.operation
        return operation.schedule(select, spec_obj) if operation else select(spec_obj)


class ComputeAPI(compute_rpcapi.ComputeAPI):
    def __init__(self, tasks: Any) -> None:
        super().__init__()
        self._tasks = tasks

    def build_and_run_instance(self, *args: Any, **kwargs: Any) -> None:
        cast = internals.cast_build.arguments(*args, **kwargs)
        send, boot = super().build_and_run_instance, CURRENT.operation
        if not isinstance(boot, Boot):
            send(**cast)
            return
        # When this returns, Nova takes the cell's context away from its own object.
        instance = cast["instance"] = copy.copy(cast["instance"])
        build = boot.builds[instance.uuid]
        build.reached_bind = True

        def bind_and_cast() -> None:
            if PortBinder(self._tasks, build, cast).prepare_cast():
                send(**cast)

        boot.bind_in_background(bind_and_cast)

    def check_can_live_migrate_destination(
        self, ctxt: Any, instance: Any, destination: str, *args: Any, **kwargs: Any
    ) -> Any:
        if isinstance(CURRENT.operation, Move):
            CURRENT.operation.check_forced_host(destination)
        try:
            return super().check_can_live_migrate_destination(
                ctxt, instance, destination, *args, **kwargs
            )
        except oslo_messaging.RemoteError as error:
            if not any(name in str(error) for name in ("neutronclient", "keystoneauth1")):
                raise
            # Nothing has touched the guest, but any other error would put it in ERROR.
            raise exception.MigrationPreCheckError(
                reason="The target host could not reach Neutron."
            ) from error

    def prep_resize(self, *args: Any, **kwargs: Any) -> None:
        super().prep_resize(**_for_target(internals.cast_prep_resize.arguments(*args, **kwargs)))

    def unshelve_instance(self, *args: Any, **kwargs: Any) -> None:
        super().unshelve_instance(**_for_target(internals.cast_unshelve.arguments(*args, **kwargs)))

    def rebuild_instance(self, ctxt: Any, **kwargs: Any) -> None:
        super().rebuild_instance(ctxt, **_for_target(kwargs))


def _for_target(cast: dict[str, Any]) -> dict[str, Any]:
    if isinstance(CURRENT.operation, Move):
        cast["request_spec"] = CURRENT.operation.spec_for_target(cast["request_spec"])
    return cast
