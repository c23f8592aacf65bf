"""Apply the operator's rollout to Nova's requests, and describe the boots that it only observes."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from nova import objects
from nova.compute import vm_states
from oslo_log import log

from orchestrator.conductor.fleet.messages import Fallback
from orchestrator.monitoring.observing.messages import Moment, Seen
from orchestrator.monitoring.rollout import Rollout
from orchestrator.nova import brief_calls, translate
from orchestrator.nova.decisions import hosts
from orchestrator.nova.observer import Observer
from orchestrator.nova.port_service import SHORT_CALL_SECONDS, PortService
from orchestrator.rpc.fleet_client import FleetClient

LOG = log.getLogger(__name__)

OBSERVE_SECONDS = 30.0


class Choice:
    def __init__(self, service: PortService) -> None:
        self._service = service
        self._observer = Observer(self._send)

    def stop(self) -> None:
        self._observer.stop()

    def _send(self, seen: Seen) -> None:
        if self._service.is_up():
            FleetClient.of(self._service.client(timeout=OBSERVE_SECONDS)).observe(seen)

    def _rollout(self, servers: int) -> Rollout:
        """A conductor that has never heard from a worker leaves everything to Nova."""
        if self._service.rollout is None:
            self._service.is_up()
        if self._service.rollout is None:
            self._service.fallbacks.count(Fallback.UNAVAILABLE, servers)
            LOG.warning("Taking stock Nova's path: the port service does not answer.")
            return Rollout(percent=0)
        return self._service.rollout

    def takes_boot(self, context: Any, requests: Sequence[Any], spec: Any, networks: Any) -> bool:
        rollout, first = self._rollout(len(requests)), requests[0].instance
        chosen = partial(
            _includes, rollout, first, self._networks_of(context, list(networks or ()))
        )
        if not rollout.observe:
            return chosen()

        def describe() -> Seen | None:
            if (networks and networks.no_allocate) or translate.has_device_profile(spec, networks):
                return None
            return Seen(
                moment=Moment.REQUESTED,
                servers=tuple(each.instance_uuid for each in requests),
                request=translate.request(context, first, spec, networks, count=len(requests)),
                at=time.time(),
            )

        self._observer.tell(describe, only_if=chosen)
        return False

    def _networks_of(self, context: Any, nics: Sequence[Any]) -> Iterator[str | None]:
        """Neutron is asked for the networks of the user's ports only if the choice needs them."""
        yield from (each.network_id for each in nics)
        if ports := [each.port_id for each in nics if each.port_id]:
            try:
                found = brief_calls.within(
                    SHORT_CALL_SECONDS, lambda: self._service.direct(context).network.ports(ports)
                )
            except Exception as error:
                LOG.warning("The ports' networks are not known, so they choose nothing. %s", error)
            else:
                yield from (each.network_id for each in found.values())

    def takes_move(self, instance: Any) -> bool:
        rollout = self._rollout(1)
        networks = (vif["network"]["id"] for vif in instance.get_network_info())
        return not rollout.observe and _includes(rollout, instance, networks)

    def see_reschedule(self, instance: Any, properties: Mapping[str, Any]) -> None:
        if self._observes and (tried := hosts.tried(properties)):
            failure = Seen(moment=Moment.FAILED, servers=(instance.uuid,), host=tried[-1])
            self._observer.tell(lambda: failure)

    def see_save(self, instance: Any) -> None:
        """A compute saves the server when it has claimed it, and again as ACTIVE or as ERROR."""

        def describe() -> Seen | None:
            changed, servers = instance.obj_what_changed(), (instance.uuid,)
            if changed.isdisjoint({"vm_state", "launched_on"}) or translate.is_in_ledger(instance):
                return None
            state = instance.vm_state
            if state == vm_states.BUILDING and "launched_on" in changed and instance.launched_on:
                return Seen(moment=Moment.CLAIMED, servers=servers, host=instance.launched_on)
            if state == vm_states.ACTIVE and "launched_at" in changed:
                return Seen(moment=Moment.SERVED, servers=servers)
            if state == vm_states.ERROR and not instance.launched_at:
                return Seen(moment=Moment.FAILED, servers=servers)
            return None

        if self._observes and isinstance(instance, objects.Instance):
            self._observer.tell(describe)

    @property
    def _observes(self) -> bool:
        """The end of every build is told. The report ignores servers that were not chosen."""
        return bool(self._service.rollout and self._service.rollout.observe)


def _includes(rollout: Rollout, instance: Any, networks: Iterable[str | None]) -> bool:
    return rollout.includes(instance.project_id, networks, instance.reservation_id or instance.uuid)
