"""Apply the rollout and the gate to a request, and describe the boots that are only observed."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from nova import objects
from nova.compute import vm_states
from oslo_log import log

from flows.model import NOVA, Stage
from flows.model.errors import PortError
from orchestrator.monitoring.nova import Fallback
from orchestrator.monitoring.observing.messages import Moment, Seen
from orchestrator.monitoring.rollout import Rollout
from orchestrator.nova import translate
from orchestrator.nova.conductor import hosts
from orchestrator.nova.conductor.gate import Gate
from orchestrator.nova.services import OPTIONS, Services, briefly

LOG = log.getLogger(__name__)


class Chooser:
    def __init__(self, services: Services, gate: Gate) -> None:
        self._services, self._gate = services, gate

    def takes_boot(self, context: Any, requests: Sequence[Any], spec: Any, networks: Any) -> bool:
        if networks and networks.no_allocate:
            return False
        first, has_profile = requests[0].instance, translate.has_device_profile(spec, networks)
        chosen = partial(_is_chosen, first, self._networks_of(context, list(networks or ())))
        if not OPTIONS.observe:
            if not chosen():
                return False
            if has_profile:
                self._leave(Fallback.DEVICE_PROFILE, "it has a device profile", len(requests))
            return not has_profile and self._gate_is_open(len(requests))

        def describe() -> Seen | None:
            if has_profile:
                return None
            return Seen(
                moment=Moment.REQUESTED,
                servers=tuple(each.instance_uuid for each in requests),
                request=translate.request(context, first, spec, networks, count=len(requests)),
                at=time.time(),
            )

        self._observe(describe, only_if=chosen)
        return False

    def _networks_of(self, context: Any, nics: Sequence[Any]) -> Iterator[str | None]:
        """Neutron is asked for the networks of the user's ports only if the choice needs them."""
        yield from (each.network_id for each in nics)
        if ports := [each.port_id for each in nics if each.port_id]:
            try:
                with briefly():
                    found = self._services.cloud.network(context.global_id).ports(ports)
            except PortError as error:
                LOG.warning("The ports' networks are not known, so they choose nothing. %s", error)
            else:
                yield from (each.network_id for each in found.values())

    def takes_move(self, instance: Any) -> bool:
        return _serves(instance) and self._gate_is_open(1)

    def follows_move(self, instance: Any) -> bool:
        """As `takes_move`, for a move that has ended. It is not counted again."""
        stage, _ = self._gate.stage(NOVA, resource_request=False)
        return _serves(instance) and stage is not Stage.COMPUTE

    def _gate_is_open(self, servers: int) -> bool:
        stage, reason = self._gate.stage(NOVA, resource_request=False)
        if stage is Stage.COMPUTE:
            self._leave(Fallback.STAGE, reason, servers)
        return stage is not Stage.COMPUTE

    def _leave(self, cause: Fallback, reason: str, servers: int) -> None:
        LOG.info("Taking stock Nova's path for the request, because %s.", reason)
        self._services.listener.count_fallback(cause, servers)

    def see_reschedule(self, instance: Any, properties: Mapping[str, Any]) -> None:
        if OPTIONS.observe and (tried := hosts.tried(properties)):
            failure = Seen(moment=Moment.FAILED, servers=(instance.uuid,), host=tried[-1])
            self._observe(lambda: failure)

    def see_save(self, instance: Any) -> None:
        """A compute saves the server when it has claimed it, and again as ACTIVE or as ERROR."""

        def describe() -> Seen | None:
            changed, servers = instance.obj_what_changed(), (instance.uuid,)
            if changed.isdisjoint({"vm_state", "launched_on"}) or translate.is_ours(instance):
                return None
            state = instance.vm_state
            if state == vm_states.BUILDING and "launched_on" in changed and instance.launched_on:
                return Seen(moment=Moment.CLAIMED, servers=servers, host=instance.launched_on)
            if state == vm_states.ACTIVE and "launched_at" in changed:
                return Seen(moment=Moment.SERVED, servers=servers)
            if state == vm_states.ERROR and not instance.launched_at:
                return Seen(moment=Moment.FAILED, servers=servers)
            return None

        if OPTIONS.observe and isinstance(instance, objects.Instance):
            self._observe(describe)

    def _observe(
        self, describe: Callable[[], Seen | None], only_if: Callable[[], bool] = lambda: True
    ) -> None:
        """`describe` runs at once, since Nova goes on changing its objects. `only_if` may wait."""
        try:
            if seen := describe():
                tell = self._services.listener.tell
                tell("observe", lambda: {"seen": seen} if only_if() else None)
        except Exception:
            LOG.exception("A boot could not be observed. The boot itself is not affected.")


def _serves(instance: Any) -> bool:
    networks = (vif["network"]["id"] for vif in instance.get_network_info())
    return not OPTIONS.observe and _is_chosen(instance, networks)


def _is_chosen(instance: Any, networks: Iterable[str | None]) -> bool:
    reservation = instance.reservation_id or instance.uuid
    return Rollout.from_options(OPTIONS).includes(instance.project_id, networks, reservation)
