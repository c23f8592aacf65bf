"""The upgraded compute: what reaches the guest and the info cache, and what it waits for."""

import json
import time

import pytest
import tools
from harness import BIND, cloud, eventually
from orchestrator.sandbox import pci

NOVAS_READ = r"^GET /v2.0/ports\?network_id=[^&]*&device_owner=network%3Adhcp "


def first_port(lab, server):
    return eventually(lambda: (lab.ports(server) or [False])[0], every=0.05)


def update(lab, kind, resource, **fields):
    lab.admin("PUT", "neutron", f"/{kind}s/{resource['id']}", {kind: fields})


@pytest.mark.parametrize("address", ["198.19.8.250", "198.19.9.9"])
def test_an_address_that_changes_before_the_server_has_a_host_reaches_the_guest(lab, address):
    tools.switch(lab, "record_guests")
    network = lab.network()
    lab.inject({"match": BIND, "delay_after": 4})
    server = lab.request(network)
    port = first_port(lab, server)
    lab._subnet(network, "198.19.9.0/24")
    update(lab, "port", port, fixed_ips=[{"ip_address": address}])
    lab.active(server)
    assert address in json.dumps(tools.guest(server)["network_info"])
    assert address in json.dumps(tools.info_cache(server))


def test_a_change_during_the_computes_read_is_not_overwritten(lab):
    lab.inject({"match": r"^GET /v2.0/floatingips", "delay_after": 5})
    server = lab.request(lab.network())
    lab.await_fault()
    update(lab, "port", first_port(lab, server), fixed_ips=[{"ip_address": "198.19.8.250"}])
    lab.active(server)
    eventually(lambda: "198.19.8.250" in json.dumps(tools.info_cache(server)))


def test_a_change_just_after_the_boot_brings_the_subnet_as_it_is_now(lab):
    network = lab.network()
    server = lab.boot(network, lab.shared("overlay0"), lab.shared("overlay1"))
    assert not lab.calls(NOVAS_READ)
    (port,), (subnet,) = (lab.find(kind, network_id=network["id"]) for kind in ("ports", "subnets"))
    update(lab, "subnet", subnet, dns_nameservers=["198.19.0.53"])
    update(lab, "port", port, fixed_ips=[{"ip_address": "198.19.8.250"}])
    eventually(lambda: "198.19.8.250" in json.dumps(tools.info_cache(server)))
    assert "198.19.0.53" in json.dumps(tools.info_cache(server))


def test_attach_detach_and_delete_go_on_while_the_service_hangs(lab):
    """A message to the service times out after 10 s, and nothing may wait for that."""
    tools.need_service()
    server = lab.boot(lab.shared("overlay0"))
    path = f"/servers/{server['id']}/os-interface"
    tools.pause(lab, "ports")
    began = time.monotonic()
    added = lab.user.create(
        "nova", path, "interfaceAttachment", net_id=lab.shared("overlay1")["id"]
    )
    assert time.monotonic() - began < 10
    lab.user("DELETE", "nova", f"{path}/{added['port_id']}")
    eventually(lambda: len(lab.ports(server)) == 1)
    lab.delete_servers()
    assert lab.made_ports() == []


def test_a_physical_function_keeps_its_tag_and_its_place(lab):
    path = cloud.ROOT / "etc/nova/pci.conf"
    usual, spec = path.read_text(), {**pci.DEVICE_SPEC, "product_id": pci.PF_PRODUCT}
    lab.undo.callback(cloud.restart, "a1")
    path.write_text(f"{usual}device_spec = {json.dumps(spec)}\n")
    try:
        cloud.restart("a1")
    finally:
        path.write_text(usual)
    tools.switch(lab, "record_guests")
    port = lab.port(lab.shared("fabric"), **{"binding:vnic_type": "direct-physical"})
    lab.prefer("a1")
    server = lab.boot(port | {"tag": "fast"}, lab.shared("overlay0"))
    (mac,) = (each["mac_address"] for each in lab.find("ports", id=port["id"]))
    assert mac != port["mac_address"] and tools.stage_of(server) == "create"
    assert tools.guest(server)["devices"] == [{"type": "nic", "mac": mac, "tags": ["fast"]}]
    query = (
        "select uuid from virtual_interfaces where instance_uuid = %s and not deleted order by id"
    )
    assert [uuid for (uuid,) in tools.sql("nova_cell1", query, server["id"])] == [
        vif["id"] for vif in tools.info_cache(server)
    ]
    lab.delete_servers()
