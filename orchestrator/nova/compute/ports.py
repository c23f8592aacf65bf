"""A compute's work on the ports of a hand-off: check or bind them, and fill the info cache."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from nova import exception, objects
from nova.compute import task_states
from nova.network import model
from oslo_concurrency import lockutils
from oslo_log import log
from oslo_utils import timeutils

from flows.model import HandOff
from flows.model.errors import PortError
from flows.model.resources import Port
from orchestrator import compute
from orchestrator.nova import internals, marks, vifs
from orchestrator.nova.compute.decisions import reschedules
from orchestrator.nova.compute.port_events import PortEvents
from orchestrator.nova.services import CONF, OPTIONS, Services
from orchestrator.rpc import wire

LOG = log.getLogger(__name__)

QUEUED_SECONDS = 10  # A build that has waited longer reads its networks and subnets again.

HandleEvents = Callable[[Any, Sequence[Any], Sequence[Any]], None]
"""Nova's own handler. It takes the context, the instances and their events."""


class ComputePorts:
    def __init__(self, services: Services, network_api: Any, handle_in_nova: HandleEvents) -> None:
        self._services = services
        self._network_api, self._handle_in_nova = network_api, handle_in_nova
        self._building: dict[str, HandOff] = {}
        self._events = PortEvents()

    @contextlib.contextmanager
    def receiving(self, server: str, filter_properties: dict[str, Any]) -> Iterator[None]:
        """Keep the server's hand-off during its build."""
        # It is removed, so that a stock conductor cannot pass it on to the next host.
        encoded = filter_properties.pop(marks.KEY, None)
        given = wire.decode(encoded, HandOff, "hand-off") if encoded else None
        with contextlib.ExitStack() as stack:
            if given:
                self._building[server] = given
                stack.callback(self._building.pop, server, None)
                stack.enter_context(self._events.building(given))
            yield

    def hand_off(self, server: str) -> HandOff | None:
        return self._building.get(server)

    def finish_async(self, context: Any, instance: Any, given: HandOff) -> Any:
        """Do in the background what the conductor has left to do. Returns the network info."""
        if CONF.notifications.notify_on_state_change:  # This state exists only to be reported.
            instance.task_state = task_states.NETWORKING
            instance.save(expected_task_state=[None])
        # The conductor fills the info cache when it makes the hand-off.
        handed_at = instance.info_cache and instance.info_cache.updated_at
        if not handed_at or timeutils.is_older_than(handed_at, QUEUED_SECONDS):
            given = replace(given, networks=())
        profiles = self.pci_profiles(instance, given)
        return model.NetworkInfoAsyncWrapper(self._finish, context, instance, given, profiles)

    def pci_profiles(self, instance: Any, given: HandOff) -> dict[str, dict[str, Any]]:
        return {
            each.port.id: self._pci_profile(instance, each.port)
            for each in given.ports
            if each.port.needs_pci
        }

    def _pci_profile(self, instance: Any, port: Port) -> dict[str, Any]:
        device = internals.get_port_pci_dev(self._network_api, instance, {"id": port.id})
        return dict(internals.get_pci_device_profile(self._network_api, device)) if device else {}

    def _finish(
        self, context: Any, instance: Any, given: HandOff, profiles: dict[str, dict[str, Any]]
    ) -> Any:
        with self._events.reading(given) as postponed:
            done = self._bind_or_check(context, instance, given, profiles)
            info = vifs.network_info(context, done)
            if info.json() != instance.get_network_info().json():
                with lockutils.lock(internals.INFO_CACHE_LOCK % instance.uuid):
                    vifs.save_info_cache(context, instance, info)
            vifs.update_mac_addresses(context, instance, info)
            self._events.remember(done)
        self._handle_later(context, instance.uuid, postponed)
        return info

    @contextlib.contextmanager
    def postponing_events(
        self, context: Any, given: HandOff
    ) -> Iterator[Callable[[HandOff], None]]:
        """For an attach. Yields the function that takes its port as the info cache has it."""
        postponed: list[Any] = []
        try:
            with self._events.reading(given) as postponed:
                yield self._events.remember
        finally:
            self._handle_later(context, given.server, postponed)

    def _handle_later(self, context: Any, server: str, events: list[Any]) -> None:
        if events:  # The guest does not wait for them.
            handling = context, server, events
            threading.Thread(target=self._handle_postponed, args=handling, daemon=True).start()

    def _bind_or_check(
        self, context: Any, instance: Any, given: HandOff, profiles: dict[str, dict[str, Any]]
    ) -> HandOff:
        try:
            return compute.finish(
                self._services.cloud,
                given,
                profiles=profiles,
                request_id=context.global_id,
                user_token=context.auth_token,
                timeout=OPTIONS.bind_timeout,
            )
        except PortError as error:
            LOG.warning(
                "The server's ports cannot be used on this host. %s %s",
                error.message,
                error.detail,
                instance=instance,
            )
            if reschedules(error):
                raise exception.NovaException(message=error.message) from error
            raise exception.BuildAbortException(
                instance_uuid=instance.uuid, reason=error.message
            ) from error

    def handle_events(self, context: Any, instances: Sequence[Any], events: Sequence[Any]) -> None:
        """Nova gets every event, except those of a build's own ports that carry no news."""
        certain: list[Any] = []
        doubtful: list[Any] = []
        for event in events:
            if event.name != internals.NETWORK_CHANGED:
                certain.append(event)
            elif not self._events.take(event):
                (doubtful if self._events.may_be_from_bind(event) else certain).append(event)
        self._handle_in_nova(context, instances, certain)
        if doubtful:
            news = self._events.with_news(self._services.cloud.network(context.global_id), doubtful)
            self._handle_in_nova(context, instances, news)

    def _handle_postponed(self, context: Any, server: str, events: list[Any]) -> None:
        try:  # The build's thread goes on changing its own object.
            self.handle_events(context, [objects.Instance.get_by_uuid(context, server)], events)
        except Exception as error:
            LOG.warning(
                "The info cache may lack a change of the server's ports. The next change of a "
                "port will update it. %s",
                error,
                instance_uuid=server,
            )
