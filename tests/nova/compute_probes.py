"""Run the upgraded compute's manager, with mocks in place of Nova's own code and the services."""

from tests.nova import probes  # noqa: F401, I001 - it must import Nova first

import contextlib
import datetime
import threading
from unittest import mock

from neutronclient.common import exceptions as neutron_errors
from nova import objects
from nova.compute import manager
from nova.network import model
from oslo_utils import timeutils

from flows.model.resources import Net
from orchestrator.nova import marks, vifs
from orchestrator.nova.compute import manager as compute
from orchestrator.nova.compute import ports as compute_ports
from orchestrator.nova.compute.network_api import NetworkAPI
from orchestrator.rpc import wire
from tests.nova import samples

SERVER = "11111111-1111-4111-8111-111111111111"
PORTS = [f"2222222{number}-2222-4222-8222-222222222222" for number in range(2)]
NETWORKS = (Net(id="n", name="net", project_id="p"),)


@contextlib.contextmanager
def running(**novas):
    """Yield our manager. `novas` replaces methods of Nova's manager."""
    with (
        mock.patch.multiple(manager.ComputeManager, __init__=lambda self: None, **novas),
        mock.patch.multiple(manager.ComputeManager, create=True, host="a1", rt=mock.Mock()),
        mock.patch.object(compute, "ReaddressingAPI"),
        mock.patch.object(compute, "Services"),
        mock.patch("nova.network.neutron.get_client"),
        mock.patch.object(vifs, "save_info_cache"),
    ):
        yield compute.ComputeManager()


def server(ours=True, waited=0, **fields):
    filled = timeutils.utcnow() - datetime.timedelta(seconds=waited)
    return objects.Instance(
        uuid=SERVER,
        host="a1",
        project_id="p",
        vm_state="active",
        system_metadata={marks.KEY: "bind"} if ours else {},
        info_cache=objects.InstanceInfoCache(network_info=model.NetworkInfo(), updated_at=filled),
        **fields,
    )


def build(instance, given, finish):
    """Return the network info of a build with this hand-off."""
    found = []

    def stock_build(self, context, instance, filter_properties):
        found.extend(self._build_networks_for_instance(context, instance, None, [], None, {}))

    with (
        running(
            _build_and_run_instance=stock_build,
            _build_networks_for_instance=lambda *_: ["made by Nova"],
        ) as ours,
        mock.patch.object(compute_ports.compute, "finish", finish),
    ):
        ours._build_and_run_instance(mock.Mock(), instance, {marks.KEY: wire.encode(given)})
    return found


def bind_after_a_stock_conductors_reschedule():
    """It sends no hand-off, and the last compute has noted that the server has no ports."""
    instance = server()
    instance.system_metadata["network_allocated"] = "False"
    with running() as host:
        host.network_api.get_instance_nw_info.return_value = [{"vnic_type": "normal"}]
        info = host._build_networks_for_instance(mock.Mock(), instance, None, [], None, {})
        return len(info), host.network_api.setup_instance_network_on_host.call_args.args[2]


def networks_trusted_after(seconds):
    given = samples.hand_off(SERVER, host="a1", networks=NETWORKS)
    finish = mock.Mock(return_value=given)
    build(server(waited=seconds), given, finish)
    return len(finish.call_args.args[1].networks)


def rows_made_after_a_bind(vnic_type, mac_after):
    def hand_off(mac):
        ports = samples.port(PORTS[0], vnic_type=vnic_type, mac_address=mac), samples.port(PORTS[1])
        return samples.hand_off(SERVER, host="a1", ports=ports, networks=NETWORKS)

    given, made = hand_off("fa:16:3e:00:00:09"), []
    rows = [
        objects.VirtualInterface(
            id=n, uuid=each.port.id, address=each.port.mac_address, tag=f"t{n}"
        )
        for n, each in enumerate(given.ports)
    ]
    with (
        mock.patch.object(
            objects.VirtualInterfaceList, "get_by_instance_uuid", return_value=rows[::-1]
        ),
        mock.patch.object(
            objects.VirtualInterface, "delete_by_instance_uuid", lambda *_: made.append("deleted")
        ),
        mock.patch.object(
            objects.VirtualInterface,
            "create",
            lambda row: made.append([row.address.partition("/")[0], row.tag]),
        ),
        mock.patch.object(compute_ports.ComputePorts, "_pci_profile"),
    ):
        build(server(), given, mock.Mock(return_value=hand_off(mac_after)))
    return made


