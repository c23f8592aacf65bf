"""Aggregates and caches that are wrong."""

import pytest
import tools
from harness import eventually, fault_of, host_of, names
from layouts import segment, zone_per_rack


def drop_from_aggregate(lab, network, rack, *hosts):
    """Leave the segment's aggregate as Neutron does after a host that is not a compute."""
    name = f"Neutron segment id {segment(lab, network, rack)['id']}"

    def filled():
        found = lab.admin("GET", "nova", "/os-aggregates")["aggregates"]
        return next((each for each in found if each["name"] == name and each["hosts"][1:]), False)

    path = f"/os-aggregates/{eventually(filled)['id']}/action"
    for host in hosts:
        lab.admin("POST", "nova", path, {"remove_host": {"host": host}})


def test_an_empty_aggregate_stops_no_boot_and_no_move(lab):
    network = lab.routed(a=5)
    drop_from_aggregate(lab, network, "rack-a", "a1", "a2")
    lab.prefer("b1", "a1", "b2")
    server = lab.boot(network)
    assert lab.attempts(server) == ["a1"]
    assert host_of(lab.move(server, "cold")) == "a2"
    assert host_of(lab.move(server, "live")) == "a1"


def test_a_partial_aggregate_hides_no_alternate(lab):
    network = lab.routed(a=5)
    drop_from_aggregate(lab, network, "rack-a", "a2")
    lab.fail("spawn", "a1")
    assert lab.attempts(lab.boot(network)) == ["a1", "a2"]


def test_a_flavor_that_fits_nowhere_is_not_blamed_on_the_network(lab):
    flavor = lab.admin.create(
        "nova", "/flavors", "flavor", name=lab.name, ram=64, disk=10**6, vcpus=1
    )
    lab.undo.callback(lab.remove, "nova", f"/flavors/{flavor['id']}")
    network = lab.routed(a=5)
    fault = fault_of(lab.reach(lab.request(network, flavorRef=flavor["id"]), "ERROR"))
    assert "No valid host" in fault and not names(fault, network)


def test_a_network_that_leaves_no_host_is_blamed(lab):
    zone_per_rack(lab)
    network = lab.routed(a=5)
    server = lab.reach(lab.request(network, availability_zone="zone-b"), "ERROR")
    assert names(fault_of(server), network) and lab.attempts(server) == []


@pytest.mark.parametrize("kind", ["plain", "routed"])
def test_a_guest_gets_the_dns_servers_routes_and_mtu_of_this_moment(lab, kind):
    tools.switch(lab, "record_guests")
    network = lab.network() if kind == "plain" else lab.routed(a=5)
    lab.boot(network)
    (subnet,) = lab.find("subnets", network_id=network["id"])
    route = {"destination": "203.0.113.0/24", "nexthop": subnet["gateway_ip"]}
    change = {"dns_nameservers": ["192.0.2.53"], "host_routes": [route]}
    lab.admin("PUT", "neutron", f"/subnets/{subnet['id']}", {"subnet": change})
    data = tools.guest(lab.boot(network))["network_data"]
    assert [each["address"] for each in data["services"]] == ["192.0.2.53"]
    assert "203.0.113.0" in [each["network"] for each in data["networks"][0]["routes"]]
    lab.admin("PUT", "neutron", f"/networks/{network['id']}", {"network": {"mtu": 1300}})
    assert tools.guest(lab.boot(network))["network_data"]["links"][0]["mtu"] == 1300
