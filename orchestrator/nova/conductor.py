"""nova-conductor's manager, with our task manager and our periodic jobs."""

import contextlib
import time
from typing import Any

from nova import context as nova_context
from nova import objects
from nova.compute import task_states
from nova.conductor import manager
from oslo_log import log

from flows.model.errors import PortError
from orchestrator.nova import faults, holds, internals, reporting, sweep, translate
from orchestrator.nova.census import Census
from orchestrator.nova.databases import Databases
from orchestrator.nova.decisions.compute import begins_build
from orchestrator.nova.port_service import CONF, OPTIONS, SHORT_CALL_SECONDS, PortService
from orchestrator.nova.task_manager import ComputeTaskManager

LOG = log.getLogger(__name__)

LONGEST_DRAIN_SECONDS = 3600.0
LAST_CALLS_SECONDS = 10.0  # Kept at shutdown for the last calls to the port service.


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
                "bind all ports. Add the credentials to use the port service."
            )
        super().__init__(*args, **kwargs)
        self._service = PortService(lambda: self._reports.catch_up())
        self._holds = holds.Holds(self._service.client)
        self.additional_endpoints.remove(self.compute_task_mgr)  # type: ignore[has-type]
        self.compute_task_mgr = ComputeTaskManager(self._service, self._holds)
        self.additional_endpoints.append(self.compute_task_mgr)
        self._reports: reporting.ConductorReports = reporting.ConductorReports(
            self._service.client,
            self.host,
            OPTIONS.report_interval,
            CONF.report_interval,
            lambda: self.compute_task_mgr.holdbacks(nova_context.get_admin_context()),
            Census(self.host, has_api_database=bool(CONF.api_database.connection)),
            self._service.fallbacks,
        )
        self._reports.on_rollout = self._service.take_rollout

    def post_start_hook(self) -> None:
        super().post_start_hook()
        service = self._service
        service.every(holds.RENEW_SECONDS, self._holds.renew)
        service.every(holds.TELL_SECONDS, self._holds.tell_service)
        self._reports.start(service.every)
        if CONF.api_database.connection:
            nova = Databases(self.compute_task_mgr)
            service.every(
                sweep.SECONDS, sweep.Sweep(nova, service.client, OPTIONS.build_start_timeout).run
            )

    def object_action(
        self, context: Any, objinst: Any, objmethod: str, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        """Nova would let a compute build a server in ERROR, whose ports we may have released."""
        if objmethod == "save" and isinstance(objinst, objects.Service):
            self._reports.hear(objinst.host, context.user_name)
        if objmethod == "save" and translate.is_in_ledger(objinst):
            save = internals.instance_save.arguments(*args, **kwargs)
            if begins_build(save["expected_task_state"], task_states.SCHEDULING):
                args, kwargs = (), {**save, "expected_task_state": [task_states.SCHEDULING]}
        if objmethod == "create" and isinstance(objinst, objects.InstanceFault):
            faults.add_reason(context, objinst)
        if objmethod == "save":
            self.compute_task_mgr.choice.see_save(objinst)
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
            left = stopping_since + limit - LAST_CALLS_SECONDS - time.monotonic()
            self.compute_task_mgr.threads.drain(max(0, left))
        with contextlib.suppress(PortError):
            self._holds.tell_service()
        self.compute_task_mgr.choice.stop()
        self._service.stop_periodic_calls()
        self._reports.leave(self._service.client(timeout=SHORT_CALL_SECONDS))