def refused_delete(ours, conductor):
    """How a delete ends if Neutron refuses it. `conductor` is ours, stock or silent."""
    answer = {"ours": mock.Mock(), "stock": None, "silent": TimeoutError()}[conductor]
    with (
        running(_deallocate_network=mock.Mock(side_effect=RuntimeError("refused"))) as host,
        mock.patch.object(compute, "ask_conductor", side_effect=[answer]),
    ):
        try:
            host._deallocate_network(mock.Mock(), server(ours, task_state="deleting"))
        except RuntimeError as error:
            return str(error)
        return "deleted", vifs.save_info_cache.call_count


def ports_that_a_delete_preserves(marked, cached, in_neutron):
    """Returns those that we add to Nova's own, and the number of our calls to Neutron."""
    instance, stock = server(task_state="deleting"), mock.Mock()
    instance.system_metadata.update({marks.USERS_PORT + PORTS[each]: "True" for each in marked})
    instance.info_cache.network_info = model.NetworkInfo(
        model.VIF(id=PORTS[each], preserve_on_delete=is_users) for each, is_users in cached
    )
    with running(_deallocate_network=stock) as host:
        ports = [{"id": PORTS[each]} for each in in_neutron]
        host.network_api.list_ports.return_value = {"ports": ports}
        host._deallocate_network(mock.Mock(), instance)
    added = [PORTS.index(each.port_id) for each in stock.call_args.args[-1] or ()]
    return added, host.network_api.list_ports.call_count


def events_that_reach_nova():
    """An event before the build's read, one during it, and others of a server that is not ours."""
    given, handled, ended = samples.hand_off(SERVER, host="a1", networks=NETWORKS), [], []

    def send(*events):
        made = [
            objects.InstanceExternalEvent(instance_uuid=uuid, name=name, tag=tag)
            for uuid, name, tag in events
        ]
        host.external_instance_event(mock.Mock(), [], made)

    def stock_handler(self, context, instances, events):
        handled.extend([event.name, event.tag, bool(ended)] for event in events)
        if ended and events:
            replayed.set()

    def finish(*args, **kwargs):
        send((SERVER, "network-changed", "port-1"), (SERVER, "network-vif-plugged", "port-1"))
        return given

    replayed = threading.Event()
    with (
        running(external_instance_event=stock_handler) as host,
        mock.patch.object(compute_ports.compute, "finish", finish),
        mock.patch.object(objects.Instance, "get_by_uuid"),
        host.ports.receiving(SERVER, {marks.KEY: wire.encode(given)}),
    ):
        vifs.save_info_cache.side_effect = lambda *_: ended.append(True)
        host.services.cloud.network().ports.return_value = {}
        send(
            (PORTS[0], "network-changed", "other"),
            (SERVER, "network-changed", "port-1"),
            (PORTS[0], "network-vif-deleted", "other"),
        )
        host._build_networks_for_instance(mock.Mock(), server()).wait()
        replayed.wait(60)
    return handled


def event_in_a_move(listing_ports=lambda stored: None, floating_ips=lambda: []):
    """The MTU that the source host stores after a `network-changed` event in a cold migration."""
    network = model.Network(id="n", mtu=1500)
    stored = model.NetworkInfo([model.VIF(id=PORTS[0], address="mac", type="ovs", network=network)])
    port = {
        "id": PORTS[0],
        "mac_address": "mac",
        "fixed_ips": [],
        "binding:vif_type": "ovs",
        "status": "ACTIVE",
    }

    def read_database(cache):
        cache.network_info = model.NetworkInfo.hydrate(stored.json())

    client = mock.Mock()
    client.list_ports.side_effect = lambda **_: listing_ports(stored) or {"ports": [port]}
    client.list_floatingips.side_effect = lambda **_: {"floatingips": floating_ips()}
    with (
        mock.patch("nova.network.neutron.get_client", return_value=client),
        mock.patch("nova.network.neutron.update_instance_cache_with_nw_info") as save,
        mock.patch.object(objects.InstanceInfoCache, "refresh", read_database),
    ):
        instance = server(task_state="resize_migrated", deleted=False)
        NetworkAPI(mock.Mock()).get_instance_nw_info(mock.Mock(), instance, refresh_vif_id=PORTS[0])
    return save.call_args.kwargs["nw_info"][0]["network"]["meta"]["mtu"]


def event_in_a_move_without_routers():
    return event_in_a_move(floating_ips=mock.Mock(side_effect=neutron_errors.NotFound()))


def event_while_the_target_stores_a_new_mtu():
    return event_in_a_move(lambda stored: stored[0]["network"]["meta"].update(mtu=9000))


def frees_devices_after_an_offload(devices):
    instance = server()
    instance.vm_state = "shelved_offloaded"
    with running(_update_resource_tracker=lambda self, context, instance: None) as ours:
        ours.rt.pci_tracker.allocations = {SERVER: devices, "other": ["its own"]}
        ours._update_resource_tracker(None, instance)
        return ours.rt.free_pci_device_allocations_for_instance.called
