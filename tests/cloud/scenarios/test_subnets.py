"""Who holds a subnet's addresses, and a host that Neutron has taken off its segment."""

import json
import uuid

import pytest
from harness import cloud, eventually, host_of
from tools import has_service, portctl

pytestmark = pytest.mark.skipif(not has_service(), reason="needs port-conductor's file")


def rows(*words, status=0):
    return json.loads(portctl(*words, "-f", "json", status=status))


def test_a_subnet_whose_pools_are_emptied(lab):
    network = lab.routed(a=5)
    [subnet] = lab.find("subnets", network_id=network["id"])
    server = lab.boot(network)
    own = lab.port(network, fixed_ips=[{"ip_address": "198.19.10.200"}])
    left = lab.make("port", network_id=network["id"], fixed_ips=[{"subnet_id": subnet["id"]}],
                    device_owner="compute:nova", device_id=str(uuid.uuid4()))  # fmt: skip

    def counts():
        both = (rows("capacity", network["id"], *more) for more in ([], ["--by-subnet"]))
        return {(row["total"], row["used"], row["free"], row["outside"]) for [row] in both}

    def holders():
        found = rows("subnet", "holders", subnet["id"])
        return {row["port"]: (row["holder"], row["in_pool"]) for row in found}

    assert counts() == {(5, 2, 3, 1)}
    assert holders() == {
        lab.ports(server)[0]["id"]: ("server", True),
        own["id"]: ("unattached", False),
        left["id"]: ("forgotten", True),
    }
    lab.admin("PUT", "neutron", f"/subnets/{subnet['id']}", {"subnet": {"allocation_pools": []}})
    assert counts() == {(0, 0, 0, 3)}
    assert [in_pool for _, in_pool in holders().values()] == [False] * 3
    print(portctl("capacity", "--by-subnet"), portctl("subnet", "holders", "198.19.10.0/24"))
    lab.remove("neutron", f"/ports/{left['id']}")


def test_a_new_sriov_agent_takes_its_host_off_the_segment(lab):
    def register_anew(binary):
        [agent] = lab.find("agents", host="a2", binary=binary)
        lab.remove("neutron", f"/agents/{agent['id']}")
        cloud.restart("agents")
        eventually(lambda: bool(lab.find("agents", host="a2", binary=binary)))

    def mapped():
        checks = rows("check-segment", network["id"], "rack-a", "--probe", status=None)
        return {row["host"] or row["check"]: row["result"] for row in checks}

    network = lab.routed(a=5)
    lab.faults.callback(register_anew, "neutron-openvswitch-agent")
    register_anew("neutron-sriov-nic-agent")
    eventually(lambda: rows("capacity", network["id"])[0]["hosts_up"] == 1)
    assert [mapped()[each] for each in ("hosts-mapped", "a2")] == ["FAIL", "FAIL"]

    lab.heal()  # This is the remedy that check-segment gives.
    eventually(lambda: rows("capacity", network["id"])[0]["hosts_up"] == 2)
    assert [mapped()[each] for each in ("hosts-mapped", "a2")] == ["ok", "ok"]
    lab.prefer("a2")
    assert host_of(lab.boot(network)) == "a2"
