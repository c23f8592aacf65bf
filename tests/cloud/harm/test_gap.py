"""Between the scheduler's answer and the compute's claim, Nova believes a server holds nothing."""

import time

import pytest
from harness import BIND, CREATE, RACKS, cloud, eventually, fault_of, host_of, seed
from timing import Clock, note, summary
from tools import fault, guest, on_product, stage_of, state, switch

WRITE = "^PUT /v2.0/ports/"


def group(lab, policy):
    made = lab.user.create(
        "nova", "/os-server-groups", "server_group", name=lab.name, policy=policy
    )
    lab.undo.callback(lab.remove, "nova", f"/os-server-groups/{made['id']}")
    return {"group": made["id"]}


def test_the_scheduler_sees_a_member_of_a_group_although_its_bind_is_slow(lab):
    """With its defaults, the scheduler hears of anti-affinity's members only when they run."""
    hints, network = group(lab, "affinity"), lab.shared("overlay0")
    lab.inject({"match": WRITE, "delay_before": 25, "times": -1})
    lab.prefer("a1")
    first = lab.request(network, hints=hints)
    eventually(lambda: state(first)[2] is not None, 20, every=0.2)
    lab.prefer("b1")
    second = lab.request(network, hints=hints)
    assert [lab.attempts(lab.active(each)) for each in (first, second)] == [["a1"], ["a1"]]
    assert stage_of(first) == ("create" if on_product() else None)


def test_a_member_of_a_group_keeps_its_ports_in_a_reschedule_to_another_rack(lab):
    lab.prefer("a1", "b1")
    lab.fail("spawn", "a1")
    brought = lab.port(lab.shared("overlay0"))
    server = lab.active(
        lab.request(lab.shared("routed"), brought, hints=group(lab, "anti-affinity"))
    )
    assert lab.attempts(server) == ["a1", "b1"]
    assert len(lab.calls(CREATE + ".*Reserved")) == 1


def test_a_member_of_a_group_keeps_its_port_while_it_waits_for_its_compute(lab):
    """The port is still reserved then, and the sweep looks at reserved ports every 15 seconds."""
    lab.prefer("a1")
    lab.inject({"match": BIND, "delay_before": 35})
    server = lab.request(lab.shared("overlay0"), hints=group(lab, "anti-affinity"))
    assert lab.attempts(lab.active(server)) == ["a1"]
    assert len(lab.calls(CREATE)) == 1


@pytest.mark.parametrize("graceful", [True, False])
def test_a_boot_that_arrives_while_its_compute_restarts(lab, graceful):
    """The compute is back before Nova takes it for down."""
    lab.prefer("a1")
    lab.faults.callback(lambda: cloud.running("a1") or cloud.start("a1"))
    (cloud.stop if graceful else cloud.kill)("a1")
    server = lab.request(lab.shared("overlay0"))
    eventually(lambda: state(server)[0] == "building")
    assert set(lab.allocations()[server["id"]]) <= lab.tree("a1")
    time.sleep(3)
    since = time.time()
    cloud.start("a1")
    seed.wait_for_heartbeats(since, ["a1"])
    try:
        eventually(lambda: state(server)[0] == "active", 30)
    finally:
        note(state=state(server), fault=fault(server), ports=len(lab.ports(server)))


def test_a_compute_that_restarts_during_the_bind_still_builds(lab):
    lab.prefer("a1")
    lab.faults.callback(lambda: cloud.running("a1") or cloud.start("a1"))
    lab.inject({"match": BIND, "delay_after": 25})
    server = lab.request(lab.shared("overlay0"))
    lab.await_fault()
    cloud.kill("a1")
    cloud.start("a1")
    eventually(lambda: state(server)[0] == "error", 25, every=0.2)
    eventually(lambda: state(server)[0] == "active", 60)


def test_a_host_that_cannot_bind_is_tried_once(lab):
    """Nova's weigher of failed builds is on, and nothing in Neutron's agents shows the fault."""
    lab.prefer("a1", "a2", weigh_failures=True)
    lab.inject(
        {"match": BIND.replace("[ab][12]", "a1"), "action": "refuse", "status": 500, "times": -1}
    )
    network = lab.shared("overlay0")
    assert host_of(lab.boot(network)) != "a1"
    tried = lab.fired()
    assert host_of(lab.boot(network)) != "a1"
    assert lab.fired() == tried


def test_the_scheduler_hears_of_hosts_that_lack_the_physical_network(lab):
    lab.prefer("b1", "b2")
    assert RACKS[host_of(lab.boot(lab.network("rack-a")))] == "rack-a"
    assert len(lab.calls(BIND)) == 1


@pytest.mark.parametrize("fault_on_a1", ["spawn", "bind"])
def test_a_requested_node_is_the_only_one_tried(lab, fault_on_a1):
    if fault_on_a1 == "spawn":
        lab.fail("spawn", "a1")
    else:
        lab.inject({"match": BIND, "action": "refuse", "status": 500, "times": -1})
    body = {"name": lab.name, "imageRef": lab.image, "flavorRef": "small"}
    body |= {"networks": [{"uuid": lab.shared("routed")["id"]}], "hypervisor_hostname": "a1"}
    server = lab.admin("POST", "nova", "/servers", {"server": body})["server"]
    lab.faults.callback(eventually, lambda: not lab.made_ports())
    lab.faults.callback(lab.remove, "nova", f"/servers/{server['id']}")
    eventually(lambda: state(server)[0] in ("error", "active"), 90)
    assert state(server)[0] == "error" and set(lab.attempts(server)) <= {"a1"}
    assert not lab.calls(BIND.replace("[ab][12]", "(a2|b1|b2)"))


def test_a_guarantee_that_no_host_reports_does_not_stop_a_boot(lab):
    """No agent reports bandwidth for tunnels."""
    server = lab.boot(lab.network(qos_policy_id=lab.min_bandwidth()))
    assert stage_of(server) is None


def test_a_tag_keeps_its_spaces(lab):
    switch(lab, "record_guests")
    server = lab.boot(lab.shared("overlay0") | {"tag": " eth 0 "})
    assert [each["tags"] for each in guest(server)["devices"]] == [[" eth 0 "]]


def test_a_boot_ends_soon_if_neutron_refuses_every_bind(lab):
    clock = Clock(lab)
    lab.tracebacks.expect(".*")
    lab.inject({"match": BIND, "action": "refuse", "times": -1})
    server = clock.request(lab.shared("overlay0"))
    found = summary(clock.wait([server], 100))
    note(**found, fault=fault_of(lab.show(server)))
    assert found.get("error") == 1
