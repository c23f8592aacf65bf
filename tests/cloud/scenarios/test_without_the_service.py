"""The service, or its ledger, fails in the middle of a boot, and comes back later."""

import time

import pytest
import tools
from harness import BIND, CREATE, addresses, eventually, host_of

ADDRESS = "198.19.8.77"
PREPARED = "select 1 from operations where server_id = %s and ended_at is not null"


def assert_adopted(lab, server, *owned):
    def adopted():
        record = tools.record(server)
        assert (record["state"], record["placed"]["host"]) == ("committed", host_of(server))
        assert [each["owned"] for each in record["ports"]] == list(owned)

    before = lab.ports(server)
    lab.heal()
    eventually(adopted, 60)
    time.sleep(8)  # An interrupted operation has been taken over by now.
    assert [(each["id"], each["binding:host_id"]) for each in lab.ports(server)] == [
        (each["id"], each["binding:host_id"]) for each in before
    ]


@pytest.mark.parametrize("outage", ["killed", "hung"])
def test_a_port_that_an_interrupted_prepare_made_does_not_take_the_address(lab, outage):
    network = lab.network()
    lab.inject({"match": CREATE, "delay_after": 3})
    server = lab.request({"uuid": network["id"], "fixed_ip": ADDRESS})
    lab.await_fault()
    tools.OUTAGES[outage](lab)
    (port,) = lab.ports(lab.active(server))
    assert addresses(port) == [ADDRESS]


@pytest.mark.parametrize("outage", tools.OUTAGES)
def test_an_interrupted_bind_is_finished_with_the_same_ports(lab, outage):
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
    assert_adopted(lab, server, True, False)


def test_a_build_that_fails_everywhere_in_an_outage_frees_its_ports_at_once(lab):
    lab.fail("spawn", "a1", "a2", "b1", "b2")
    users, resume = lab.port(lab.shared("overlay0")), tools.pause(lab, "scheduler")
    server = lab.request(lab.shared("routed"), users)
    eventually(lambda: bool(tools.sql("extra", PREPARED, server["id"])))
    time.sleep(1)
    tools.kill_ports(lab)
    resume()
    lab.reach(server, "ERROR")
    assert lab.made_ports() == []
    assert lab.find("ports", id=users["id"])[0]["device_id"] == ""


def test_a_port_that_is_deleted_in_an_outage_is_made_again_by_the_compute(lab):
    resume = tools.pause(lab, "scheduler")
    server = lab.request(lab.shared("overlay0"))
    eventually(lambda: bool(tools.sql("extra", PREPARED, server["id"])))
    time.sleep(1)
    tools.kill_ports(lab)
    lab.remove("neutron", f"/ports/{lab.made_ports()[0]['id']}")
    resume()
    server = lab.active(server)
    assert tools.made_by_nova(lab)
    lab.heal()
    eventually(lambda: tools.record(server)["state"] == "committed", 60)
