"""Zones, subnets and routers that a scenario adds to the cloud."""

from harness import RACKS

SERVER_OWNERS = ("compute:nova", "compute:zone-a", "compute:zone-b")


def zone_per_rack(lab):
    """Put rack-a in zone-a and rack-b in zone-b."""
    for letter in "ab":
        zone = f"zone-{letter}"
        made = lab.admin.create(
            "nova", "/os-aggregates", "aggregate", name=f"{lab.name}-{zone}", availability_zone=zone
        )
        path = f"/os-aggregates/{made['id']}"
        lab.undo.callback(lab.remove, "nova", path)
        for host in RACKS:
            if host.startswith(letter):
                lab.admin("POST", "nova", f"{path}/action", {"add_host": {"host": host}})
                lab.undo.callback(
                    lab.admin, "POST", "nova", f"{path}/action", {"remove_host": {"host": host}}
                )


def add_subnet(lab, network, cidr, size=None, **fields):
    """With `size` free addresses, from .10."""
    if size:
        stem = cidr.rpartition(".")[0]
        fields["allocation_pools"] = [{"start": f"{stem}.10", "end": f"{stem}.{9 + size}"}]
    lab._subnet(network, cidr, **fields)
    return lab.find("subnets", network_id=network["id"], cidr=cidr)[0]


def segment(lab, network, rack):
    return lab.find("segments", network_id=network["id"], physical_network=rack)[0]


def floating_ip(lab, subnet):
    """Put the user's subnet behind a router, and return a floating IP that is free to use."""
    outside = lab.make("network", name=lab.name, **{"router:external": True})
    add_subnet(lab, outside, "198.19.20.0/24")
    router = lab.make("router", lab.user, external_gateway_info={"network_id": outside["id"]})
    path, inside = f"/routers/{router['id']}", {"subnet_id": subnet["id"]}
    lab.user("PUT", "neutron", f"{path}/add_router_interface", inside)
    lab.undo.callback(lab.user, "PUT", "neutron", f"{path}/remove_router_interface", inside)
    floating = lab.make("floatingip", lab.user, floating_network_id=outside["id"])
    lab.older |= {port["id"] for port in lab.find("ports")} - lab.user_ports
    return floating
