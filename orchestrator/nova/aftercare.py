"""What the upgraded compute does for a server's ports after its boot, where Nova falls short."""

from typing import Any

from nova import objects
from nova.compute import manager, task_states, vm_states
from oslo_log import log

from flows.model.errors import PortError
from flows.model.traits import PHYSNET_TRAIT
from orchestrator.nova import translate, vifs
from orchestrator.nova.link import Link

LOG = log.getLogger(__name__)

BRIEF_SECONDS = 2.0


class AftercareManager(manager.ComputeManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._link = Link()

    def _deallocate_network(
        self, context: Any, instance: Any, requested_networks: Any = None
    ) -> None:
        """What Neutron will not free now becomes a debt, and the delete goes on."""
        deleting = instance.task_state == task_states.DELETING
        if deleting and not requested_networks:
            requested_networks = self._users_ports(context, instance)
        try:
            super()._deallocate_network(context, instance, requested_networks)
        except Exception as refused:
            if not deleting:
                raise
            try:
                self._link.client(context).release(instance.uuid, translate.sighting(instance))
            except PortError:
                raise refused from None
            LOG.warning("The port service will free its ports: %s", refused, instance=instance)
            vifs.clear(context, instance)

    def _users_ports(self, context: Any, instance: Any) -> Any:
        """Nova knows them only from its info cache, and deletes them if that was ever emptied."""
        if translate.MARK not in instance.system_metadata or not self._link.answering():
            return None
        try:
            ports = self._link.client(context, BRIEF_SECONDS).show(instance.uuid).ports
        except PortError:
            return None
        return objects.NetworkRequestList(
            objects=[
                objects.NetworkRequest(network_id=each.port.network_id, port_id=each.port.id)
                for each in ports
                if not each.owned
            ]
        )

    def _update_resource_tracker(self, context: Any, instance: Any) -> None:
        """Shelved soon after a live migration, a server would keep this host's virtual function."""
        super()._update_resource_tracker(context, instance)
        if instance.vm_state == vm_states.SHELVED_OFFLOADED and self.rt.pci_tracker:
            self.rt.free_pci_device_allocations_for_instance(context, instance)

    def _attach_interface(self, context: Any, instance: Any, *args: Any) -> Any:
        vif = super()._attach_interface(context, instance, *args)
        self._tell_of_ports(context, instance)
        return vif

    def _detach_interface(self, context: Any, instance: Any, *args: Any) -> None:
        super()._detach_interface(context, instance, *args)
        self._tell_of_ports(context, instance)

    def _tell_of_ports(self, context: Any, instance: Any) -> None:
        try:
            self._link.client(context, BRIEF_SECONDS).follow(
                instance.uuid, translate.sighting(instance)
            )
        except PortError as error:
            LOG.info(
                "The sweep will bring its record up to date: %s", error.message, instance=instance
            )

    def _fill_provider_mapping_based_on_allocs(
        self, context: Any, allocations: Any, request_spec: Any
    ) -> Any:
        """A revert must find the source's providers, though Neutron names another rack's trait."""
        if request_spec and request_spec.maps_requested_resources:
            present = {
                trait
                for provider in allocations
                for trait in self.reportclient.get_provider_traits(context, provider).traits
            }
            for group in request_spec.requested_resources:
                group.required_traits = {
                    trait
                    for trait in group.required_traits
                    if trait in present or not trait.startswith(PHYSNET_TRAIT)
                }
        return super()._fill_provider_mapping_based_on_allocs(context, allocations, request_spec)
