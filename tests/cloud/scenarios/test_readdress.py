"""Moves that give a server a new address, with its owner's consent."""

import json

import layouts
import pytest
import tools
from harness import RACKS, addresses, eventually, host_of
from racks import CONSENT, as_before, await_end, disable, force_down, in_rack_b, keepers, shelve


def stranded(lab, nic, metadata=CONSENT, **fields):
    """A server on a1, in a rack that takes no more servers."""
    lab.prefer("a1", "b1")
    server = lab.boot(nic, metadata=metadata, **fields)
    assert host_of(server) == "a1"
    disable(lab, "a1", "a2")
    return server, lab.ports(server)[0]


@pytest.mark.parametrize("how", ["cold", "unshelve", "evacuate"])
def test_each_kind_of_move_gives_a_new_address(lab, how):
    tools.switch(lab, "record_guests")
    network = lab.routed(a=3, b=1, versions=(4, 6))
    server, port = stranded(lab, lab.port(network, qos_policy_id=lab.min_bandwidth()))
    if how == "evacuate":
        force_down(lab, "a1")
        assert lab.migrate(server, "evacuate", {})["status"] == "done"
        lab.reach(server, "SHUTOFF")
        lab.act(server, "os-start")
    server = lab.active(server) if how == "evacuate" else lab.move(server, how)
    assert RACKS[host_of(server)] == "rack-b"
    now = await_end(lab, server, port, lambda found: in_rack_b(found) and len(found) == 2)
    lab.heal()  # An evacuated host keeps its allocation until it returns.
    lab.assert_bandwidth_held(server)
    told = json.dumps(tools.guest(server)["network_data"])
    assert all(ip in told for ip in addresses(now))
    assert not any(ip in told for ip in addresses(port))


def with_router(lab, network):
    """A floating IP that can reach each IPv4 subnet of the network."""
    first, *others = lab.find("subnets", network_id=network["id"], ip_version=4)
    floating = layouts.floating_ip(lab, first)
    for subnet in others:
        gateway = {"network_id": floating["floating_network_id"]}
        path = f"/routers/{lab.make('router', lab.user, external_gateway_info=gateway)['id']}"
        inside = {"subnet_id": subnet["id"]}
        lab.user("PUT", "neutron", f"{path}/add_router_interface", inside)
        lab.undo.callback(lab.user, "PUT", "neutron", f"{path}/remove_router_interface", inside)
    lab.older |= {port["id"] for port in lab.find("ports")} - lab.user_ports
    return floating


def point(lab, floating, port):
    body = {"floatingip": {"port_id": port["id"]}}
    lab.user("PUT", "neutron", f"/floatingips/{floating['id']}", body)


def target_of(lab, floating):
    return lab.find("floatingips", id=floating["id"])[0]["fixed_ip_address"]


def test_a_revert_puts_back_the_old_address_which_was_kept_meanwhile(lab):
    network = lab.routed(a=1, b=1)
    for rack, n in ("rack-a", 10), ("rack-b", 11):
        modes = {"ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac", "enable_dhcp": True}
        lab.admin.create(
            "neutron",
            "/subnets",
            "subnet",
            network_id=network["id"],
            segment_id=layouts.segment(lab, network, rack)["id"],
            cidr=f"2001:db8:{n}::/64",
            ip_version=6,
            **modes,
        )
    floating = with_router(lab, network)
    server, port = stranded(lab, network)
    point(lab, floating, port)
    assert lab.migrate(server, "migrate")["status"] == "finished"
    lab.reach(server, "VERIFY_RESIZE")
    moved = addresses(lab.ports(server)[0])
    assert in_rack_b(moved) and len(moved) == 2 and target_of(lab, floating) == "198.19.11.10"
    assert ["198.19.10.10" in addresses(each) for each in keepers(lab)] == [True]
    lab.act(server, "revertResize")
    assert host_of(lab.active(server)) == "a1"
    await_end(lab, server, port, as_before(port))
    assert target_of(lab, floating) == "198.19.10.10"
    lab.remove("neutron", f"/floatingips/{floating['id']}")  # The closing check expects none.


@pytest.mark.parametrize("how", ["unshelve", "evacuate"])
def test_a_failed_move_puts_back_the_old_address(lab, how):
    server, port = stranded(lab, lab.routed(a=1, b=1))
    tools.switch(lab, "record_guests")
    lab.fail("start", "b1", "b2")
    if how == "unshelve":
        shelve(lab, server)
        lab.act(server, "unshelve")
        eventually(lambda: any(e["result"] == "Error" for e in lab.events(server, "unshelve")))
    else:
        force_down(lab, "a1")
        assert lab.migrate(server, "evacuate", {})["status"] in ("failed", "error")
    assert "198.19.11.10" in json.dumps(tools.guest(server)["network_data"])
    await_end(lab, server, port, as_before(port))


def test_a_server_that_is_deleted_during_its_move_leaves_nothing(lab):
    server, _ = stranded(lab, lab.routed(a=1, b=1))
    shelve(lab, server)
    lab.fail("slow", "b1", "b2")
    lab.act(server, "unshelve")
    eventually(lambda: [addresses(each) for each in keepers(lab)] == [["198.19.10.10"]])
    lab.user("DELETE", "nova", f"/servers/{server['id']}")
    lab.heal()
    lab.assert_nothing_made()


@pytest.mark.parametrize(
    ("cause", "words"),
    [("no request", "route to the address"), ("config drive", "config"), ("no router", "router")],
)
def test_a_move_is_refused_before_it_changes_anything(lab, cause, words):
    network = lab.routed(a=1, b=1)
    (subnet,) = lab.find("subnets", network_id=network["id"], cidr="198.19.10.0/24")
    floating = layouts.floating_ip(lab, subnet) if cause == "no router" else None
    metadata = {} if cause == "no request" else CONSENT
    server, port = stranded(lab, network, metadata, config_drive=cause == "config drive")
    if floating:
        point(lab, floating, port)
    assert lab.migrate(server, "migrate")["status"] == "error"
    assert host_of(lab.active(server)) == "a1"
    assert words in eventually(lambda: tools.fault(server) or False)
    assert not keepers(lab)
    assert addresses(lab.ports(server)[0]) == addresses(port)
    if floating:
        assert target_of(lab, floating) == "198.19.10.10"
        lab.remove("neutron", f"/floatingips/{floating['id']}")


def test_consent_changes_no_address_that_can_be_kept(lab):
    lab.prefer("a1")
    server = lab.boot(lab.shared("routed"), metadata=CONSENT)
    (port,) = lab.ports(server)
    lab.prefer("b1", "b2", "a2")
    assert host_of(lab.move(server, "cold")) == "a2"
    await_end(lab, server, port, as_before(port))


def test_an_owner_unshelves_into_another_zone(lab):
    layouts.zone_per_rack(lab)
    network = lab.routed(a=1, b=1)
    for subnet in lab.find("subnets", network_id=network["id"]):
        owner = "compute:zone-a" if subnet["cidr"] == "198.19.10.0/24" else "compute:zone-b"
        lab.admin(
            "PUT", "neutron", f"/subnets/{subnet['id']}", {"subnet": {"service_types": [owner]}}
        )
    server = lab.boot(network, metadata=CONSENT, availability_zone="zone-a")
    (port,) = lab.ports(server)
    shelve(lab, server)
    body = {"unshelve": {"availability_zone": "zone-b"}}
    lab.user("POST", "nova", f"/servers/{server['id']}/action", body)
    assert RACKS[host_of(lab.active(server))] == "rack-b"
    await_end(lab, server, port, in_rack_b)
