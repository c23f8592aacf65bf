"""Apply the rollout and the gate to a request, and describe the boots that are only observed."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from nova import objects
from nova.compute import vm_states
from oslo_log import log

from flows.model import NOVA, Stage
from flows.model.errors import PortError
from orchestrator.monitoring.nova import Fallback
from orchestrator.monitoring.observing.messages import Moment, Seen
from orchestrator.nova import rollout, translate
from orchestrator.nova.conductor import gap, hosts
from orchestrator.nova.conductor.gate import Gate
from orchestrator.nova.services import CONF, OPTIONS, Services, briefly

LOG = log.getLogger(__name__)


class Chooser:
    def __init__(self, services: Services, gate: Gate) -> None:
        self._services, self._gate = services, gate

    def stage_of_boot(
        self, context: Any, requests: Sequence[Any], spec: Any, networks: Any
    ) -> Stage:
        """The highest stage that the request may have."""
        if networks and networks.no_allocate:
            return Stage.COMPUTE
        first, has_profile = requests[0].instance, translate.has_device_profile(spec, networks)
        chosen = partial(rollout.chooses, first, self._networks_of(context, list(networks or ())))
        if not OPTIONS.observe:
            return self._stage(spec, has_profile, len(requests)) if chosen() else Stage.COMPUTE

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
        return Stage.COMPUTE

    def _stage(self, spec: Any, has_profile: bool, servers: int) -> Stage:
        if has_profile:
            self._leave(Fallback.DEVICE_PROFILE, "it has a device profile", servers)
            return Stage.COMPUTE
        if not self._gate_is_open(servers):
            return Stage.COMPUTE
        if not (reason := gap.why_bind_on_compute(_asked(spec))):
            return Stage.BIND
        if self.computes_are_upgraded() or translate.hinted_subnets(spec):
            return Stage.CREATE
        self._leave(Fallback.STAGE, f"{reason}, and some computes are stock", servers)
        return Stage.COMPUTE

    def computes_are_upgraded(self) -> bool:
        return self._gate.stage(NOVA, resource_request=True)[0] is not Stage.COMPUTE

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
        return rollout.serves(instance) and self._gate_is_open(1)

    def follows_move(self, instance: Any) -> bool:
        """As `takes_move`, for a move that has ended. It is not counted again."""
        stage, _ = self._gate.stage(NOVA, resource_request=False)
        return rollout.serves(instance) and stage is not Stage.COMPUTE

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


def _asked(spec: Any) -> gap.Asked:
    return gap.Asked(
        server_group=bool(spec.instance_group),
        numa_topology=bool(spec.numa_topology),
        pci_devices=bool(spec.pci_requests and spec.pci_requests.requests),
        hints=spec.scheduler_hints or (),
        filters=CONF.filter_scheduler.enabled_filters,
    )
