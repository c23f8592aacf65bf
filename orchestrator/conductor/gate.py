"""The service's upgrade gate: how much of the work it may take from its callers' computes."""

import logging

from oslo_config import cfg

from flows.model import HAND_OFF_VERSION, Stage
from flows.runtime.gateways import System
from orchestrator.conductor.calls import GateStatus, Holdback, stage_and_reason, stage_of, status_of
from orchestrator.store.reports import Reports

LOG = logging.getLogger(__name__)


class Gate:
    """Reads its option and the reports at each request, so the stage changes with no restart."""

    def __init__(
        self, conf: cfg.ConfigOpts, reports: Reports, system: System, *, has_credentials: bool
    ) -> None:
        self._conf, self.reports, self._system = conf, reports, system
        self.has_credentials = has_credentials
        self._held: dict[str, Stage] = {}  # The callers that were last below `bind`.

    def stage(self, caller: str) -> tuple[Stage, str]:
        stage, reason = stage_and_reason(self.status(caller).holdbacks)
        if self._held.get(caller, Stage.BIND) is not stage:
            self._held[caller] = stage
            LOG.info(
                "Requests of %s are now at stage %s: %s.",
                caller,
                stage,
                reason or "nothing holds it back",
            )
        return stage, reason

    def status(self, caller: str) -> GateStatus:
        older = self.reports.current(caller, self._system.now(), below=HAND_OFF_VERSION)
        reported = [
            Holdback(
                name=name,
                stage=stage_of(version),
                reason=f"{name} allows only hand-off version {version}",
            )
            for name, version in sorted(older.items())
        ]
        return status_of(self.own_holdbacks() + reported)

    def own_holdbacks(self) -> list[Holdback]:
        """Those that come from this worker's configuration."""
        pin, found = self._conf.upgrade.rpc_pin, []
        if not self.has_credentials:
            reason = "the conductor has no Neutron credentials"
            found.append(Holdback(name="[neutron] auth_type", stage=Stage.COMPUTE, reason=reason))
        if pin and int(pin) < HAND_OFF_VERSION:
            name = "[upgrade] rpc_pin"
            found.append(Holdback(name=name, stage=stage_of(int(pin)), reason=f"{name} is {pin}"))
        return found
