"""The floating IPs that must follow a port to its new address."""

from flows.model.keepers import FloatingLink
from orchestrator.clients.http import path
from orchestrator.clients.neutron.topology import Topology

ROUTER_INTERFACES = (
    "network:router_interface",
    "network:router_interface_distributed",
    "network:ha_router_replicated_interface",
)


class FloatingIps(Topology):
    def floating_links(self, port_id: str) -> list[FloatingLink]:
        if not self.supports("router"):
            return []
        fields = ("id", "floating_network_id", "fixed_ip_address")
        return [
            FloatingLink(
                id=each["id"],
                external_network=each["floating_network_id"],
                fixed_ip_address=each["fixed_ip_address"],
            )
            for each in self.transport.list("/floatingips", fields, {"port_id": port_id})
        ]

    def link_floating_ip(self, floating_id: str, port_id: str, *, linked: bool) -> None:
        where = path("floatingips", floating_id)
        reply = self.transport.call("GET", where, expect=(404,))
        if reply.ok and reply["floatingip"]["port_id"] == (None if linked else port_id):
            body = {"floatingip": {"port_id": port_id if linked else None}}
            self.transport.call("PUT", where, body=body)

    def external_networks(self, subnet_id: str) -> set[str]:
        wanted = {"fixed_ips": [f"subnet_id={subnet_id}"], "device_owner": list(ROUTER_INTERFACES)}
        ports = self.transport.list("/ports", ("id", "device_id"), wanted)
        ids = [each["device_id"] for each in ports]
        routers = self.transport.list("/routers", ("id", "external_gateway_info"), {"id": ids})
        gateways = (each["external_gateway_info"] for each in routers)
        return {each["network_id"] for each in gateways if each}

    def forwarded_addresses(self, project_id: str) -> set[str]:
        if not self.supports("expose-port-forwarding-in-fip"):
            return set()
        found = self.transport.list("/floatingips", filters={"project_id": project_id})
        rules = (rule for each in found for rule in each.get("port_forwardings") or ())
        return {rule["internal_ip_address"] for rule in rules}
