"""nova-compute, taking ports that are already made or bound, and doing whatever is left."""

import contextlib
import functools
from dataclasses import replace
from typing import Any

from nova import exception
from nova.compute import task_states
from nova.network import model
from oslo_concurrency import lockutils
from oslo_log import log

from flows.checks import hand_offs
from flows.model import HAND_OFF_VERSION, Candidate, HandOff, Stage
from flows.model.errors import Action, Code, PortError
from flows.model.resources import Port
from orchestrator import compute
from orchestrator.clients.cache import Cache
from orchestrator.clients.cloud import Cloud
from orchestrator.nova import translate, vifs
from orchestrator.nova.aftercare import AftercareManager
from orchestrator.nova.link import CONF, OPTIONS
from orchestrator.rpc import wire

LOG = log.getLogger(__name__)

RECENT_SECONDS = 10.0  # For so long a hand-off's networks and subnets are trusted.
_ANOTHER_HOST_MAY_DO = {Code.NO_VALID_HOST, Code.NO_FREE_ADDRESS, Code.DEADLINE_EXCEEDED}


def _left_to_rebind(instance: Any) -> bool:
    """Whether this is a reschedule that found the port service down."""
    metadata = instance.system_metadata
    return translate.MARK in metadata and metadata.get("network_allocated") == "True"


class ComputeManager(AftercareManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._hand_offs: dict[str, HandOff] = {}
        self._recent: Cache[str, HandOff] = Cache(RECENT_SECONDS, size=200)

    @functools.cached_property
    def _cloud(self) -> Cloud:
        return Cloud.from_conf(CONF)

    def post_start_hook(self) -> None:
        super().post_start_hook()
        self._link.every(
            OPTIONS.report_interval,
            lambda: self._link.client().report(
                self.host, HAND_OFF_VERSION, 3 * OPTIONS.report_interval
            ),
        )

    def cleanup_host(self) -> None:
        self._link.stop()
        with contextlib.suppress(PortError):  # It may come back as a stock compute.
            self._link.client(timeout=2).report(self.host, HAND_OFF_VERSION, 0)
        super().cleanup_host()

    def _build_and_run_instance(
        self,
        context: Any,
        instance: Any,
        image: Any,
        injected_files: Any,
        admin_password: Any,
        requested_networks: Any,
        security_groups: Any,
        block_device_mapping: Any,
        node: Any,
        limits: Any,
        filter_properties: dict[str, Any],
        *args: Any,
    ) -> None:
        # Taken out, so that a stock conductor cannot pass it on to the next host.
        if given := filter_properties.pop(translate.MARK, None):
            self._hand_offs[instance.uuid] = wire.decode(given, HandOff, "hand-off")
            self._recent.put(instance.uuid, self._hand_offs[instance.uuid])
        try:
            super()._build_and_run_instance(
                context,
                instance,
                image,
                injected_files,
                admin_password,
                requested_networks,
                security_groups,
                block_device_mapping,
                node,
                limits,
                filter_properties,
                *args,
            )
        finally:
            self._hand_offs.pop(instance.uuid, None)

    def _build_networks_for_instance(
        self,
        context: Any,
        instance: Any,
        requested_networks: Any,
        security_groups: Any,
        resource_provider_mapping: Any,
        network_arqs: Any,
    ) -> Any:
        given = self._hand_offs.get(instance.uuid)
        pci = (
            given
            and given.stage is Stage.COMPUTE
            and any(each.pci_request_id for each in requested_networks or ())
        )
        if given is None and resource_provider_mapping and _left_to_rebind(instance):
            # Nova's own way with ports that exist forgets their providers.
            self.network_api.setup_instance_network_on_host(
                context, instance, self.host, provider_mappings=resource_provider_mapping
            )
            return self.network_api.get_instance_nw_info(context, instance)
        if given is None or pci:
            return super()._build_networks_for_instance(
                context,
                instance,
                requested_networks,
                security_groups,
                resource_provider_mapping,
                network_arqs,
            )
        if CONF.notifications.notify_on_state_change:  # The state is only there to be reported.
            instance.task_state = task_states.NETWORKING
            instance.save(expected_task_state=[None])
        if given.placed is None:
            given = replace(
                given,
                placed=Candidate(
                    host=self.host,
                    zone=instance.availability_zone,
                    mappings={
                        group: found[0]
                        for group, found in (resource_provider_mapping or {}).items()
                        if found
                    },
                ),
            )
        profiles = {
            each.port.id: self._pci_profile(instance, each.port)
            for each in given.ports
            if each.port.needs_pci
        }
        return model.NetworkInfoAsyncWrapper(self._finish_ports, context, instance, given, profiles)

    def _pci_profile(self, instance: Any, port: Port) -> dict[str, Any]:
        device = self.network_api._get_port_pci_dev(instance, {"id": port.id})
        return dict(self.network_api._get_pci_device_profile(device)) if device else {}

    def _finish_ports(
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
                "Its ports cannot be used here: %s %s",
                error.message,
                error.detail,
                instance=instance,
            )
            if error.code.action is not Action.GIVE_UP or error.code in _ANOTHER_HOST_MAY_DO:
                raise exception.NovaException(message=error.message) from error  # Reschedules.
            raise exception.BuildAbortException(
                instance_uuid=instance.uuid, reason=error.message
            ) from error
        self._recent.put(instance.uuid, done)
        info = vifs.network_info(context, done)
        if info.json() != instance.get_network_info().json():
            with lockutils.lock(f"refresh_cache-{instance.uuid}"):
                vifs.cache(context, instance, info)
        if not given.ports:
            vifs.add_rows(context, instance, done)
            instance.system_metadata["network_allocated"] = "True"
        return info

    def external_instance_event(self, context: Any, instances: Any, events: Any) -> None:
        """Each bind comes back as a `network-changed`, on which Nova would spend seven calls."""
        changes = [each for each in events if each.name == "network-changed"]
        super().external_instance_event(
            context, instances, [each for each in events if each not in changes]
        )
        for instance in instances:
            own = [each for each in changes if each.instance_uuid == instance.uuid]
            if own and not self._refresh(context, instance, {each.tag for each in own}):
                super().external_instance_event(context, instances, own)

    def _refresh(self, context: Any, instance: Any, port_ids: set[str]) -> bool:
        """Whether two calls and a recent hand-off were enough to bring these VIFs up to date."""
        known = self._recent.get(instance.uuid, lambda: None)
        with (
            contextlib.suppress(PortError, exception.NotFound),
            lockutils.lock(f"refresh_cache-{instance.uuid}"),
        ):
            if known and (
                now := hand_offs.refreshed(self._cloud.network(context.global_id), known, port_ids)
            ):
                return vifs.update(context, instance, now)
        return False
