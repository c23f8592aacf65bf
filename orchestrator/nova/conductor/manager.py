"""nova-conductor's manager, with our task manager and our periodic jobs."""

import time
from typing import Any

from nova import objects
from nova.conductor import manager
from oslo_log import log

from orchestrator.nova import census, internals
from orchestrator.nova.conductor import faults
from orchestrator.nova.conductor.task_manager import ComputeTaskManager
from orchestrator.nova.services import CONF, OPTIONS, Services
from orchestrator.nova.sweep import sweep
from orchestrator.periodic import Periodic

LOG = log.getLogger(__name__)

CACHE_SECONDS = 20
LONGEST_DRAIN_SECONDS = 3600.0


class ConductorManager(manager.ConductorManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if not CONF.neutron.auth_type:
            if OPTIONS.require_credentials:
                raise SystemExit(
                    "port-nova-conductor: nova.conf has no [neutron] credentials, and "
                    "[port_orchestrator] require_credentials is set. Add the credentials, or "
                    "turn that option off."
                )
            LOG.warning(
                "nova.conf has no [neutron] credentials, so the computes will create and "
                "bind all ports. Add the credentials to let the conductor do that."
            )
        super().__init__(*args, **kwargs)
        self.additional_endpoints.remove(self.compute_task_mgr)  # type: ignore[has-type]
        self.compute_task_mgr = tasks = ComputeTaskManager(Services(CACHE_SECONDS))
        self.additional_endpoints.append(tasks)
        self._sweep, self._periodic = sweep.Sweep(tasks), Periodic("The sweep")

    def pre_start_hook(self, service_ref: Any) -> None:
        super().pre_start_hook(service_ref)
        self.compute_task_mgr.gate.census.service = service_ref.uuid
        self.compute_task_mgr.gate.answer_pings()

    def post_start_hook(self) -> None:
        super().post_start_hook()
        if CONF.api_database.connection:
            self._periodic.every(census.SECONDS, self._look_around)
            self._periodic.every(sweep.SECONDS, self._sweep.follow_changes)

    def _look_around(self) -> None:
        self.compute_task_mgr.gate.census.refresh()
        self._sweep.check_boots()

    def object_action(
        self, context: Any, objinst: Any, objmethod: str, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        if objmethod == "create" and isinstance(objinst, objects.InstanceFault):
            faults.add_reason(context, objinst)
            faults.keep_fault(context, objinst.instance_uuid, objinst.message, objinst.details)
        if objmethod == "save":
            self.compute_task_mgr.chooser.see_save(objinst)
        return super().object_action(context, objinst, objmethod, args, kwargs)

    @internals.wait_for_in_progress_tasks.override
    def _wait_for_our_threads_too(self, timeout: float) -> None:
        until = time.monotonic() + timeout
        internals.wait_for_in_progress_tasks(self, timeout)
        self.compute_task_mgr.threads.drain(max(0, until - time.monotonic()))

    def graceful_shutdown(self, *args: Any, **kwargs: Any) -> None:
        """Nova 34 gives a timeout, and waits for our threads too. Nova 33 does neither."""
        began = time.monotonic()
        super().graceful_shutdown(*args, **kwargs)
        self._finish(None if args or kwargs else began)

    def cleanup_host(self) -> None:
        """Nova 29 to 32 call this at shutdown, after their RPC server has stopped."""
        self._finish(time.monotonic())
        super().cleanup_host()

    def _finish(self, stopping_since: float | None) -> None:
        if stopping_since is not None:
            # oslo.service ends the process after this timeout. With 0, it never does.
            limit = CONF.graceful_shutdown_timeout or LONGEST_DRAIN_SECONDS
            left = stopping_since + limit - 1 - time.monotonic()
            self.compute_task_mgr.threads.drain(max(0, left))
        self.compute_task_mgr.services.listener.stop()
        self._periodic.stop()
        self._periodic = Periodic("The sweep")  # Under eventlet, SIGHUP starts the manager again.
