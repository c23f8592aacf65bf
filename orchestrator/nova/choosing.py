"""Apply the operator's rollout to Nova's requests, and describe the boots that it only observes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nova import objects
from nova.compute import vm_states
from oslo_log import log

from orchestrator.conductor.fleet.messages import Fallback
from orchestrator.conductor.observing.messages import Moment, Seen
from orchestrator.conductor.rollout import Rollout
from orchestrator.nova import translate
from orchestrator.nova.decisions import hosts
from orchestrator.nova.observer import Observer
from orchestrator.nova.port_service import PortService
from orchestrator.rpc.fleet_client import FleetClient

LOG = log.getLogger(__name__)

OBSERVE_SECONDS = 30.0


class Choice:
    def __init__(self, service: PortService) -> None:
        self._service = service
        self._observer = Observer(self._send)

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
        if not _includes(rollout, first, _requested(networks)):
            return False
        has_nics = not (networks and networks.no_allocate)
        if rollout.observe and has_nics and not translate.has_device_profile(spec, networks):
            self._observer.tell(
                lambda: Seen(
                    moment=Moment.REQUESTED,
                    servers=tuple(each.instance_uuid for each in requests),
                    request=translate.request(context, first, spec, networks, count=len(requests)),
                )
            )
        return not rollout.observe

    def takes_move(self, instance: Any) -> bool:
        rollout = self._rollout(1)
        return not rollout.observe and _includes(rollout, instance, _attached(instance))

    def see_reschedule(self, instance: Any, networks: Any, properties: Mapping[str, Any]) -> None:
        if self._observes(instance, _requested(networks)) and (tried := hosts.tried(properties)):
            self._observer.tell(lambda: _failure(instance, tried[-1]))

    def see_save(self, instance: Any) -> None:
        """A compute ends a build by saving the server as ACTIVE, or as ERROR."""

        def describe() -> Seen | None:
            changed = instance.obj_what_changed()
            if "vm_state" not in changed or translate.is_in_ledger(instance):
                return None
            if instance.vm_state == vm_states.ACTIVE and "launched_at" in changed:
                return Seen(moment=Moment.SERVED, servers=(instance.uuid,))
            if instance.vm_state == vm_states.ERROR and not instance.launched_at:
                return _failure(instance, instance.launched_on or "")
            return None

        rollout = self._service.rollout
        if rollout and rollout.observe and isinstance(instance, objects.Instance):
            self._observer.tell(describe)

    def _observes(self, instance: Any, networks: Iterable[str | None]) -> bool:
        rollout = self._service.rollout
        return bool(rollout and rollout.observe and _includes(rollout, instance, networks))


def _includes(rollout: Rollout, instance: Any, networks: Iterable[str | None]) -> bool:
    return rollout.includes(instance.project_id, networks, instance.reservation_id or instance.uuid)


def _requested(networks: Any) -> Iterable[str | None]:
    """nova-api has filled in the network of each port."""
    return (each.network_id for each in networks or ())


def _attached(instance: Any) -> Iterable[str]:
    return (vif["network"]["id"] for vif in instance.get_network_info())


def _failure(instance: Any, host: str) -> Seen:
    """A compute sets `launched_on` when it has claimed the server, just before it makes ports."""
    made = instance.launched_on == host
    return Seen(moment=Moment.FAILED, servers=(instance.uuid,), host=host, made_ports=made)
