import pytest

from flows.model import Nic, Request, markers
from orchestrator.rpc.client import Client


def test_a_routed_address_keeps_a_server_in_its_rack(estate, portctl):
    estate.boot("a1", estate.plain(), name="db")
    _, port = estate.boot("a1", estate.routed(), name="web")
    ran = portctl("drain-plan", "a1")
    assert (ran.status, ran.column("targets")) == (0, [["a2", "b1", "b2"], ["a2"]])
    estate.disabled.add("a2")
    ran = portctl("drain-plan", "a1")
    db, web = ran.rows
    assert (ran.status, db["movable"], web["movable"], estate.writes) == (1, True, False, [])
    assert (web["port"], web["reason"], web["fix"]) == (port, "SEGMENT_PINNED", "enable a2")


def test_a_vlan_that_reaches_no_other_host(estate, portctl):
    estate.add_host("c1", "rack-c")
    estate.boot("c1", estate.plain(physnet="rack-c"))
    portctl("drain-plan", "c1").only(reason="SEGMENT_UNREACHABLE", fix="add a host to rack-c")


def test_capacity_is_counted_for_the_whole_batch(estate, portctl):
    network = estate.routed()
    estate.boot("a2", resources={"VCPU": 20})
    for _ in range(3):
        estate.boot("a1", network, resources={"VCPU": 20})
    ran = portctl("drain-plan", "a1")
    assert ran.column("targets") == [["a2"]] * 3
    [blocked] = [row for row in ran.rows if not row["movable"]]
    assert (blocked["reason"], blocked["fix"]) == ("NO_CAPACITY", "make room for VCPU on a2")


def test_bandwidth_is_counted_for_the_whole_batch_on_the_ports_own_segment(estate, portctl):
    network = estate.routed(qos_policy_id=estate.add_policy(4_000_000))
    for host in ("b1", "b1", "b2"):
        estate.boot(host, network)
    ran = portctl("drain-plan", "b1")
    assert sorted(ran.column("movable")) == [False, True]
    assert "NET_BW_EGR_KILOBIT_PER_SEC on b2" in ran.out


def test_a_server_with_one_way_out_is_not_crowded_out(estate, portctl):
    estate.boot("a1", estate.plain(), resources={"VCPU": 32}, name="free")
    estate.boot("a1", estate.routed(), resources={"VCPU": 30}, name="pinned")
    for host, used in {"a2": 20, "b1": 30, "b2": 64}.items():
        estate.boot(host, resources={"VCPU": used})
    assert portctl("drain-plan", "a1").column("target") == ["b1", "a2"]


def test_servers_are_packed_when_spreading_would_strand_one(estate, portctl):
    for size in (20, 15, 15):
        estate.boot("a1", resources={"VCPU": size})
    for host, free in {"a2": 30, "b1": 20}.items():
        estate.boot(host, resources={"VCPU": 64 - free})
    ran = portctl("drain-plan", "a1", "--without", "b2")
    assert (ran.status, sorted(ran.column("target"))) == (0, ["a2", "a2", "b1"])


def test_a_stale_binding_rules_its_host_out(estate, portctl):
    _, port = estate.boot("a1", estate.plain())
    estate.add_binding(port, "b1")
    row = portctl("drain-plan", "a1").only(targets=["a2", "b2"], reason="STALE_BINDING", port=port)
    assert row["movable"] and row["fix"].endswith("to allow b1")


def test_a_pinned_zone_and_a_busy_server(estate, portctl):
    estate.zones = {"a1": "east", "b2": "east"}
    estate.boot("a1", name="1", pinned_zone="east")
    estate.boot("a1", name="2", state="resized")
    ran = portctl("drain-plan", "a1")
    assert (ran.column("targets"), ran.column("reason")) == ([["b2"], []], [None, "SERVER_BUSY"])


@pytest.mark.parametrize(
    "policy, rules, hosts, targets",
    [
        ("anti-affinity", {}, "a1 a2 b1", ["b2"]),
        ("anti-affinity", {}, "a1 a2 b1 b2", [None]),
        ("anti-affinity", {"max_server_per_host": 2}, "a1 a1 a2 a2 b1 b1 b2", ["b2", None]),
        ("affinity", {}, "a1 a1", [None, None]),
        ("affinity", {}, "a1 b1", ["b1"]),
        ("soft-anti-affinity", {}, "a1 a2 b1 b2", ["a2"]),
    ],
)
def test_server_groups_hold_for_the_whole_batch(estate, portctl, policy, rules, hosts, targets):
    for _ in range(estate.page_size):
        estate.add_server_group("affinity", [])
    estate.add_server_group(policy, [estate.boot(host)[0] for host in hosts.split()], **rules)
    ran = portctl("drain-plan", "a1")
    assert sorted(ran.column("target"), key=lambda host: host is None) == targets
    assert ran.column("reason").count("SERVER_GROUP") == targets.count(None)


def test_other_callers_servers_must_leave_too(estate, portctl, conductor):
    nics = (Nic(network_id=estate.routed().id),)
    request = Request(
        server="pod", project_id=estate.project, nics=nics, hosts=("a1",), resources={"VCPU": 40}
    )
    Client(conductor.send, "k8s").allocate(request)
    assert estate.allocation(markers.consumer("pod")).providers
    portctl("drain-plan", "a1").only(server="pod", target="a2")
    estate.boot("a2", resources={"VCPU": 40})
    portctl("drain-plan", "a1").only(server="pod", reason="NO_CAPACITY")


def test_an_empty_host_is_drained(estate, portctl):
    ran = portctl("drain-plan", "a1")
    assert (ran.status, ran.rows) == (0, [])
