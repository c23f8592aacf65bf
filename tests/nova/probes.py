"""What test_with_nova.py runs in a process of its own, because importing Nova changes a process."""

from nova.cmd import conductor as command  # noqa: F401, I001 - it picks the concurrency backend

import inspect
import logging
import pkgutil
import sys
import uuid
from importlib import metadata
from unittest import mock

import oslo_messaging
from nova import exception, objects, service
from nova.conductor import manager
from nova.notifications.objects.exception import ExceptionPayload

from flows.model.errors import PortError, Code
from orchestrator.nova import build_failure, internals, main, marks, translate, vifs
from orchestrator.nova.compute import manager as compute
from orchestrator.nova.compute import network_api
from orchestrator.nova.conductor import manager as conductor
from orchestrator.nova.conductor import rpc_clients, scheduling, spilling, task_manager
from orchestrator.nova.conductor.boot import Build
from orchestrator.nova.sweep import stopping
from tests.nova import samples

objects.register_all()


def differences():
    return internals.differences(int(metadata.version("nova").partition(".")[0]))


def start_conductor(replace=None):
    """The manager's module and the log. `replace` names a function of Nova's to change first."""

    def changed(self, something_else):
        return None

    with (
        mock.patch.dict(service.SERVICE_MANAGERS),
        mock.patch.object(manager.ConductorManager, "__new__", lambda cls, host: cls.__module__),
        mock.patch.object(logging.Logger, "handle") as handle,
        mock.patch(replace, changed) if replace else mock.MagicMock(),
        mock.patch.object(command, "main"),
    ):
        main.conductor()
        module = pkgutil.resolve_name(service.SERVICE_MANAGERS["nova-conductor"])(host="h")
    return module, [call.args[0].getMessage() for call in handle.call_args_list]


def overrides():
    """Each method of ours that hides one of Nova's, with whether it is checked at start."""
    checked = {each.path for each in internals.EXPECTED if isinstance(each, internals.Method)}
    found = {}
    for module in (compute, network_api, conductor, rpc_clients, task_manager, vifs):
        for _, ours in inspect.getmembers(module, inspect.isclass):
            base = ours.__base__
            if ours.__module__ == module.__name__ and base.__module__.startswith("nova."):
                for name, value in vars(ours).items():
                    if inspect.isfunction(value) and name != "__init__" and hasattr(base, name):
                        path = f"{base.__module__}:{base.__name__}.{name}"
                        found[path] = path in checked
    return found


def block_device_fields_to_store():
    stored = objects.BlockDeviceMapping(device_name=None, boot_index=0, source_type="image")
    stored.obj_reset_changes()
    request = objects.BuildRequest(
        block_device_mappings=objects.BlockDeviceMappingList(objects=[stored])
    )
    return [each.obj_get_changes() for each in stopping._new_block_devices(None, request)]


def report_of_an_error_that_was_never_raised():
    error, seen = translate.nova_error(samples.error(Code.HOLD_EXPIRED)), []
    build_failure.while_handling(
        error,
        lambda: seen.extend(
            [ExceptionPayload.from_exception(error).exception_message, bool(sys.exc_info()[2])]
        ),
    )
    return seen


def spec_for_the_scheduler(constraints, skip):
    spec = objects.RequestSpec(
        ignore_hosts=["source"], request_level_params=objects.RequestLevelParams()
    )
    copy = translate.constrained(spec, constraints, skip)
    return {
        "original": spec.ignore_hosts,
        "ignored": copy.ignore_hosts,
        "aggregates": copy.requested_destination.aggregates,
        "groups": {each.requester_id: each.resources for each in copy.requested_resources},
    }


def required_traits(constraints):
    spec = objects.RequestSpec(request_level_params=objects.RequestLevelParams())
    return [sorted(each.root_required) for each in (translate.constrained(spec, constraints), spec)]


def schedule(first, checked, free, aggregates, moving, bare_metal):
    """The host or the fault, from a scheduler that has room on the hosts in `free`."""

    def fitting(spec):
        wanted = spec.requested_destination.aggregates if "requested_destination" in spec else ()
        return [
            host
            for host in free
            if host not in spec.ignore_hosts and all(host in aggregates[each] for each in wanted)
        ]

    def select(spec):
        if not fitting(spec):
            raise exception.NoValidHost(reason="")
        return fitting(spec)[0]

    spec = objects.RequestSpec(ignore_hosts=[], request_level_params=objects.RequestLevelParams())
    ports = mock.Mock()
    ports.check_constraints.side_effect = [checked or PortError(Code.UNAVAILABLE, "No answer.")]
    computes = [(host, 0) for host in free]
    with (
        mock.patch.object(scheduling, "any_host", lambda _, spec: fitting(spec) or None),
        mock.patch.object(scheduling, "is_bare_metal", return_value=bare_metal),
        mock.patch.object(scheduling.versions, "of_computes", return_value=computes),
    ):
        try:
            recheck = scheduling.Recheck(None, ports, moving)
            return scheduling.schedule_within(select, spec, first, recheck=recheck)
        except exception.NoValidHost as error:
            return error.format_message().strip()


