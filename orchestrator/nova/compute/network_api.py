"""nova-compute's client for Neutron, with our attach and detach, and with patience in a move."""

import contextlib
import threading
from typing import Any

from nova.compute import task_states, vm_states
from nova.compute import utils as compute_utils
from nova.network import neutron
from oslo_log import log

from flows import compute
from flows.model.errors import PortError
from flows.operation import perform
from orchestrator.nova import internals, marks, outages
from orchestrator.nova.compute import attachments, runs
from orchestrator.nova.compute.refresh import OneRefresh
from orchestrator.nova.rollout import serves_attachments
from orchestrator.nova.services import CONF, Services

LOG = log.getLogger(__name__)

ZONE_SECONDS = 15.0
LEAVING = task_states.RESIZE_PREP, task_states.SHELVING, task_states.SHELVING_OFFLOADING
MOVING = task_states.MIGRATING, task_states.RESIZE_MIGRATED, task_states.RESIZE_FINISH


def _patient(name: str) -> Any:
    """Nova's method of this name. It waits out an outage if a task has a guest to lose."""

    def method(self: Any, context: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        busy = instance.task_state or instance.vm_state == vm_states.RESIZED
        at_risk = instance.vm_state not in (vm_states.BUILDING, vm_states.SHELVED_OFFLOADED)
        # A live migration removes the source's bindings after its task has ended.
        waits = at_risk and (busy or name != "get_instance_nw_info")
        with outages.waited_out() if waits else contextlib.nullcontext():
            return getattr(neutron.API, name)(self, context, instance, *args, **kwargs)

    return method


def _is_leaving(instance: Any) -> bool:
    """Whether this host stops the guest, or removes what a cold migration has left of it."""
    if instance.vm_state == vm_states.RESIZED and not instance.task_state:
        return bool(instance.host != CONF.host)
    return instance.task_state in LEAVING


def _is_moving(instance: Any) -> bool:
    return instance.task_state in MOVING or instance.vm_state == vm_states.SHELVED_OFFLOADED


class _ThisThread(threading.local):
    attachment: attachments.Attachment | None = None
    refresh: OneRefresh | None = None


class NetworkAPI(neutron.API):
    def __init__(self, services: Services) -> None:
        super().__init__()
        self.services, self.current = services, _ThisThread()

    get_instance_nw_info = _patient("get_instance_nw_info")
    migrate_instance_start = _patient("migrate_instance_start")
    setup_networks_on_host = _patient("setup_networks_on_host")
    setup_instance_network_on_host = _patient("setup_instance_network_on_host")

    @internals.build_network_info_model.override
    def _refresh_with_fewer_calls(self, *args: Any, **kwargs: Any) -> Any:
        call = internals.build_network_info_model.arguments(*args, **kwargs)
        client = call["admin_client"] or neutron.get_client(call["context"], admin=True)
        call["admin_client"] = self.current.refresh = refresh = OneRefresh(client)
        instance, event = call["instance"], bool(call["refresh_vif_id"])
        try:
            # A move reads the networks once, just before its guest starts.
            if _is_moving(instance) if event else _is_leaving(instance):
                refresh.list_ports(tenant_id=instance.project_id, device_id=instance.uuid)
                if event:
                    refresh.list_floatingips()
                # The move's other host may have stored newer facts during those calls.
                compute_utils.refresh_info_cache_for_instance(call["context"], instance)
                if refresh.confirm(known := instance.get_network_info(), floating_ips=event):
                    return known
            return internals.build_network_info_model(self, **call)
        finally:
            self.current.refresh = None

    @internals.get_physnet_tunneled_info.override
    def _physnet_from_refresh(self, context: Any, client: Any, net_id: str) -> Any:
        client = self.current.refresh or client
        return internals.get_physnet_tunneled_info(self, context, client, net_id)

    def migrate_instance_finish(
        self, context: Any, instance: Any, migration: Any, *args: Any, **kwargs: Any
    ) -> None:
        with outages.waited_out():
            super().migrate_instance_finish(context, instance, migration, *args, **kwargs)
        if not migration.is_live_migration:
            return
        run = runs.start(self.services, context, instance, "name_zone", seconds=ZONE_SECONDS)
        try:
            zone, project = instance.availability_zone, instance.project_id
            perform(run, compute.name_zone, zone=zone, project_id=project)
        except PortError as error:  # The guest has arrived, so the migration must go on.
            LOG.warning("A port may still name the old zone. %s", error.message, instance=instance)

    def create_resource_requests(self, *args: Any, **kwargs: Any) -> Any:
        stock, attachment = super().create_resource_requests, self.current.attachment
        if not (attachment and (prepared := attachment.prepare())):
            return stock(*args, **kwargs)
        if prepared.ports[0].port.needs_pci:
            stock(*args, **kwargs)  # It adds the PCI request to one of its arguments.
        return None, *attachments.request_groups(prepared.constraints)

    def allocate_for_instance(self, *args: Any, **kwargs: Any) -> Any:
        if (attachment := self.current.attachment) and attachment.prepared:
            return attachment.bind()
        return super().allocate_for_instance(*args, **kwargs)

    def deallocate_port_for_instance(self, context: Any, instance: Any, port_id: str) -> Any:
        held = None
        if serves_attachments(instance):
            held = attachments.detach(self.services, self, context, instance, port_id)
        if held is None:
            _, held = super().deallocate_port_for_instance(context, instance, port_id)
        marks.set_users_port(context, instance, port_id, False)
        return instance.get_network_info(), held
