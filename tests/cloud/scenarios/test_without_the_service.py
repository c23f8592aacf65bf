"""The service, or its ledger, fails in the middle of a boot, and comes back later."""

import pytest
import tools
from harness import BIND, CREATE, addresses, eventually, host_of

ADDRESS = "198.19.8.77"

pytestmark = pytest.mark.skipif(not tools.has_service(), reason="needs port-conductor")


@pytest.mark.parametrize("outage", ["killed", "hung"])
def test_an_outage_during_the_create_does_not_cost_the_address(lab, outage):
    network = lab.network()
    lab.inject({"match": CREATE, "delay_after": 3})
    server = lab.request({"uuid": network["id"], "fixed_ip": ADDRESS})
    lab.await_fault()
    tools.OUTAGES[outage](lab)
    (port,) = lab.ports(lab.active(server))
    assert addresses(port) == [ADDRESS] and len(lab.calls(CREATE)) == 1


@pytest.mark.parametrize("outage", tools.OUTAGES)
def test_an_outage_during_the_bind_changes_no_port(lab, outage):
    """The first host fails too, so the service wakes up with a host that the server has left."""
    lab.prefer("a1", "b1", "b2")
    lab.fail("spawn", "a1")
    users = lab.port(lab.shared("overlay0"))
    lab.inject({"match": BIND, "delay_after": 3})
    server = lab.request(lab.shared("routed"), users)
    lab.await_fault()
    tools.OUTAGES[outage](lab)
    (made,) = lab.made_ports()
    server = lab.active(server)
    assert host_of(server) == "b1"
    assert {each["id"] for each in lab.ports(server)} == {made["id"], users["id"]}
    before = [(each["id"], each["binding:host_id"]) for each in lab.ports(server)]
    lab.heal()
    eventually(lambda: bool(tools.operations(lab.boot(lab.shared("overlay1")))))
    assert [(each["id"], each["binding:host_id"]) for each in lab.ports(server)] == before


def test_a_build_that_fails_everywhere_in_an_outage_frees_its_ports_at_once(lab):
    lab.fail("spawn", "a1", "a2", "b1", "b2")
    users, resume = lab.port(lab.shared("overlay0")), tools.pause(lab, "scheduler")
    server = lab.request(lab.shared("routed"), users)
    tools.reserved_ports(lab, 1)
    tools.kill_ports(lab)
    resume()
    lab.reach(server, "ERROR")
    assert lab.made_ports() == []
    assert lab.find("ports", id=users["id"])[0]["device_id"] == ""


def test_a_port_that_is_deleted_in_an_outage_is_made_again(lab):
    resume = tools.pause(lab, "scheduler")
    server = lab.request(lab.shared("overlay0"))
    tools.reserved_ports(lab, 1)
    tools.kill_ports(lab)
    lab.remove("neutron", f"/ports/{lab.made_ports()[0]['id']}")
    resume()
    server = lab.active(server)
    assert len(lab.calls(CREATE)) == 2 and len(lab.ports(server)) == 1
