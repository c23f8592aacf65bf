"""A compute's work on the ports of a hand-off: check or bind them, and fill the info cache."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nova import exception
from nova.compute import task_states
from nova.network import model
from oslo_concurrency import lockutils
from oslo_log import log

from flows.checks.hand_offs import refreshed
from flows.model import Candidate, HandOff
from flows.model.errors import PortError
from flows.model.resources import Port
from orchestrator import compute
from orchestrator.clients.cache import Cache
from orchestrator.clients.cloud import Cloud
from orchestrator.nova import internals, translate, vifs
from orchestrator.nova.decisions.compute import reschedules
from orchestrator.nova.port_service import CONF, OPTIONS
from orchestrator.rpc import wire

LOG = log.getLogger(__name__)

RECENT_SECONDS = 10.0  # How long the networks and subnets of a hand-off are trusted.


class ComputePorts:
    def __init__(self, host: str, network_api: Any) -> None:
        self._host, self._network_api = host, network_api
        self._building: dict[str, HandOff] = {}
        self._recent: Cache[str, HandOff] = Cache(RECENT_SECONDS, size=200)

    @functools.cached_property
    def _cloud(self) -> Cloud:
        return Cloud.from_conf(CONF)

    @contextlib.contextmanager
    def receiving(self, server: str, filter_properties: dict[str, Any]) -> Iterator[None]:
        """Keep the server's hand-off during its build."""
        # It is removed, so that a stock conductor cannot pass it on to the next host.
        if encoded := filter_properties.pop(translate.KEY, None):
            self._building[server] = wire.decode(encoded, HandOff, "hand-off")
            self._recent.put(server, self._building[server])
        try:
            yield
        finally:
            self._building.pop(server, None)

    def hand_off(self, server: str) -> HandOff | None:
        return self._building.get(server)

    def finish_async(self, context: Any, instance: Any, given: HandOff, providers: Any) -> Any:
        """Do in the background what the conductor has left to do. Returns the network info."""
        if CONF.notifications.notify_on_state_change:  # This state exists only to be reported.
            instance.task_state = task_states.NETWORKING
            instance.save(expected_task_state=[None])
        if given.placed is None:
            here = Candidate(
                host=self._host,
                zone=instance.availability_zone,
                mappings=translate.first_providers(providers),
            )
            given = replace(given, placed=here)
        profiles = {
            each.port.id: self._pci_profile(instance, each.port)
            for each in given.ports
            if each.port.needs_pci
        }
        return model.NetworkInfoAsyncWrapper(self._finish, context, instance, given, profiles)

    def _pci_profile(self, instance: Any, port: Port) -> dict[str, Any]:
        device = internals.get_port_pci_dev(self._network_api, instance, {"id": port.id})
        return dict(internals.get_pci_device_profile(self._network_api, device)) if device else {}

    def _finish(
        self, context: Any, instance: Any, given: HandOff, profiles: dict[str, dict[str, Any]]
    ) -> Any:
        try:
            done = compute.finish(
                self._cloud,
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
        self._recent.put(instance.uuid, done)
        info = vifs.network_info(context, done)
        if info.json() != instance.get_network_info().json():
            with lockutils.lock(internals.INFO_CACHE_LOCK % instance.uuid):
                vifs.save_info_cache(context, instance, info)
        if not given.ports:
            vifs.create_virtual_interfaces(context, instance, done)
            instance.system_metadata[internals.NETWORK_ALLOCATED] = "True"
        return info

    def refresh(self, context: Any, instance: Any, port_ids: set[str]) -> bool:
        """Update these VIFs from a recent hand-off, with two calls. False if that is not enough."""
        known = self._recent.get(instance.uuid, lambda: None)
        with (
            contextlib.suppress(PortError, exception.NotFound),
            lockutils.lock(internals.INFO_CACHE_LOCK % instance.uuid),
        ):
            if known and (
                now := refreshed(self._cloud.network(context.global_id), known, port_ids)
            ):
                return vifs.update_info_cache(context, instance, now)
        return False