def spill(hand_off, bare_metal, other_host, placement_answers):
    """For a server that does not fit on a1: its host, `claim_lost`, and the scheduler's claims."""
    build, hosts = Build(mock.Mock(server=hand_off.server)), [mock.Mock(service_host="a1")]
    room = mock.Mock(**{"fits.return_value": [False], "hosts_to_avoid.return_value": ["a1"]})
    spec = objects.RequestSpec(ignore_hosts=[], request_level_params=objects.RequestLevelParams())
    with (
        mock.patch.object(scheduling, "any_host", return_value=other_host),
        mock.patch.object(scheduling, "is_bare_metal", return_value=bare_metal),
        mock.patch.object(spilling.query, "SchedulerQueryClient") as scheduler,
    ):
        build.ports.drop_claim.return_value = placement_answers
        claim = scheduler().select_destinations
        claim.return_value = [[mock.Mock(service_host=other_host)]]
        spilling.spread(None, spec, hand_off, room, [build], [hosts])
    return hosts[0].service_host, build.claim_lost, claim.call_count


def physical_networks_of_a_second_scheduling(hand_off):
    with mock.patch("nova.network.neutron.get_client", return_value=None):
        cache = objects.InstanceInfoCache(network_info=vifs.network_info(None, hand_off))
    tasks, ports = mock.MagicMock(), mock.Mock()
    ports.read.return_value = hand_off
    stored, mapping = objects.RequestSpec(), mock.Mock(cell_mapping=None)
    with (
        mock.patch.object(scheduling, "CONF"),
        mock.patch.object(scheduling.baserpc, "BaseAPI"),
        mock.patch.object(scheduling.scheduler_utils, "setup_instance_group"),
        mock.patch.object(objects.InstanceMapping, "get_by_instance_uuid", return_value=mapping),
        mock.patch.object(objects.RequestSpec, "get_by_instance_uuid", return_value=stored),
    ):
        instance = objects.Instance(uuid=str(uuid.uuid4()), info_cache=cache)
        scheduling.schedule_again(
            tasks, ports, None, instance, objects.RequestSpec(), [], use_stored_spec=True
        )
    spec = tasks.stock_query_client.select_destinations.call_args.args[1]
    return sorted(spec.network_metadata.physnets)


def nics_after_a_round_trip(*nics):
    """What a compute gets if a reschedule takes stock's path. One port has a PCI request."""
    asked = objects.NetworkRequestList(objects=[objects.NetworkRequest(**each) for each in nics])
    pci = [
        objects.InstancePCIRequest(requester_id=samples.SRIOV_PORT, request_id=samples.PCI_REQUEST)
    ]
    instance = mock.Mock(pci_requests=objects.InstancePCIRequests(requests=pci))
    request = translate.request(
        mock.Mock(roles=[]), instance, objects.RequestSpec(scheduler_hints={}), asked, count=1
    )
    return [
        {key: str(value) for key, value in each.obj_get_changes().items() if value}
        for each in translate.networks(request, instance) or ()
    ]


def ownership_after_the_info_cache(hand_off, marked=()):
    with mock.patch("nova.network.neutron.get_client", return_value=None):
        cache = objects.InstanceInfoCache(network_info=vifs.network_info(None, hand_off))
    instance = objects.Instance(vm_state="active", host="a1", project_id="p", info_cache=cache)
    instance.system_metadata = {marks.USERS_PORT + each: "True" for each in marked}
    return translate.sighting(instance).ports


def error_of_a_live_migration_check(remote_traceback):
    """A stock compute's error from Neutron arrives as a RemoteError."""
    error = oslo_messaging.RemoteError("ServiceUnavailable", "503", remote_traceback)
    stock = rpc_clients.ComputeAPI.__base__
    with mock.patch.object(stock, "check_can_live_migrate_destination", side_effect=error):
        client = rpc_clients.ComputeAPI.__new__(rpc_clients.ComputeAPI)
        try:
            client.check_can_live_migrate_destination(None, None, "a2")
        except Exception as raised:
            return type(raised).__name__
