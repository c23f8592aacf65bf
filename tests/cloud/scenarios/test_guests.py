"""Real guests on OVN get their lease and answer a ping. These need CLOUD_DATAPLANE=libvirt."""

import json

import pytest
import racks
import tools
from harness import RACKS, addresses, cloud, eventually, host_of

from dataplane import guests, probe

pytestmark = pytest.mark.skipif(not cloud.LIBVIRT, reason="this cloud has no real guests")
NEIGHBOUR = {"a1": "a2", "a2": "a1", "b1": "b2", "b2": "b1"}


def assert_leased(lab, server):
    def check():
        console = lab.user(
            "POST", "nova", f"/servers/{server['id']}/action", {"os-getConsoleOutput": {}}
        )["output"]
        for port in lab.ports(server):
            assert f"{port['mac_address']} {addresses(port)[0]} " in console, console

    eventually(check, 180, every=2)


def assert_reachable(lab, server):
    """From the rack's other host: through a Geneve tunnel, or over the rack's VLAN."""
    ports = lab.ports(server)
    assert ports
    for port in ports:
        assert probe.answers(lab.admin, port, NEIGHBOUR[host_of(server)], 60), port


def online(lab, server):
    assert_leased(lab, server)
    assert_reachable(lab, server)
    return server


def boot_on_a1(lab):
    lab.prefer("a1", "a2")
    server = lab.boot(lab.shared("overlay0"), lab.shared("routed"))
    assert host_of(server) == "a1"
    return online(lab, server)


def test_a_reschedule_across_racks(lab):
    """OVN had the port up in rack-a. The guest must be offered the address in rack-b."""
    lab.prefer("a1", "a2", "b1")
    lab.fail("start", "a1", "a2")
    server = lab.active(lab.settle(lab.request(lab.shared("routed")), seconds=180))
    assert RACKS[host_of(server)] == "rack-b"
    online(lab, server)


@pytest.mark.parametrize("how", ["cold", "live"])
def test_a_migration(lab, how):
    server = lab.move(boot_on_a1(lab), how)
    assert host_of(server) == "a2"
    assert_reachable(lab, server)


def test_an_unshelve(lab):
    server = boot_on_a1(lab)
    lab.act(server, "shelve")
    lab.reach(lab.settle(server, "SHELVED_OFFLOADED", 180), "SHELVED_OFFLOADED")
    lab.prefer("a2")
    lab.act(server, "unshelve")
    server = lab.active(server)
    assert host_of(server) == "a2"
    online(lab, server)


def test_an_evacuation(lab):
    server = boot_on_a1(lab)
    query = "/os-services?binary=nova-compute&host=a1"
    path = f"/os-services/{lab.admin('GET', 'nova', query)['services'][0]['id']}"
    lab.faults.callback(lab.admin, "PUT", "nova", path, {"forced_down": False})
    lab.crash("a1")
    guests.pull_the_plug(server)
    lab.admin("PUT", "nova", path, {"forced_down": True})
    assert lab.migrate(server, "evacuate", {})["status"] == "done"
    lab.reach(server, "SHUTOFF")
    lab.act(server, "os-start")
    server = lab.active(server)
    assert host_of(server) == "a2"
    assert_reachable(lab, server)


def test_a_guest_answers_at_its_new_address_in_another_rack(lab):
    lab.prefer("a1")
    server = online(lab, lab.boot(lab.shared("routed"), metadata=racks.CONSENT))
    (port,) = lab.ports(server)
    racks.disable(lab, "a1", "a2")
    lab.act(server, "shelve")
    lab.reach(lab.settle(server, "SHELVED_OFFLOADED", 180), "SHELVED_OFFLOADED")
    lab.act(server, "unshelve")
    server = lab.active(lab.settle(server, seconds=180))
    assert RACKS[host_of(server)] == "rack-b"
    now = racks.await_end(lab, server, port, lambda found: found != addresses(port))
    online(lab, server)
    told = guests.from_config_drive(server, "/ec2/latest/meta-data.json")
    assert told["local-ipv4"] == addresses(now)[0]  # With DHCP, `network_data` has no address.


def test_an_attach(lab):
    server = boot_on_a1(lab)
    network = lab.shared("overlay1")
    body = {"interfaceAttachment": {"net_id": network["id"]}}
    lab.user("POST", "nova", f"/servers/{server['id']}/os-interface", body)
    lab.nics[server["id"]][network["id"]] += 1
    online(lab, server)


def test_the_guest_is_told_the_same_as_on_stock_nova(lab):
    def told():
        server = boot_on_a1(lab)
        text = json.dumps([guests.network_data(server), guests.interfaces(server)], indent=1)
        for port in lab.ports(server):
            own = (port["id"], port["id"][:11], port["mac_address"], f'"{addresses(port)[0]}"')
            for kind, value in zip(("id", "tap", "mac", '"address"'), own, strict=True):
                text = text.replace(value, f"{kind} on {port['network_id']}")
        lab.delete_servers()
        return text

    profile, stock_hosts = tools.profile_file(), cloud.profile()["stock_hosts"]
    ours = told()
    lab.faults.callback(cloud.use, profile, *stock_hosts)
    cloud.use("stock")
    assert told() == ours
