"""nova-compute's manager. It takes ports that are already created or bound, and does the rest."""

from typing import Any

from nova import objects
from nova.compute import manager, stats, task_states, vm_states
from oslo_log import log

from flows.model import Constraints, Nic
from orchestrator.monitoring.nova import KEY, Question, release
from orchestrator.nova import internals, marks, translate, vifs
from orchestrator.nova.compute import decisions
from orchestrator.nova.compute.attachments import Attachment, request_groups
from orchestrator.nova.compute.ports import ComputePorts
from orchestrator.nova.compute.readdressing import ReaddressingAPI
from orchestrator.nova.ports import Ports
from orchestrator.nova.rollout import serves_attachments
from orchestrator.nova.services import Services, ask_conductor

LOG = log.getLogger(__name__)


def _is_ours(instance: Any) -> bool:
    return marks.KEY in instance.system_metadata


def _has_sweep(context: Any) -> bool:
    try:
        return ask_conductor(context, Question()) is not None
    except Exception:  # kombu's and the sockets' own errors come through as well.
        return False


class _Stats(stats.Stats):
    """A node's statistics, which tell the upgrade gate that its compute is upgraded."""

    def digest_stats(self, from_driver: Any) -> None:
        super().digest_stats(from_driver)
        self[KEY] = self[marks.KEEPERS] = release()


