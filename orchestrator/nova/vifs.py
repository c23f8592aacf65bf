"""Nova's records of a server's ports: its info cache, VirtualInterface rows and PCI requests."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from nova import objects
from nova.compute import utils as compute_utils
from nova.network import constants, model, neutron
from oslo_concurrency import lockutils

from flows.model import HandOff
from orchestrator.nova import internals


class _NeutronFromHandOff:
    """Answers the three calls that Nova's VIF builder makes to Neutron."""

    def __init__(self, hand_off: HandOff) -> None:
        self._floating = [ip for each in hand_off.ports for ip in each.floating_ips]
        self._subnets = [
            (network.id, subnet) for network in hand_off.networks for subnet in network.subnets
        ]

    def list_floatingips(self, fixed_ip_address: str, port_id: str) -> dict[str, Any]:
        return {
            "floatingips": [
                asdict(ip)
                for ip in self._floating
                if (ip.port_id, ip.fixed_ip_address) == (port_id, fixed_ip_address)
            ]
        }

    def list_subnets(self, id: Sequence[str]) -> dict[str, Any]:
        return {
            "subnets": [
                {**asdict(subnet), "network_id": network_id}
                for network_id, subnet in self._subnets
                if subnet.id in id
            ]
        }

    def list_ports(self, network_id: str, device_owner: str) -> dict[str, Any]:
        return {
            "ports": [
                {"fixed_ips": [{"subnet_id": subnet.id, "ip_address": subnet.dhcp_server}]}
                for each, subnet in self._subnets
                if each == network_id and subnet.dhcp_server
            ]
        }


class _VifBuilder(neutron.API):
    def __init__(self, hand_off: HandOff) -> None:  # Nova's would parse the PCI options.
        self._networks = {network.id: network for network in hand_off.networks}

    @internals.get_physnet_tunneled_info.override
    def _physnet_from_hand_off(
        self, context: Any, neutron: Any, net_id: str
    ) -> tuple[str | None, bool]:
        network = self._networks[net_id]
        return network.physical_network, network.network_type in constants.L3_NETWORK_TYPES


def network_info(context: Any, hand_off: HandOff) -> Any:
    """Build the network info with Nova's own code, but with no call to Neutron."""
    builder, client = _VifBuilder(hand_off), _NeutronFromHandOff(hand_off)
    networks = [
        {"id": each.id, "name": each.name, "tenant_id": each.project_id, "mtu": each.mtu}
        for each in hand_off.networks
    ]
    preserved = {each.port.id for each in hand_off.ports if not each.owned}
    return model.NetworkInfo.hydrate(
        [
            internals.build_vif_model(
                builder,
                context,
                client,
                {
                    "id": port.id,
                    "network_id": port.network_id,
                    "tenant_id": port.project_id,
                    "mac_address": port.mac_address,
                    "status": port.status,
                    "admin_state_up": port.admin_state_up,
                    "fixed_ips": [asdict(ip) for ip in port.fixed_ips],
                    "binding:vif_type": port.vif_type,
                    "binding:vif_details": port.vif_details,
                    "binding:vnic_type": port.vnic_type,
                    "binding:profile": port.profile,
                },
                networks,
                preserved,
            )
            for port in (each.port for each in hand_off.ports)
        ]
    )


def save_info_cache(context: Any, instance: Any, info: Any) -> None:
    """Raises InstanceNotFound if the server has been deleted."""
    neutron.update_instance_cache_with_nw_info(None, context, instance, nw_info=info)


def replace_nic(context: Any, instance: Any, port_id: str, new: Sequence[Any]) -> None:
    """Take one NIC out of the info cache, and add these at its end."""
    with lockutils.lock(internals.INFO_CACHE_LOCK % instance.uuid):
        compute_utils.refresh_info_cache_for_instance(context, instance)
        old = instance.get_network_info()
        others = [vif for vif in old if vif["id"] != port_id]
        if new or len(others) < len(old):
            save_info_cache(context, instance, model.NetworkInfo([*others, *new]))


def create_virtual_interfaces(context: Any, instance: Any, hand_off: HandOff) -> None:
    """These rows store the order and the tags of the NICs."""
    for each in hand_off.ports:
        _create_row(context, instance, each.port.id, each.port.mac_address, each.tag)


def _create_row(context: Any, instance: Any, port_id: str, mac: str, tag: str | None) -> None:
    objects.VirtualInterface(
        context, instance_uuid=instance.uuid, uuid=port_id, tag=tag, address=f"{mac}/{port_id}"
    ).create()


def update_mac_addresses(context: Any, instance: Any, info: Any) -> None:
    """The bind gives a `direct-physical` port its device's MAC. Nova finds tags and VLANs by MAC.

    A row's address cannot be changed, and the rows' order is that of the NICs. So all the rows
    are made again.
    """
    if all(vif["vnic_type"] != model.VNIC_TYPE_DIRECT_PHYSICAL for vif in info):
        return
    macs = {vif["id"]: vif["address"] for vif in info}
    rows = objects.VirtualInterfaceList.get_by_instance_uuid(context, instance.uuid)
    if any(macs.get(row.uuid, row.address) != row.address for row in rows):
        objects.VirtualInterface.delete_by_instance_uuid(context, instance.uuid)
        for row in sorted(rows, key=lambda row: row.id):
            _create_row(context, instance, row.uuid, macs.get(row.uuid, row.address), row.tag)


def keep_only(context: Any, instance: Any, port_ids: Collection[str]) -> None:
    """Nova's delete unbinds each port that it lists, even if another server has that port now."""
    for row in objects.VirtualInterfaceList.get_by_instance_uuid(context, instance.uuid):
        if row.uuid not in port_ids:
            row.destroy()
    kept = [vif for vif in instance.get_network_info() if vif["id"] in port_ids]
    save_info_cache(context, instance, model.NetworkInfo(kept))


def pci_providers(hand_off: HandOff, mappings: Mapping[str, str]) -> dict[str, list[str]]:
    """For each SR-IOV port, the device whose bandwidth was claimed.

    Nova takes the virtual function from that device only if its mapping has the port's id as a
    key, but request groups have their own ids.
    """
    return {
        each.port.id: [mappings[group.id]]
        for each in hand_off.ports
        if each.port.needs_pci
        for group in each.port.resource_request.groups
        if group.id in mappings and any(name.startswith("NET_BW") for name in group.resources)
    }


def update_pci_requests(
    context: Any, report_client: Any, instance: Any, hand_off: HandOff, mappings: Mapping[str, str]
) -> None:
    """Name each SR-IOV port's device in a new server's PCI requests, and store them."""
    if (by_port := pci_providers(hand_off, mappings)) and instance.pci_requests:
        compute_utils.update_pci_request_with_placement_allocations(
            context, report_client, instance.pci_requests.requests, by_port
        )
        instance.pci_requests = instance.pci_requests  # Marks it as changed.
        instance.save()
