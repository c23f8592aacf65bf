"""A server goes where its chosen subnet, or the subports of its trunk, are routed."""

import pytest
from harness import RACKS, eventually, fault_of, host_of
from tools import cap_stage


def in_rack_b(lab, network):
    (segment,) = lab.find("segments", network_id=network["id"], physical_network="rack-b")
    return lab.find("subnets", segment_id=segment["id"])[0]["id"]


def test_a_hint_chooses_the_subnet_and_the_port_goes_with_the_server(lab):
    lab.prefer("a1", "b1", "b2")
    lab.fail("spawn", "b1")
    network = lab.shared("routed")
    subnet = in_rack_b(lab, network)
    server = lab.boot(lab.shared("overlay0"), network, hints={"port_subnet": subnet})
    assert lab.attempts(server) == ["b1", "b2"]
    (port,) = lab.find("ports", device_id=server["id"], network_id=network["id"])
    assert [each["subnet_id"] for each in port["fixed_ips"]] == [subnet]
    lab.delete_servers()
    lab.assert_nothing_made()


@pytest.mark.parametrize("wrong", ["text", "network", "none", "stage"])
def test_a_hint_that_cannot_be_followed_fails_the_boot_and_says_why(lab, wrong):
    lab.tracebacks.expect("NovaException: .*subnet")
    network = lab.shared("routed")
    hints = {"port_subnet": "rack b" if wrong == "text" else in_rack_b(lab, network)}
    nics = {"network": [lab.shared("overlay0")], "none": []}.get(wrong, [network])
    if wrong == "stage":
        lab.faults.callback(cap_stage, "auto")
        cap_stage("compute")
    server = lab.reach(lab.request(*nics, hints=hints), "ERROR")
    assert "subnet" in fault_of(server) and lab.attempts(server) == []
    lab.assert_nothing_made()


def test_a_trunk_boots_and_moves_only_where_its_subport_is_routed(lab):
    lab.prefer("a1", "a2")
    network = lab.shared("routed")
    child = lab.port(network, fixed_ips=[{"subnet_id": in_rack_b(lab, network)}])
    parent = lab.port(lab.shared("fabric"))
    subports = [{"port_id": child["id"], "segmentation_type": "vlan", "segmentation_id": 7}]
    trunk = lab.user.create("neutron", "/trunks", "trunk", port_id=parent["id"], sub_ports=subports)
    lab.faults.callback(lab.admin, "DELETE", "neutron", f"/trunks/{trunk['id']}")
    server = lab.boot(parent)
    assert RACKS[host_of(server)] == "rack-b"
    for how in ("cold", "live", "unshelve"):
        assert RACKS[host_of(lab.move(server, how))] == "rack-b"
    lab.delete_servers()
    eventually(lambda: not lab.find("ports", id=parent["id"])[0]["device_id"])
