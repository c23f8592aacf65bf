"""Attach and detach on an upgraded compute."""

import time

import pytest
import tools
from harness import BIND, CREATE, DELETE, addresses, eventually, host_of, seed
from orchestrator.sandbox import pci

HAND_BACK = r'^PUT /v2.0/ports.*"device_id": ?""'


def attach(lab, server, nic, **fields):
    """Returns the port, or else the status and the message of the refusal."""
    key = "port_id" if "network_id" in nic else "net_id"
    body = {"interfaceAttachment": {key: nic["id"], **fields}}
    reply = lab.user("POST", "nova", f"/servers/{server['id']}/os-interface", body, raise_exc=False)
    if "interfaceAttachment" not in reply:
        (error,) = reply.values()
        return error["code"], error["message"]
    (port,) = lab.find("ports", id=reply["interfaceAttachment"]["port_id"])
    lab.nics[server["id"]][port["network_id"]] += 1
    return port


def detach(lab, server, port):
    lab.user("DELETE", "nova", f"/servers/{server['id']}/os-interface/{port['id']}")
    lab.nics[server["id"]][port["network_id"]] -= 1
    eventually(lambda: port["id"] not in listed(server))


def listed(server):
    return [vif["id"] for vif in tools.info_cache(server)]


def in_guest(server):
    return [vif["id"] for vif in tools.guest(server)["network_info"]]


def test_f46_lost_replies_leave_one_nic_for_each_attach_and_none_after_a_detach(lab):
    tools.switch(lab, "record_guests")
    server, users = lab.boot(), lab.port(lab.shared("overlay0"))
    lab.inject({"match": BIND, "action": "lose-reply", "times": -1})
    assert attach(lab, server, users)["binding:host_id"] == host_of(server)
    lab.inject({"match": CREATE, "action": "lose-reply"})
    made = attach(lab, server, lab.shared("overlay1"), tag="second")
    assert lab.fired() == [1] and made["description"] == f"port-orchestrator:{server['id']}"
    assert [each["id"] for each in lab.made_ports()] == [made["id"]]
    assert listed(server) == in_guest(server) == [users["id"], made["id"]]
    lab.check()

    lab.inject(
        {"match": DELETE, "action": "lose-reply"},
        {"match": HAND_BACK, "action": "refuse", "times": 4},
    )
    detach(lab, server, made)
    detach(lab, server, users)
    assert lab.fired() == [1, 4] and lab.ports(server) == lab.made_ports() == []


def test_f46_an_attach_that_could_not_be_undone_can_be_repeated_and_keeps_the_users_port(lab):
    lab.tracebacks.expect("InterfaceAttachFailed")
    server = lab.boot()
    for repeats in True, False:
        port = lab.port(lab.shared("overlay0"))
        lab.inject(
            {"match": BIND, "action": "lose-reply"},
            {"match": f"^GET .*{port['id']}", "action": "refuse", "skip": 3, "times": -1},
        )
        assert attach(lab, server, port)[0] == 500
        lab.heal()
        assert lab.find("ports", id=port["id"])[0]["device_id"] == server["id"]
        if repeats:
            assert attach(lab, server, port)["id"] == port["id"]
            assert listed(server) == [port["id"]]
    lab.delete_servers()  # The closing check requires that both ports are there, and free.


def test_f46_a_refusal_names_its_cause_and_leaves_nothing(lab):
    lab.tracebacks.expect("PortNotUsable|NoMoreFixedIps|PortInUse|FixedIpAlreadyInUse")
    network = lab.routed(a=1, b=9)
    lab.prefer("a1")
    server = lab.boot(network)
    (first,) = lab.ports(server)
    elsewhere = lab.port(network, fixed_ips=[{"ip_address": "198.19.11.10"}])
    status, message = attach(lab, server, elsewhere)
    assert status == 400 and elsewhere["id"] in message and "not routed" in message
    status, message = attach(lab, server, network)
    assert status == 400 and network["name"] in message and "free" in message
    assert "a1" not in message.split() and "rack-a" not in message
    taken = [{"ip_address": addresses(first)[0]}]
    assert attach(lab, server, network, fixed_ips=taken)[0] == 409
    assert attach(lab, server, first)[0] == 409
    assert listed(server) == [first["id"]] and lab.made_ports() == lab.ports(server)