class ComputeManager(manager.ComputeManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.rt.stats.default_factory = _Stats
        self.services = Services(cache_seconds=0)  # What a compute reads goes to a guest.
        self.network_api = ReaddressingAPI(self.services)
        handle_events = super().external_instance_event
        self.ports = ComputePorts(self.services, self.network_api, handle_events)

    def cleanup_host(self) -> None:
        self.services.listener.stop()
        super().cleanup_host()

    @internals.build_and_run_instance.override
    def _build_with_hand_off(self, *args: Any, **kwargs: Any) -> None:
        call = internals.build_and_run_instance.arguments(*args, **kwargs)
        with self.ports.receiving(call["instance"].uuid, call["filter_properties"]):
            internals.build_and_run_instance(self, *args, **kwargs)

    @internals.build_networks_for_instance.override
    def _set_up_networks(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        if hand_off := self.ports.hand_off(instance.uuid):
            return self.ports.finish_async(context, instance, hand_off)
        if not _is_ours(instance):
            return internals.build_networks_for_instance(self, context, instance, *args, **kwargs)
        # A stock conductor has rescheduled it. Nova binds the ports, and needs their providers.
        instance.system_metadata[internals.NETWORK_ALLOCATED] = "True"
        call = internals.build_networks_for_instance.arguments(context, instance, *args, **kwargs)
        self.network_api.setup_instance_network_on_host(
            context, instance, self.host, provider_mappings=call["resource_provider_mapping"]
        )
        info = self.network_api.get_instance_nw_info(context, instance)
        vifs.update_mac_addresses(context, instance, info)
        return info

    def external_instance_event(self, context: Any, instances: Any, events: Any) -> None:
        self.ports.handle_events(context, instances, events)

    @internals.deallocate_network.override
    def _deallocate_or_leave_to_sweep(
        self, context: Any, instance: Any, requested_networks: Any = None
    ) -> None:
        """If Neutron refuses to free a port, the delete goes on, and the sweep frees it later."""
        if instance.task_state != task_states.DELETING:
            internals.deallocate_network(self, context, instance, requested_networks)
            return
        try:
            requested_networks = requested_networks or self._ports_to_preserve(context, instance)
            internals.deallocate_network(self, context, instance, requested_networks)
        except Exception as refusal:
            if not (_is_ours(instance) and _has_sweep(context)):
                raise
            LOG.warning(
                "Nova could not free the server's ports, so the sweep will free them. %s",
                refusal,
                instance=instance,
            )

    def _ports_to_preserve(self, context: Any, instance: Any) -> Any:
        """Nova knows the user's ports from its info cache, and deletes them if that was emptied."""
        known = {vif["id"] for vif in instance.get_network_info() if vif["preserve_on_delete"]}
        if not (forgotten := marks.users_ports(instance.system_metadata) - known):
            return None
        # Nova unbinds each of these without a check, and another device may have it by now.
        found = self.network_api.list_ports(context, device_id=instance.uuid)["ports"]
        attached = forgotten.intersection(port["id"] for port in found)
        return objects.NetworkRequestList(
            objects=[objects.NetworkRequest(port_id=each) for each in sorted(attached)]
        )

    @internals.update_resource_tracker.override
    def _free_pci_devices_when_offloaded(self, context: Any, instance: Any) -> None:
        """A server that is shelved soon after a live migration would keep its virtual function."""
        internals.update_resource_tracker(self, context, instance)
        # The server can already be unshelved, and Nova has yet to clear its host. So wait for
        # the tracker's lock again only if there is a device to free.
        held = self.rt.pci_tracker and self.rt.pci_tracker.allocations.get(instance.uuid)
        if held and instance.vm_state == vm_states.SHELVED_OFFLOADED:
            self.rt.free_pci_device_allocations_for_instance(context, instance)

    @internals.attach_interface.override
    def _attach_with_graphs(self, context: Any, instance: Any, *args: Any) -> Any:
        network_id, port_id, address, tag = args
        addresses = (str(address),) if address else ()
        nic = Nic(network_id=network_id, port_id=port_id, fixed_ips=addresses, tag=tag)
        host = self.driver.network_binding_host_id(context, instance)  # Ironic binds by itself.
        current = self.network_api.current
        with Attachment(self, context, instance, nic, host) as attachment:
            current.attachment = attachment if host and serves_attachments(instance) else None
            attachment.callback(setattr, current, "attachment", None)
            vif = internals.attach_interface(self, context, instance, *args)
        marks.set_users_port(context, instance, port_id, True)
        self._note_ports(context, instance)
        return vif

    @internals.allocate_port_resource_for_instance.override
    def _claim_for_attach(self, context: Any, instance: Any, pci_reqs: Any, *args: Any) -> Any:
        claim = internals.allocate_port_resource_for_instance(
            self, context, instance, pci_reqs, *args
        )
        if (attachment := self.network_api.current.attachment) and attachment.prepared:
            attachment.claimed(pci_reqs, *claim)
        return claim

    @internals.detach_interface.override
    def _detach_and_note(self, context: Any, instance: Any, port_id: str) -> None:
        internals.detach_interface(self, context, instance, port_id)
        self._note_ports(context, instance)

    def _note_ports(self, context: Any, instance: Any) -> None:
        if _is_ours(instance):
            Ports(self.services, context, instance.uuid).note_ports(translate.sighting(instance))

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
        try:
            return internals.fill_provider_mapping_based_on_allocs(
                self, context, allocations, request_spec
            )
        except ValueError:  # Nova would put the server in ERROR.
            return self._claim_missing_guarantees(context, allocations, request_spec.instance_uuid)

    def _claim_missing_guarantees(self, context: Any, allocations: Any, server: str) -> Any:
        """The server lacked a port's resources before the resize. Returns the provider mapping."""
        instance = objects.Instance.get_by_uuid(context, server, ["info_cache", "system_metadata"])
        ports = Ports(self.services, context, server)
        ports.recall(translate.sighting(instance))
        wanted = ports.read().constraints.groups
        mapping = decisions.providers_that_hold(
            wanted,
            {provider: held["resources"] for provider, held in allocations.items()},
            lambda provider: self.reportclient.get_provider_traits(context, provider).traits,
        )
        missing = Constraints(groups=tuple(each for each in wanted if each.id not in mapping))
        no_devices = objects.InstancePCIRequests(requests=[])
        claimed, _ = internals.allocate_port_resource_for_instance(
            self, context, instance, no_devices, *request_groups(missing)
        )
        return mapping | (claimed or {})
