"""Every private name and literal of Nova's that the drop-ins use, and the check of them at start.

No other module spells a private name of Nova's. To use one more, declare it here. This module
imports Nova only when it calls or checks something.
"""

import inspect
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

RELEASES = range(29, 35)
"""The major versions of Nova in which the drop-ins run."""


@dataclass(frozen=True)
class Method:
    """A method that we call or override. Calling this object runs Nova's own code.

    `hidden` says that a decorator may hide the parameters, which only the source then shows.
    """

    path: str
    parameters: str
    releases: range = RELEASES
    hidden: bool = False

    def __call__(self, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
        return pkgutil.resolve_name(self.path)(receiver, *args, **kwargs)

    def override(self, function: Callable[..., Any]) -> Any:
        """A decorator that puts the function into its class under Nova's name."""
        return _Override(self.path.rpartition(".")[2], function)

    def arguments(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The arguments of a call by name, whether Nova passed them by position or by keyword."""
        call = inspect.signature(pkgutil.resolve_name(self.path)).bind(None, *args, **kwargs)
        call.apply_defaults()
        return dict(list(call.arguments.items())[1:])

    def difference(self, function: Any) -> str | None:
        found = ", ".join(list(inspect.signature(function).parameters)[1:])
        if found == self.parameters or (self.hidden and found == "kwargs"):
            return None
        return f"{self.path} takes ({found}), but ({self.parameters}) was expected"


@dataclass(frozen=True)
class _Override:
    name: str
    function: Callable[..., Any]

    def __set_name__(self, owner: type, our_name: str) -> None:
        delattr(owner, our_name)
        setattr(owner, self.name, self.function)


@dataclass(frozen=True)
class Literal:
    """A string or attribute name that Nova has no constant for, and a function that uses it."""

    path: str
    text: str
    releases: range = RELEASES

    def difference(self, function: Any) -> str | None:
        if self.text in _words(inspect.unwrap(function).__code__):
            return None
        return f"{self.path} no longer uses {self.text!r}"


def _words(value: Any) -> Iterator[Any]:
    """The constants and names in compiled code, which is there even if the source is not."""
    if isinstance(value, CodeType):
        value = value.co_consts + value.co_names
    if isinstance(value, tuple | frozenset):
        for each in value:
            yield from _words(each)
    else:
        yield value


EXPECTED: list[Method | Literal] = []


def differences(release: int, find: Callable[[str], Any] = pkgutil.resolve_name) -> list[str]:
    """How Nova differs from what this module declares. `find` returns the function at a path."""
    found = []
    for expected in (each for each in EXPECTED if release in each.releases):
        try:
            function = find(expected.path)
        except (ImportError, AttributeError):
            found.append(f"{expected.path} does not exist")
        else:
            if difference := expected.difference(function):
                found.append(difference)
    return list(dict.fromkeys(found))


def _method(
    path: str, parameters: str, releases: range = RELEASES, *, hidden: bool = False
) -> Method:
    EXPECTED.append(method := Method(path, parameters, releases, hidden))
    return method


def _literals(path: str, *texts: str) -> tuple[str, ...]:
    EXPECTED.extend(Literal(path, text) for text in texts)
    return texts


def _literal(path: str, text: str) -> str:
    return _literals(path, text)[0]


_CONDUCTOR = "nova.conductor.manager:ConductorManager"
_TASKS = "nova.conductor.manager:ComputeTaskManager"
_COMPUTE = "nova.compute.manager:ComputeManager"
_COMPUTE_RPC = "nova.compute.rpcapi:ComputeAPI"
_NETWORK = "nova.network.neutron:API"
_DB = "nova.db.main.api"
_FROM_34 = range(34, RELEASES.stop)

# Private methods of nova-conductor.

wait_for_in_progress_tasks = _method(
    f"{_CONDUCTOR}._wait_for_in_progress_tasks", "timeout", _FROM_34
)
cold_migrate = _method(
    f"{_TASKS}._cold_migrate",
    "context, instance, flavor, filter_properties, clean_shutdown, request_spec, host_list",
)
live_migrate = _method(
    f"{_TASKS}._live_migrate",
    "context, instance, scheduler_hint, block_migration, disk_over_commit, request_spec",
)
allocate_for_evacuate_dest_host = _method(
    f"{_TASKS}._allocate_for_evacuate_dest_host", "context, instance, host, request_spec"
)
cleanup_when_reschedule_fails = _method(
    f"{_TASKS}._cleanup_when_reschedule_fails",
    "context, instance, exception, legacy_request_spec, requested_networks",
)
set_vm_state_and_notify = _method(
    f"{_TASKS}._set_vm_state_and_notify",
    "context, instance_uuid, method, updates, ex, request_spec",
)
bury_in_cell0 = _method(
    f"{_TASKS}._bury_in_cell0",
    "context, request_spec, exc, build_requests, instances, block_device_mapping, tags",
)
create_block_device_mapping = _method(
    f"{_TASKS}._create_block_device_mapping", "cell, flavor, instance_uuid, block_device_mapping"
)
create_tags = _method(f"{_TASKS}._create_tags", "context, instance_uuid, tags")

# Private methods of nova-compute.

build_and_run_instance = _method(
    f"{_COMPUTE}._build_and_run_instance",
    "context, instance, image, injected_files, admin_password, requested_networks, "
    "security_groups, block_device_mapping, node, limits, filter_properties, request_spec, "
    "accel_uuids",
)
build_networks_for_instance = _method(
    f"{_COMPUTE}._build_networks_for_instance",
    "context, instance, requested_networks, security_groups, resource_provider_mapping, "
    "network_arqs",
)
deallocate_network = _method(
    f"{_COMPUTE}._deallocate_network", "context, instance, requested_networks"
)
update_resource_tracker = _method(f"{_COMPUTE}._update_resource_tracker", "context, instance")
attach_interface = _method(
    f"{_COMPUTE}._attach_interface", "context, instance, network_id, port_id, requested_ip, tag"
)
allocate_port_resource_for_instance = _method(
    f"{_COMPUTE}._allocate_port_resource_for_instance",
    "context, instance, pci_reqs, request_groups, request_level_params",
)
detach_interface = _method(f"{_COMPUTE}._detach_interface", "context, instance, port_id")
fill_provider_mapping_based_on_allocs = _method(
    f"{_COMPUTE}._fill_provider_mapping_based_on_allocs", "context, allocations, request_spec"
)

# Private methods of Nova's client for Neutron.

delete_nic_metadata = _method(f"{_NETWORK}._delete_nic_metadata", "instance, vif")
get_port_pci_dev = _method(f"{_NETWORK}._get_port_pci_dev", "instance, port")
get_pci_device_profile = _method(f"{_NETWORK}._get_pci_device_profile", "pci_dev")
get_physnet_tunneled_info = _method(
    f"{_NETWORK}._get_physnet_tunneled_info", "context, neutron, net_id"
)
build_network_info_model = _method(
    f"{_NETWORK}._build_network_info_model",
    "context, instance, networks, port_ids, admin_client, preexisting_port_ids, refresh_vif_id, "
    "force_refresh",
)
build_vif_model = _method(
    f"{_NETWORK}._build_vif_model",
    "context, client, current_neutron_port, networks, preexisting_port_ids",
)

# Public methods that we override, or whose arguments we read by name.

cast_build = _method(
    f"{_COMPUTE_RPC}.build_and_run_instance",
    "ctxt, instance, host, image, request_spec, filter_properties, admin_password, "
    "injected_files, requested_networks, security_groups, block_device_mapping, node, limits, "
    "host_list, accel_uuids",
)
cast_prep_resize = _method(
    f"{_COMPUTE_RPC}.prep_resize",
    "ctxt, instance, image, flavor, host, migration, request_spec, filter_properties, node, "
    "clean_shutdown, host_list",
)
cast_unshelve = _method(
    f"{_COMPUTE_RPC}.unshelve_instance",
    "ctxt, instance, host, request_spec, image, filter_properties, node, accel_uuids",
)
_method(
    f"{_COMPUTE_RPC}.rebuild_instance",
    "ctxt, instance, new_pass, injected_files, image_ref, orig_image_ref, orig_sys_metadata, bdms, "
    "recreate, on_shared_storage, host, node, preserve_ephemeral, migration, limits, request_spec, "
    "accel_uuids, reimage_boot_volume, target_state",
)
_method(
    f"{_COMPUTE_RPC}.check_can_live_migrate_destination",
    "ctxt, instance, destination, block_migration, disk_over_commit, migration, limits",
)
_method(
    "nova.scheduler.client.query:SchedulerQueryClient.select_destinations",
    "context, spec_obj, instance_uuids, return_objects, return_alternates",
)
_method(
    f"{_TASKS}.schedule_and_build_instances",
    "context, build_requests, request_specs, image, admin_password, injected_files, "
    "requested_networks, block_device_mapping, tags",
)
_method(
    f"{_TASKS}.build_instances",
    "context, instances, image, filter_properties, admin_password, injected_files, "
    "requested_networks, security_groups, block_device_mapping, legacy_bdm, request_spec, "
    "host_lists",
)
_method(
    f"{_TASKS}.live_migrate_instance",
    "context, instance, scheduler_hint, block_migration, disk_over_commit, request_spec",
)
_method(
    f"{_TASKS}.migrate_server",
    "context, instance, scheduler_hint, live, rebuild, flavor, block_migration, disk_over_commit, "
    "reservations, clean_shutdown, request_spec, host_list",
    hidden=True,
)
_literals("nova.conductor.rpcapi:ComputeTaskAPI.migrate_server", "live", "scheduler_hint")
_literals("nova.compute.api:API.resize", "filter_properties", "do_cast")
_method(f"{_TASKS}.unshelve_instance", "context, instance, request_spec")
_method(
    f"{_TASKS}.rebuild_instance",
    "context, instance, orig_image_ref, image_ref, injected_files, new_pass, orig_sys_metadata, "
    "bdms, recreate, on_shared_storage, preserve_ephemeral, host, request_spec, "
    "reimage_boot_volume, target_state",
)
_method(f"{_CONDUCTOR}.object_action", "context, objinst, objmethod, args, kwargs")
_method(f"{_CONDUCTOR}.pre_start_hook", "service_ref")
_method(f"{_CONDUCTOR}.post_start_hook", "")
_method(f"{_CONDUCTOR}.cleanup_host", "")
_method(f"{_CONDUCTOR}.graceful_shutdown", "", range(33, 34))
_method(f"{_CONDUCTOR}.graceful_shutdown", "timeout", _FROM_34)
_method(f"{_COMPUTE}.external_instance_event", "context, instances, events")
_method("nova.compute.stats:Stats.digest_stats", "stats")
_method("nova.baserpc:BaseRPCAPI.ping", "context, arg")
_method(f"{_COMPUTE}.cleanup_host", "")
_method(
    f"{_NETWORK}.allocate_for_instance",
    "context, instance, requested_networks, security_groups, bind_host_id, "
    "resource_provider_mapping, network_arqs",
)
_method(
    f"{_NETWORK}.create_resource_requests",
    "context, requested_networks, pci_requests, affinity_policy",
)
_method(f"{_NETWORK}.deallocate_port_for_instance", "context, instance, port_id")
_method(f"{_NETWORK}.get_instance_nw_info", "context, instance, kwargs")
_method(f"{_NETWORK}.migrate_instance_finish", "context, instance, migration, provider_mappings")
_method(f"{_NETWORK}.migrate_instance_start", "context, instance, migration")
_method(f"{_NETWORK}.setup_networks_on_host", "context, instance, host, teardown")
_method(
    f"{_NETWORK}.setup_instance_network_on_host",
    "context, instance, host, migration, provider_mappings",
)

# Literals.

NETWORK_ALLOCATED = _literal(build_networks_for_instance.path, "network_allocated")
NETWORK_CHANGED = _literal(f"{_COMPUTE}.external_instance_event", "network-changed")
INFO_CACHE_LOCK = _literal(f"{_NETWORK}.get_instance_nw_info", "refresh_cache-%s")
PRESERVE_ON_DELETE = _literal("nova.network.model:VIF.__init__", "preserve_on_delete")
NETWORKS_FAILED = _literal(
    f"{_COMPUTE}._build_resources", "Failed to allocate the network(s), not rescheduling."
)
DEVICE_PROFILE = _literal(f"{_TASKS}._create_and_bind_arqs", "accel:device_profile")
BUILD_EVENT = _literal(
    f"{_TASKS}._create_instance_action_for_cell0", "conductor_schedule_and_build_instances"
)
BUILD_NOTIFICATION = _literal(bury_in_cell0.path, "build_instances")
REBUILD_NOTIFICATION = _literal(f"{_TASKS}.rebuild_instance", "rebuild_server")
RETRY, RETRY_HOSTS, RETRY_ATTEMPTS, RETRY_REASON = _literals(
    "nova.scheduler.utils:populate_retry", "retry", "hosts", "num_attempts", "exc_reason"
)
ENDED_MIGRATION_STATUSES = _literals(
    f"{_DB}:migration_get_in_progress_by_host_and_node",
    *("confirmed", "reverted", "error", "failed", "completed", "cancelled", "done"),
)

# The upgrade gate learns from the reply to a ping, and from a node's statistics.
_literals("nova.service:Service.start", "baserpc", "BaseRPCAPI")
_literals("nova.compute.resource_tracker:ResourceTracker._copy_resources", "stats", "digest_stats")
# We replace these attributes with our subclasses.
_literals(f"{_CONDUCTOR}.__init__", "compute_task_mgr", "additional_endpoints")
_literals(f"{_TASKS}.__init__", "compute_rpcapi", "query_client")
_literals(f"{_COMPUTE}.__init__", "network_api")
_literals("nova.network.neutron:get_client", "ClientWrapper")
# An attach makes these calls, in this order.
_literals(attach_interface.path, "create_resource_requests", "allocate_for_instance")
# `vifs.py` and `compute/refresh.py` answer these calls to Neutron.
_literals(f"{_NETWORK}._safe_get_floating_ips", "list_floatingips")
_literals(f"{_NETWORK}._get_subnets_from_port", "list_subnets", "list_ports")
