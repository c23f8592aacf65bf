"""Read what Nova, Neutron, Placement and the guest have for a case's servers."""

import tools
from harness import addresses, fault_of, host_of

from .quick_lab import briefly

EVENT_SECONDS = 15  # Neutron's events refresh the info cache in the background.


def observe(scene):
    lab = scene.lab
    running = [each for each in scene.servers if tools.state(each)[0] == "active"]
    briefly(lambda: all(_cache_is_fresh(scene, each) for each in running), EVENT_SECONDS)
    return [_server(lab, lab.show(each)) for each in scene.servers]


def free_ports(lab):
    """The user's ports, in no particular order."""
    return lab.find("ports", id=list(lab.user_ports)) if lab.user_ports else []


def names(scene):
    """A name for each id that has the same meaning on both sides."""
    providers = tools.sql("placement", "select uuid, name from resource_providers")
    query = "select id, name from securitygroups where project_id = %s"
    groups = tools.sql("neutron", query, scene.lab.project)
    return {
        **dict(providers),
        **dict(groups),
        **scene.topology.names,
        **scene.names,
        scene.lab.name: "NAME",
    }


def _cache_is_fresh(scene, server):
    ports = scene.lab.ports(server)
    wanted = {address for port in ports for address in addresses(port)}
    if scene.case.get("meanwhile", {}).get("what") == "floating-ip":
        floating = scene.lab.find("floatingips", port_id=[port["id"] for port in ports])
        wanted |= {each["floating_ip_address"] for each in floating}
    return wanted == {
        each["address"]
        for vif in tools.info_cache(server)
        for subnet in vif["network"]["subnets"]
        for ip in subnet["ips"]
        for each in (ip, *ip["floating_ips"])
    }


def _server(lab, server):
    seen = {"id": server["id"], "status": server["status"], "fault": fault_of(server)}
    if server["status"] != "ACTIVE":
        return seen
    ports, guest = lab.ports(server), tools.guest(server)
    query = "select uuid, address, tag from virtual_interfaces where instance_uuid = %s"
    rows = tools.sql("nova_cell1", f"{query} and deleted = 0", server["id"])
    return seen | {
        "miswired": list(lab._wiring_problems(server, ports)),
        "attempts": lab.attempts(server),
        "host": host_of(server),
        "zone": server["OS-EXT-AZ:availability_zone"],
        "ports": ports,
        "info_cache": tools.info_cache(server),
        "interfaces": {port: {"address": address, "tag": tag} for port, address, tag in rows},
        "allocations": lab.allocations().get(server["id"], {}),
        "guest": {key: guest[key] for key in ("network_data", "devices")},
    }
