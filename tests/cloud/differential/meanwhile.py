"""What a user or an operator does during a boot. Each act returns whether it had work to do."""

import time
from contextlib import suppress

from harness import cloud, seed
from keystoneauth1.exceptions import Conflict


def _ports(scene):
    """The ports that the user knows of: the user's own, and those listed under a server."""
    servers = {server["id"] for server in scene.servers}
    ports = scene.lab.find("ports", project_id=scene.lab.project)
    return [p for p in ports if p["id"] in scene.lab.user_ports or p["device_id"] in servers]


def _first_port(scene):
    """The port of the only NIC on the first network, if there is one such port."""
    ports = [each for each in _ports(scene) if each["network_id"] == scene.networks[0]["id"]]
    return ports[0] if len(ports) == 1 and ports[0]["fixed_ips"] else None


def _update(api, kind, resource, **fields):
    api("PUT", "neutron", f"/{kind}s/{resource['id']}", {kind: fields})
    return True


def add_subnet(scene):
    scene.topology.changed = True
    for place in scene.places[0]:
        scene.topology.add_subnet(0, place, "roomy")
    return True


def take_addresses(scene):
    """Others use up the first network's first segment, or as much of it as is still free."""
    for subnet in scene.places[0][0].subnets:
        if subnet["kind"] in ("roomy", "last"):
            with suppress(Conflict):
                while True:
                    scene.lab.bystander(scene.networks[0], fixed_ips=[{"subnet_id": subnet["id"]}])
    return True


def delete_free_ports(scene):
    """A clean-up job deletes the project's ports that have no device and that it did not make."""
    for port in scene.lab.made_ports():
        if not port["device_id"]:
            scene.lab.remove("neutron", f"/ports/{port['id']}")
    return True


def edit_ports(scene):
    ports = _ports(scene)
    for port in ports:
        fields = {"name": "edited", "description": "edited"}
        if port["port_security_enabled"]:
            fields["security_groups"] = [scene.group("later")]
        _update(scene.lab.user, "port", port, **fields)
    return len(ports)


def add_address(scene):
    if not (port := _first_port(scene)):
        return False
    more = {"subnet_id": min(port["fixed_ips"], key=lambda ip: ip["ip_address"])["subnet_id"]}
    return _update(scene.lab.admin, "port", port, fixed_ips=[*port["fixed_ips"], more])


def floating_ip(scene):
    port = _first_port(scene)
    return bool(port) and _update(scene.lab.user, "floatingip", scene.floating, port_id=port["id"])


def change_mtu(scene):
    scene.topology.changed = True
    return _update(scene.lab.admin, "network", scene.networks[0], mtu=1400)


def change_dns(scene):
    scene.topology.changed = True
    for place in scene.places[0]:
        for subnet in place.subnets:
            if subnet["ip_version"] == 4:
                _update(scene.lab.admin, "subnet", subnet, dns_nameservers=["198.19.99.54"])
    return True


def limit_bandwidth(scene):
    scene.topology.changed, policy = True, scene.topology.limit()
    return _update(scene.lab.admin, "network", scene.networks[0], qos_policy_id=policy)


def disable_host(scene):
    lab, query = scene.lab, f"?binary=nova-compute&host={scene.case['hosts'][0]}"
    (service,) = lab.admin("GET", "nova", f"/os-services{query}")["services"]
    path = f"/os-services/{service['id']}"
    lab.undo.callback(lab.admin, "PUT", "nova", path, {"status": "enabled"})
    lab.admin("PUT", "nova", path, {"status": "disabled"})
    return True


def restart_compute(scene, end=cloud.stop):
    """With no drain, so the build can reach the preferred host before its compute is back."""
    host = scene.case["hosts"][0]
    end(host)
    scene.lab.faults.callback(seed.wait_for_heartbeats, time.time(), [host])
    cloud.start(host)
    return True


def crash_compute(scene):
    return restart_compute(scene, cloud.kill)


def rename_server(scene):
    for server in scene.servers:
        body = {"server": {"name": f"{scene.lab.name}-renamed"}}
        scene.lab.user("PUT", "nova", f"/servers/{server['id']}", body)
    return True


def delete_server(scene):
    scene.lab.user("DELETE", "nova", f"/servers/{scene.servers.pop()['id']}")
    return True


ACTS = {
    act.__name__.replace("_", "-"): act
    for act in (
        add_subnet,
        take_addresses,
        delete_free_ports,
        edit_ports,
        add_address,
        floating_ip,
        change_mtu,
        change_dns,
        limit_bandwidth,
        disable_host,
        restart_compute,
        crash_compute,
        rename_server,
        delete_server,
    )
}
