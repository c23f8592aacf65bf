"""nova-compute's manager. It takes ports that are already created or bound, and does the rest."""

from typing import Any

from nova import objects
from nova.compute import manager, task_states, vm_states
from oslo_log import log

from flows.model.errors import PortError
from orchestrator.nova import brief_calls, internals, reporting, translate, vifs
from orchestrator.nova.compute_ports import ComputePorts
from orchestrator.nova.decisions import compute as decisions
from orchestrator.nova.port_service import (
    CALL_SECONDS,
    CONF,
    OPTIONS,
    SHORT_CALL_SECONDS,
    PortService,
)

LOG = log.getLogger(__name__)

MOMENT_SECONDS = 1.0  # How long a user's action waits for a call that it can do without.


def _is_ours(instance: Any) -> bool:
    """Whether the server was booted with ports from the service."""
    return translate.KEY in instance.system_metadata


class ComputeManager(manager.ComputeManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._service = PortService()
        self._reports = reporting.ComputeReports(
            self._service.client,
            self.host,
            OPTIONS.report_interval,
            signed=CONF.servicegroup_driver == "db" and CONF.report_interval > 0,
        )
        self._ports = ComputePorts(self.network_api, super().external_instance_event)

    def pre_start_hook(self, service_ref: Any) -> None:
        super().pre_start_hook(service_ref)
        service_ref.obj_context.user_name = reporting.SIGNATURE

    def post_start_hook(self) -> None:
        super().post_start_hook()
        self._reports.start(self._service.every)

    def cleanup_host(self) -> None:
        self._service.stop_periodic_calls()
        self._reports.withdraw(self._service.client(timeout=SHORT_CALL_SECONDS))
        super().cleanup_host()

    @internals.build_and_run_instance.override
    def _build_with_hand_off(self, *args: Any, **kwargs: Any) -> None:
        call = internals.build_and_run_instance.arguments(*args, **kwargs)
        with self._ports.receiving(call["instance"].uuid, call["filter_properties"]):
            internals.build_and_run_instance(self, *args, **kwargs)

    @internals.build_networks_for_instance.override
    def _set_up_networks(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        if hand_off := self._ports.hand_off(instance.uuid):
            return self._ports.finish_async(context, instance, hand_off)
        allocated = instance.system_metadata.get(internals.NETWORK_ALLOCATED) == "True"
        if not (allocated and _is_ours(instance)):
            return internals.build_networks_for_instance(self, context, instance, *args, **kwargs)
        # The ports exist, but the service was down. Nova binds them, and needs their providers.
        call = internals.build_networks_for_instance.arguments(context, instance, *args, **kwargs)
        self.network_api.setup_instance_network_on_host(
            context, instance, self.host, provider_mappings=call["resource_provider_mapping"]
        )
        info = self.network_api.get_instance_nw_info(context, instance)
        vifs.update_mac_addresses(context, instance, info)
        return info

    def external_instance_event(self, context: Any, instances: Any, events: Any) -> None:
        self._ports.handle_events(context, instances, events)

    @internals.deallocate_network.override
    def _deallocate_or_leave_debt(
        self, context: Any, instance: Any, requested_networks: Any = None
    ) -> None:
        """If Neutron refuses to free a port, the port becomes a debt and the delete goes on."""
        if instance.task_state != task_states.DELETING or not _is_ours(instance):
            internals.deallocate_network(self, context, instance, requested_networks)
            return
        requested_networks = requested_networks or self._ports_to_preserve(context, instance)
        try:
            internals.deallocate_network(self, context, instance, requested_networks)
        except Exception as refusal:
            client, sighting = self._service.client(context), translate.sighting(instance)
            try:
                # A release can take seconds, so it is sent only to a service that can write.
                brief_calls.within(
                    MOMENT_SECONDS, self._service.client(timeout=MOMENT_SECONDS).ping
                )
                brief_calls.within(CALL_SECONDS, lambda: client.release(instance.uuid, sighting))
            except PortError:
                raise refusal from None
            LOG.warning(
                "Nova could not free the server's ports, so the port service will free them. %s",
                refusal,
                instance=instance,
            )
            vifs.delete_all(context, instance)

    def _ports_to_preserve(self, context: Any, instance: Any) -> Any:
        """Nova knows the user's ports from its info cache, and deletes them if that was emptied."""
        client = self._service.client(context, SHORT_CALL_SECONDS)
        try:
            ports = brief_calls.within(SHORT_CALL_SECONDS, lambda: client.show(instance.uuid)).ports
        except PortError:
            return None
        return objects.NetworkRequestList(
            objects=[
                objects.NetworkRequest(network_id=each.port.network_id, port_id=each.port.id)
                for each in ports
                if decisions.is_users(each, translate.sighting(instance).ports)
            ]
        )

    @internals.update_resource_tracker.override
    def _free_pci_devices_when_offloaded(self, context: Any, instance: Any) -> None:
        """A server that is shelved soon after a live migration would keep its virtual function."""
        internals.update_resource_tracker(self, context, instance)
        if instance.vm_state == vm_states.SHELVED_OFFLOADED and self.rt.pci_tracker:
            self.rt.free_pci_device_allocations_for_instance(context, instance)

    @internals.attach_interface.override
    def _attach_and_update_ledger(self, context: Any, instance: Any, *args: Any) -> Any:
        vif = internals.attach_interface(self, context, instance, *args)
        self._update_ledger(context, instance)
        return vif

    @internals.detach_interface.override
    def _detach_and_update_ledger(self, context: Any, instance: Any, *args: Any) -> None:
        internals.detach_interface(self, context, instance, *args)
        self._update_ledger(context, instance)

    def _update_ledger(self, context: Any, instance: Any) -> None:
        if not _is_ours(instance):
            return
        client = self._service.client(context, SHORT_CALL_SECONDS)
        sighting = translate.sighting(instance)
        try:
            brief_calls.within(MOMENT_SECONDS, lambda: client.follow(instance.uuid, sighting))
        except PortError as error:
            LOG.info(
                "The ledger could not be told of the server's ports. The sweep will update it. %s",
                error.message,
                instance=instance,
            )

    @internals.fill_provider_mapping_based_on_allocs.override
    def _map_providers_for_revert(self, context: Any, allocations: Any, request_spec: Any) -> Any:
        """The revert of a resize must find the providers of the source host."""
        if request_spec and request_spec.maps_requested_resources:
            present = {
                trait
                for provider in allocations
                for trait in self.reportclient.get_provider_traits(context, provider).traits
            }
            for group in request_spec.requested_resources:
                group.required_traits = decisions.traits_for_revert(group.required_traits, present)
        return internals.fill_provider_mapping_based_on_allocs(
            self, context, allocations, request_spec
        )
