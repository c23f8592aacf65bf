"""The upgrade gate for Nova's requests, and this conductor's reply to a ping."""

import glob
import os
from collections.abc import Callable
from typing import Any

from nova import baserpc
from nova.baserpc import BaseRPCAPI
from oslo_config import cfg

from flows.model import Stage
from flows.model.errors import PortError
from flows.runtime.scratch_ledger import SiteWithoutLedger
from orchestrator.clients.cache import Cache
from orchestrator.conductor.calls import GateStatus, Holdback, stage_and_reason, status_of
from orchestrator.conf import ini
from orchestrator.conf import nova as options
from orchestrator.conf.spelling import Setting
from orchestrator.monitoring.nova import KEY, Answer, NovaStatus, Question, Settings, release
from orchestrator.monitoring.rollout import Rollout
from orchestrator.nova import marks
from orchestrator.nova.census import Census
from orchestrator.nova.services import CONF, OPTIONS
from orchestrator.rpc import wire

FIRST_CENSUS_SECONDS = 3.0
COMPUTES_SECONDS = 5.0  # Less than a compute takes to restart.
PROJECT = "port-orchestrator"


def _held(name: str, reason: str, **more: Any) -> Holdback:
    return Holdback(name=name, stage=Stage.COMPUTE, reason=reason, **more)


class Gate(SiteWithoutLedger):
    """It reads the options at each request, so the stage changes with no restart."""

    def __init__(self, pin_allows_hand_off: Callable[[], bool]) -> None:
        self.census, self._pin_allows = Census(self.answer), pin_allows_hand_off
        self._stock_computes: Cache[None, list[Holdback]] = Cache(COMPUTES_SECONDS)
        self._unmoved = _file_with_limits()

    def stage(self, caller: str, *, resource_request: bool) -> tuple[Stage, str]:
        holdbacks = self._holdbacks()
        if resource_request:
            holdbacks += self._stock_computes.get(None, self._compute_holdbacks) or ()
        return stage_and_reason(holdbacks)

    def _holdbacks(self) -> list[Holdback]:
        found, census = list(self._own_holdbacks()), self.census
        if not (CONF.api_database.connection and census.taken.wait(FIRST_CENSUS_SECONDS)):
            return [*found, _held("conductors", "the other conductors are not known yet")]
        if not census.conductors:
            found.append(_held("conductors", "Nova's databases list no conductor"))
        for each in census.conductors.values():
            place = f"{each.host} (cell {each.cell})"
            if not each.up or each.id == census.service:
                continue
            if not each.answered:
                found.append(_held(place, f"the nova-conductor on {place} does not answer"))
            elif not each.settings:
                found.append(_held(place, f"there is a stock nova-conductor on {place}"))
            elif not each.settings.has_credentials:
                reason = f"the nova-conductor on {place} has no [neutron] credentials"
                found.append(_held(place, reason))
        return found

    def _own_holdbacks(self) -> tuple[Holdback, ...]:
        found = []
        if not CONF.neutron.auth_type:
            found.append(_held("[neutron] auth_type", "nova.conf has no [neutron] credentials"))
        if not self._pin_allows():
            name = "[upgrade_levels] compute"
            found.append(_held(name, f"{name} allows computes that Nova does not support"))
        name = f"[{options.GROUP}] stage"
        if OPTIONS.stage not in ("auto", Stage.BIND):
            reason = f"{name} is {OPTIONS.stage}"
            found.append(Holdback(name=name, stage=Stage(OPTIONS.stage), reason=reason))
        if self._unmoved and not any(map(_is_set, options.CHOICES)):
            reason = (
                f"{self._unmoved} may limit the stage or the rollout, which nova.conf sets now. "
                f"Move the limit there, or set {name} = auto"
            )
            found.append(_held(name, reason))
        return tuple(found)

    def _compute_holdbacks(self) -> list[Holdback]:
        """A stock compute refuses a port with a resource request if the conductor made it."""
        return [
            _held(each.host, f"{each.host} runs a stock nova-compute", only_resource_requests=True)
            for each in self.census.computes(only_stock=True)
            if each.up
        ]

    def answer(self, question: Question) -> Answer:
        return Answer(
            settings=Settings(
                release=release(),
                has_api_database=bool(CONF.api_database.connection),
                has_credentials=bool(CONF.neutron.auth_type),
                holdbacks=self._own_holdbacks(),
                rollout=Rollout.from_options(OPTIONS),
                cleanup_paused=OPTIONS.pause_cleanup,
            ),
            ended=tuple(filter(marks.has_ended, question.processes)),
            status=self._status() if question.status and CONF.api_database.connection else None,
        )

    def _status(self) -> NovaStatus | None:
        try:
            conductors = tuple(self.census.ask_everyone())
        except PortError:
            return None
        gate: GateStatus = status_of(self._holdbacks() + self._compute_holdbacks())
        return NovaStatus(
            gate=gate,
            conductors=conductors,
            computes=tuple(self.census.computes()),
            silent_cells=self.census.silent_cells,
        )

    def answer_pings(self) -> None:
        """Nova makes the endpoint for its ping when the service starts, and has no hook for it."""
        gate = self

        class Ping(BaseRPCAPI):
            def ping(self, context: Any, arg: Any) -> Any:
                reply = super().ping(context, arg)
                if isinstance(arg, dict) and KEY in arg:
                    reply[KEY] = wire.encode(gate.answer(wire.decode(arg[KEY], Question, "ping")))
                return reply

        baserpc.BaseRPCAPI = Ping


def _is_set(name: str) -> bool:
    origin = CONF.get_location(name, options.GROUP)
    return origin is not None and origin.location is not cfg.Locations.opt_default


def _file_with_limits() -> str | None:
    """A file of the service's on this host that has limits which were meant for Nova too.

    An operator who only observed must not begin to serve because a package was upgraded. So a
    file that we may not read counts too.
    """
    in_directories = (
        sorted(glob.glob(os.path.join(each, "*.conf")))
        for each in cfg.find_config_dirs(PROJECT, PROJECT)
    )
    for path in sum(in_directories, cfg.find_config_files(PROJECT, PROJECT)):
        settings: list[Setting] = []
        try:
            ini.Parser(path, {}, settings).parse()
        except (PortError, OSError):
            return str(path)
        for each in settings:
            if each.section == "rollout" or (
                each.section == "upgrade" and each.name in ("stage", "rpc_pin")
            ):
                return str(path)
    return None
