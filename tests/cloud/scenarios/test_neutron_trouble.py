"""A Neutron that is slow or fails, and a job that deletes ports while a server is being built."""

from itertools import pairwise

import tools
from harness import CREATE, addresses, eventually, host_of

BIND = r"^PUT /v2.0/ports/"


def test_f36_a_port_with_an_address_and_a_guarantee_is_made_again_and_rescheduled(lab):
    network = lab.network("fabric", qos_policy_id=lab.min_bandwidth())
    [subnet] = lab.find("subnets", network_id=network["id"])
    address = subnet["allocation_pools"][0]["end"]
    lab.prefer("a1", "a2")
    lab.fail("spawn", "a1")
    lab.inject({"match": CREATE, "delay_after": 4})
    server = lab.request({"uuid": network["id"], "fixed_ip": address})
    [first] = eventually(lambda: lab.find("ports", network_id=network["id"]) or False, every=0.05)
    if first["description"] == tools.RESERVED:
        lab.user("DELETE", "neutron", f"/ports/{first['id']}")
    server = lab.active(server)
    [port] = lab.find("ports", network_id=network["id"])
    assert (host_of(server), addresses(port)) == ("a2", [address])
    assert port["id"] != first["id"] or not tools.on_product()
    lab.assert_bandwidth_held(server)


def test_a_read_that_takes_25_seconds_is_waited_for(lab):
    network = lab.network()
    subnets = rf"^GET /v2.0/subnets\?network_id={network['id']}&fields"
    lab.inject({"match": subnets, "delay_before": 25, "times": -1})
    assert lab.settle(lab.request(network), seconds=180)["status"] == "ACTIVE"
    sent = sorted(call["at"] for call in lab.calls(subnets))
    assert sent or not tools.on_product()
    assert all(later - earlier >= 25 for earlier, later in pairwise(sent))


def test_a_host_for_which_neutron_answers_500_is_left_for_the_next(lab):
    lab.prefer("a1", "a2")
    on_a1 = f'{BIND}.*"binding:host_id": ?"a1"'
    lab.inject({"match": on_a1, "action": "refuse", "status": 500, "times": -1})
    assert host_of(lab.boot(lab.network())) == "a2"
    assert len(lab.calls(on_a1)) <= 3
