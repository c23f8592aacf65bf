"""A client for one refresh of a server's info cache. This module imports none of Nova.

Nova makes five or six calls for each NIC, and reads each network twice. This client makes one call
for each kind of resource. It keeps nothing for a later refresh, so no guest gets an old fact.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

Json = dict[str, Any]
IDS_PER_CALL = 100  # The client refuses a URI of more than 8 KB.


class OneRefresh:
    def __init__(self, client: Any) -> None:
        self._client, self._ports, self._networks = client, list[Json](), dict[str, Json]()
        self._listed = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def list_ports(self, **filters: Any) -> Any:
        if "device_id" not in filters:
            return {"ports": _matching(self._dhcp_ports, filters)}
        if not self._listed:
            self._ports, self._listed = self._client.list_ports(**filters)["ports"], True
        return {"ports": self._ports}

    def confirm(self, vifs: Sequence[Any], *, floating_ips: bool) -> bool:
        """Whether these VIFs still have the listed ports, addresses and kinds of binding.

        If so, they get their port's profile and state, and Nova need not build them again.
        """
        ports = {port["id"]: port for port in self._ports}
        if {vif["id"]: _of_vif(vif) for vif in vifs} != {k: _of_port(p) for k, p in ports.items()}:
            return False
        if floating_ips and {
            (each["port_id"], each["fixed_ip_address"], each["floating_ip_address"])
            for each in self._floating_ips
        } != {
            (vif["id"], fixed["address"], each["address"])
            for vif in vifs
            for fixed in vif.fixed_ips()
            for each in fixed["floating_ips"]
        }:
            return False
        for vif in vifs:
            port = ports[vif["id"]]
            vif["profile"] = port.get("binding:profile") or {}
            vif["active"] = port["status"] == "ACTIVE" or not port["admin_state_up"]
        return True

    def list_networks(self, **filters: Any) -> Any:
        found = self._client.list_networks(**filters)
        self._networks.update({each["id"]: each for each in found["networks"]})
        return found

    def show_network(self, network_id: str, **query: Any) -> Any:
        if network_id in self._networks:
            return {"network": self._networks[network_id]}
        return self._client.show_network(network_id, **query)

    def list_subnets(self, id: list[str]) -> Any:
        return {"subnets": [each for each in self._subnets if each["id"] in id]}

    def list_floatingips(self, **filters: Any) -> Any:
        return {"floatingips": _matching(self._floating_ips, filters)}

    @cached_property
    def _subnets(self) -> Any:
        ids = {each["subnet_id"] for port in self._ports for each in port["fixed_ips"]}
        return self._list("subnets", "id", ids)

    @cached_property
    def _floating_ips(self) -> Any:
        try:
            return self._list("floatingips", "port_id", {port["id"] for port in self._ports})
        except Exception as error:
            if getattr(error, "status_code", None) != 404:
                raise
            return []  # A Neutron without routers has no such resource.

    @cached_property
    def _dhcp_ports(self) -> Any:
        served = {each["network_id"] for each in self._subnets if each.get("enable_dhcp")}
        return self._list("ports", "network_id", served, device_owner="network:dhcp")

    def _list(self, kind: str, key: str, values: set[str], **filters: str) -> list[Json]:
        call, ids = getattr(self._client, f"list_{kind}"), sorted(values)
        batches = (ids[at : at + IDS_PER_CALL] for at in range(0, len(ids), IDS_PER_CALL))
        return [each for batch in batches for each in call(**{key: batch}, **filters)[kind]]


def _of_vif(vif: Any) -> tuple[Any, ...]:
    addresses = {each["address"] for each in vif.fixed_ips()}
    return vif["address"], addresses, vif["vnic_type"], vif["type"], vif["details"]


def _of_port(port: Json) -> tuple[Any, ...]:
    addresses = {each["ip_address"] for each in port["fixed_ips"]}
    kinds = port.get("binding:vnic_type", "normal"), port.get("binding:vif_type")
    return port["mac_address"], addresses, *kinds, port.get("binding:vif_details") or {}


def _matching(items: list[Json], filters: Json) -> list[Json]:
    return [each for each in items if filters.items() <= each.items()]
