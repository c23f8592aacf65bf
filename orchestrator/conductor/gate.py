"""The upgrade gate: how much of the work the conductor may take from the computes."""

import logging
from collections.abc import Callable, Collection

from oslo_config import cfg

from flows.model import HAND_OFF_VERSION, NOVA, Stage
from flows.model.errors import PortError
from flows.runtime.gateways import System
from orchestrator.conductor.calls import GateStatus, Holdback
from orchestrator.monitoring.rollout import Rollout
from orchestrator.store.reports import Reports

LOG = logging.getLogger(__name__)
MAX_NAMED = 3  # A reason names at most this many holdbacks. `status` lists them all.
STOCK_CONDUCTOR = "a stock nova-conductor on "  # The start of the name of such a report.


def stage_of(version: int) -> Stage:
    return list(Stage)[max(0, min(version, HAND_OFF_VERSION))]


def _lowest(holdbacks: Collection[Holdback]) -> Stage:
    return stage_of(min((each.stage.version for each in holdbacks), default=HAND_OFF_VERSION))


def status_of(holdbacks: Collection[Holdback]) -> GateStatus:
    return GateStatus(
        stage=_lowest([each for each in holdbacks if not each.only_resource_requests]),
        resource_request_stage=_lowest(holdbacks),
        holdbacks=tuple(holdbacks),
    )


def _reported(name: str, version: int) -> Holdback:
    stock = name.startswith(STOCK_CONDUCTOR)
    reason = f"there is {name}" if stock else f"{name} allows only hand-off version {version}"
    return Holdback(name=name, stage=stage_of(version), reason=reason)


class Gate:
    """Reads its options and the reports at each request, so the stage changes with no restart."""

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        reports: Reports,
        system: System,
        *,
        has_credentials: bool,
        nova_hosts: Callable[[], Collection[str]],
    ) -> None:
        self._conf, self.reports, self._system = conf, reports, system
        self.has_credentials, self._nova_hosts = has_credentials, nova_hosts
        self._last: dict[tuple[bool, bool], Stage] = {}

    def stage(self, caller: str, *, resource_request: bool) -> tuple[Stage, str]:
        holdbacks = self._holdbacks(caller) + (
            self._stock_compute_holdbacks(caller) if resource_request else []
        )
        stage = _lowest(holdbacks)
        reasons = [each.reason for each in holdbacks if each.stage is stage]
        reason = "; ".join(reasons[:MAX_NAMED]) + (
            f"; and {len(reasons) - MAX_NAMED} more" if len(reasons) > MAX_NAMED else ""
        )
        key = caller == NOVA, resource_request
        if self._last.get(key, Stage.BIND) is not stage:
            self._last[key] = stage
            LOG.info(
                "Requests of %s%s are now at stage %s: %s.",
                caller,
                " with a resource request" if resource_request else "",
                stage,
                reason or "nothing holds it back",
            )
        return stage, reason

    @property
    def rollout(self) -> Rollout:
        return Rollout.from_conf(self._conf)

    def status(self, caller: str) -> GateStatus:
        return status_of(self._holdbacks(caller) + self._stock_compute_holdbacks(caller))

    def _holdbacks(self, caller: str) -> list[Holdback]:
        older = self.reports.current(caller, self._system.now(), below=HAND_OFF_VERSION)
        return self.own_holdbacks() + [_reported(*each) for each in sorted(older.items())]

    def own_holdbacks(self) -> list[Holdback]:
        """Those that come from this worker's configuration."""
        options, found = self._conf.upgrade, []
        if not self.has_credentials:
            found.append(
                Holdback(
                    name="[neutron] auth_type",
                    stage=Stage.COMPUTE,
                    reason="the conductor has no Neutron credentials",
                )
            )
        if options.stage not in ("auto", Stage.BIND):
            found.append(
                Holdback(
                    name="[upgrade] stage",
                    stage=Stage(options.stage),
                    reason=f"[upgrade] stage is {options.stage}",
                )
            )
        if options.rpc_pin and int(options.rpc_pin) < HAND_OFF_VERSION:
            found.append(
                Holdback(
                    name="[upgrade] rpc_pin",
                    stage=stage_of(int(options.rpc_pin)),
                    reason=f"[upgrade] rpc_pin is {options.rpc_pin}",
                )
            )
        return found

    def _stock_compute_holdbacks(self, caller: str) -> list[Holdback]:
        """Return a holdback for each stock compute, which refuses ports with a resource request."""
        if caller != NOVA or not self.has_credentials:
            return []
        try:
            hosts = set(self._nova_hosts())
        except PortError as error:
            reasons = {"[nova]": f"Nova's computes could not be listed ({error.message})"}
        else:
            stock = hosts - self.reports.current(caller, self._system.now()).keys()
            reasons = {host: f"{host} runs a stock nova-compute" for host in sorted(stock)}
        return [
            Holdback(name=name, stage=Stage.COMPUTE, reason=reason, only_resource_requests=True)
            for name, reason in reasons.items()
        ]
