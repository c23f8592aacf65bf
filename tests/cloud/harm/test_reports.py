"""Failures that others have reported; the numbers are those of tests/FAILURES.md."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from harness import BIND, CREATE, addresses, eventually, fault_of
from keystoneauth1.exceptions import Forbidden
from layouts import SERVER_OWNERS, add_subnet, floating_ip, segment, zone_per_rack


def first_port(lab, **filters):
    """Poll as a client does, and return the first port to match."""
    return eventually(lambda: next(iter(lab.find("ports", **filters)), False), every=0.1)


def reserve_for(lab, subnet, *owners):
    lab.admin(
        "PUT", "neutron", f"/subnets/{subnet['id']}", {"subnet": {"service_types": list(owners)}}
    )


def test_f33_only_subnet_is_reserved_for_servers(lab):
    """A subnet whose service type is the servers' own owner can serve a server."""
    network = lab.network()
    reserve_for(lab, lab.find("subnets", network_id=network["id"])[0], *SERVER_OWNERS)
    lab.boot(network)


@pytest.mark.parametrize("other", [(), ("compute:elsewhere",)], ids=["untyped", "other-zone"])
def test_f33_reschedule_takes_the_servers_subnet(lab, other):
    """Of a rack's two subnets, a reschedule takes the one that a first build there takes."""
    network = lab.routed(a=5, b=5)
    rack_b = segment(lab, network, "rack-b")["id"]
    add_subnet(lab, network, "198.19.12.0/24", 5, segment_id=rack_b)
    listed = lab.find("subnets", network_id=network["id"])
    wrong, right = (each for each in listed if each["segment_id"] == rack_b)
    reserve_for(lab, wrong, *other)
    reserve_for(lab, right, *SERVER_OWNERS)
    lab.prefer("b1")
    direct = lab.boot(network)
    assert lab.ports(direct)[0]["fixed_ips"][0]["subnet_id"] == right["id"]
    lab.prefer("a1", "b1", "b2")
    lab.fail("spawn", "a1")
    (port,) = lab.ports(lab.boot(network))
    assert port["fixed_ips"][0]["subnet_id"] == right["id"], (
        f"got {addresses(port)} of {wrong['cidr']} {other}, not one of {right['cidr']}"
    )


@pytest.mark.parametrize("delay", [0, 4])
def test_f34_floating_ip_given_during_the_build_is_shown(lab, delay):
    """A client gives the port a floating IP as soon as it is listed under the server's id."""
    network = lab.network()
    floating = floating_ip(lab, lab.find("subnets", network_id=network["id"])[0])
    path = f"/floatingips/{floating['id']}"
    lab.inject({"match": BIND, "delay_after": delay})
    server = lab.request(network)
    port = first_port(lab, device_id=server["id"])
    lab.user("PUT", "neutron", path, {"floatingip": {"port_id": port["id"]}})
    lab.active(server)

    def shown():
        found = [ip["addr"] for ips in lab.show(server)["addresses"].values() for ip in ips]
        assert floating["floating_ip_address"] in found

    eventually(shown, 30, every=1)
    lab.user("PUT", "neutron", path, {"floatingip": {"port_id": None}})


def test_f36_a_janitor_of_detached_ports_does_not_fail_a_boot(lab):
    """A project's clean-up job deletes its ports that name no device, while a server builds."""
    network = lab.network()
    lab.inject({"match": CREATE, "delay_after": 2})
    server = lab.request(network)
    port = first_port(lab, network_id=network["id"])
    if not port["device_id"]:
        lab.user("DELETE", "neutron", f"/ports/{port['id']}")
    lab.active(server)


def test_f37_a_subnet_added_to_a_full_rack_serves_at_once(lab):
    zone_per_rack(lab)
    network = lab.routed(a=1, b=5)
    lab.boot(network, availability_zone="zone-a")
    add_subnet(lab, network, "198.19.12.0/24", 1, segment_id=segment(lab, network, "rack-a")["id"])
    server = lab.boot(network, availability_zone="zone-a")
    assert addresses(lab.ports(server)[0]) == ["198.19.12.10"]


def test_f38_servers_refused_by_the_quota_recheck_hold_nothing(lab):
    """Three requests pass the API's check for one free server; the conductor refuses some."""
    path = f"/os-quota-sets/{lab.project}"
    lab.undo.callback(lab.remove, "nova", path)
    used = len(lab.user("GET", "nova", "/servers")["servers"])
    lab.admin("PUT", "nova", path, {"quota_set": {"instances": used + 1}})
    network = lab.shared("overlay0")

    def request(port):
        with suppress(Forbidden):
            return lab.request(network, port)

    ports = [lab.port(lab.shared("overlay1")) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        ends = [lab.settle(each) for each in list(pool.map(request, ports)) if each]
    refused = [each for each in ends if each["status"] == "ERROR"]
    if not refused:
        pytest.skip("the requests did not overlap")
    assert all("quota" in fault_of(each).lower() for each in refused), set(map(fault_of, refused))
    lab.assert_nothing_made(but=[each["id"] for each in ends if each not in refused])

    def no_claims():
        assert not [
            lab.allocations().get(each["id"]) for each in refused if each["id"] in lab.allocations()
        ], "ports are free, but claims are left"

    eventually(no_claims, 20, every=1)


def test_f39_a_users_port_without_port_security_does_not_block_the_groups(lab):
    """Groups are never applied to a port that the user brings, so its network should not matter."""
    group = lab.make("security_group", lab.user, name=lab.name)
    port = lab.port(lab.network(port_security_enabled=False))
    lab.boot(lab.shared("overlay0"), port, security_groups=[{"name": group["id"]}])
