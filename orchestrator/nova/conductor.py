"""nova-conductor, with our compute tasks and our upkeep: holds, reports and the sweep."""

import contextlib
from typing import Any

from nova import context as nova_context
from nova.compute import task_states
from nova.conductor import manager
from oslo_log import log

from flows.model import HAND_OFF_VERSION
from flows.model.errors import PortError
from orchestrator.nova import holds, sweep, translate
from orchestrator.nova.databases import Databases
from orchestrator.nova.link import CONF, OPTIONS, Link
from orchestrator.nova.task_manager import ComputeTaskManager

LOG = log.getLogger(__name__)

_BEGINS_A_BUILD = [task_states.SCHEDULING, None], (task_states.SCHEDULING, None)


class ConductorManager(manager.ConductorManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if not CONF.neutron.auth_type:
            if OPTIONS.require_credentials:
                raise SystemExit(
                    "port-nova-conductor: nova.conf has no [neutron] credentials, "
                    "and [port_orchestrator] require_credentials is set."
                )
            LOG.warning(
                "nova.conf has no [neutron] credentials, so the computes will create and "
                "bind all ports."
            )
        super().__init__(*args, **kwargs)
        self._link = Link()
        self._holds = holds.Holds(self._link)
        self.additional_endpoints.remove(self.compute_task_mgr)  # type: ignore[has-type]
        self.compute_task_mgr = ComputeTaskManager(self._link, self._holds)
        self.additional_endpoints.append(self.compute_task_mgr)

    def post_start_hook(self) -> None:
        super().post_start_hook()
        self._link.every(holds.RENEW_SECONDS, self._holds.renew)
        self._link.every(holds.ABANDON_SECONDS, self._holds.abandon_unwanted)
        self._link.every(OPTIONS.report_interval, self._report)
        if CONF.api_database.connection:
            nova = Databases(self.compute_task_mgr)
            self._link.every(
                sweep.SECONDS, sweep.Sweep(nova, self._link.client, OPTIONS.build_start_timeout).run
            )

    def object_action(
        self, context: Any, objinst: Any, objmethod: str, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        """A compute begins a build even on a server in ERROR, whose ports may have gone by then."""
        if (
            kwargs.get("expected_task_state") in _BEGINS_A_BUILD
            and "system_metadata" in objinst
            and translate.MARK in objinst.system_metadata
        ):
            kwargs = {**kwargs, "expected_task_state": [task_states.SCHEDULING]}
        return super().object_action(context, objinst, objmethod, args, kwargs)

    def _report(self) -> None:
        """Tell the gate, and so `portctl upgrade check`, of settings that only we can see."""
        held = self.compute_task_mgr.holdbacks(nova_context.get_admin_context())
        for name, holds_back in held.items():
            self._link.client().report(
                f"{name} of nova-conductor on {self.host}",
                0 if holds_back else HAND_OFF_VERSION,
                3 * OPTIONS.report_interval,
            )

    def graceful_shutdown(self, timeout: float) -> None:
        super().graceful_shutdown(timeout)
        with contextlib.suppress(PortError):
            self._holds.abandon_unwanted()
        self._link.stop()