def test_a_guarantee_is_claimed_in_a_rack_that_is_not_the_networks_first(lab):
    lab.tracebacks.expect("InterfaceAttachFailed")
    network = lab.routed(a=9, b=9)
    policy = {"network": {"qos_policy_id": lab.min_bandwidth()}}
    lab.admin("PUT", "neutron", f"/networks/{network['id']}", policy)
    lab.prefer("b1")
    server = lab.boot()
    plain = lab.allocations()[server["id"]]
    for nic in network, lab.port(network):
        port = attach(lab, server, nic)
        assert addresses(port)[0].startswith("198.19.11.")
        lab.assert_bandwidth_held(server)
        detach(lab, server, port)
        eventually(lambda: lab.allocations()[server["id"]] == plain)
    lab.fail("attach", "b1")
    assert attach(lab, server, network)[0] == 500
    assert lab.allocations()[server["id"]] == plain and lab.made_ports() == listed(server) == []


@pytest.mark.parametrize("free, taken", [("pf0", "pf1"), ("pf1", "pf0")])
def test_an_attached_function_is_of_the_claimed_device_and_is_freed_by_a_failure(lab, free, taken):
    lab.tracebacks.expect("InterfaceAttachFailed")
    (other,) = seed.providers(lab.admin, f"?name=a1:NIC Switch agent:{taken}")
    path = f"/resource_providers/{other['uuid']}/inventories/NET_BW_EGR_KILOBIT_PER_SEC"

    def reserve(amount):
        now = lab.admin("GET", "placement", path)
        lab.admin("PUT", "placement", path, now | {"reserved": amount})

    lab.undo.callback(reserve, 0)
    reserve(9_500_000)
    lab.prefer("a1")
    server, direct = lab.boot(), {"binding:vnic_type": "direct"}
    plain = lab.allocations()[server["id"]]
    port = lab.port(lab.shared("fabric"), qos_policy_id=lab.min_bandwidth(), **direct)
    held = "select 1 from pci_devices where instance_uuid = %s and not deleted"
    lab.inject({"match": BIND, "action": "refuse", "status": 400})
    assert attach(lab, server, port)[0] == 500
    lab.fail("attach", "a1")
    assert attach(lab, server, port)[0] == 500
    lab.heal()
    assert lab.allocations()[server["id"]] == plain
    assert not tools.sql("nova_cell1", held, server["id"])

    bound = attach(lab, server, port)
    assert bound["binding:profile"]["pci_slot"] in pci.virtual_functions("a1", free)
    lab.assert_bandwidth_held(server)
    assert len(tools.sql("nova_cell1", held, server["id"])) == 1
    detach(lab, server, port)
    eventually(lambda: lab.allocations()[server["id"]] == plain)


def test_an_attach_makes_fewer_calls_than_stock_novas_23(lab):
    server, network = lab.boot(lab.shared("overlay0")), lab.shared("overlay1")
    path = f"/servers/{server['id']}/os-interface"
    time.sleep(3)  # For the events of the boot, and then for those of the attach.
    before = len(lab.calls())
    lab.user.create("nova", path, "interfaceAttachment", net_id=network["id"])
    time.sleep(3)
    calls = [f"{each['method']} {each['path']}" for each in lab.calls()[before:]]
    lab.nics[server["id"]][network["id"]] += 1
    assert len(calls) < 23, calls


def test_a_compute_that_only_observes_attaches_as_stock_nova_does(lab):
    lab.prefer("a1")
    server = lab.boot()
    tools.reconfigure(lab, "a1", PORT_ORCHESTRATOR__OBSERVE=True)
    path, network = f"/servers/{server['id']}/os-interface", lab.shared("overlay0")
    added = lab.user.create("nova", path, "interfaceAttachment", net_id=network["id"])
    assert [port["description"] for port in lab.ports(server)] == [""]
    lab.user("DELETE", "nova", f"{path}/{added['port_id']}")
    lab.assert_nothing_made()
