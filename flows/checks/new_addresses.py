"""What a port would lose with its address. Such a port is never given a new one."""

from flows.model.keepers import Change
from flows.model.resources import Net, Port, Subnet
from flows.runtime.gateways import Network


def losses(neutron: Network, port: Port, network: Net, change: Change) -> list[str]:
    """Each is a sentence for the server's owner, so it names no segment."""
    found = []
    leaving = [each.ip_address for each in port.fixed_ips if each.subnet_id in change.leave]
    if port.has_added_address:
        found.append(f"port {port.id} has several addresses of one IP version")
    left = [each for each in network.subnets if each.id in change.leave]
    taken = [each for each in network.subnets if each.id in change.take]
    if _with_dhcp(left) - _with_dhcp(taken):
        found.append(f"the new subnet of port {port.id} has no DHCP, which its guest may need")
    if neutron.forwarded_addresses(port.project_id).intersection(leaving):
        found.append(f"a port forwarding points to port {port.id}")
    links = [each for each in neutron.floating_links(port.id) if each.fixed_ip_address in leaving]
    new = [each.id for each in taken if each.ip_version == 4]
    for link in links:
        if not any(link.external_network in neutron.external_networks(each) for each in new):
            found.append(f"no router could take floating IP {link.id} to the new address")
    return found


def _with_dhcp(subnets: list[Subnet]) -> set[int]:
    return {each.ip_version for each in subnets if each.enable_dhcp}
