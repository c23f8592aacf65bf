"""Boots through the drop-ins. Every compute must be upgraded."""

import json
import re
import time

import pytest
import tools
from harness import BIND, CREATE, RACKS, addresses, cloud, eventually, fault_of, host_of, names

COMPUTES_READ = r"^GET /v2.0/ports\?id="


@pytest.mark.parametrize("moment", ["plug", "bind"])
def test_a_hypervisor_that_waits_for_its_ports_never_hangs(lab, moment):
    """Also through a reschedule, and with Neutron's events answered without a 500."""
    log = tools.Log("nova", "neutron", "neutron-rpc")
    tools.switch(lab, "vif_plugged", f"{moment} 20")
    tools.switch(lab, "record_guests")
    lab.prefer("a1", "a2")
    lab.fail("spawn", "a1")
    nics = {"uuid": lab.shared("routed")["id"], "tag": "front"}, lab.port(lab.shared("overlay0"))
    server = lab.boot(*nics)
    guest = tools.guest(server)
    assert lab.attempts(server) == ["a1", "a2"]
    assert [vif["active"] for vif in guest["network_info"]] == [moment == "bind"] * 2
    assert [device["tags"] for device in guest["devices"]] == [["front"]]
    eventually(lambda: all(port["status"] == "ACTIVE" for port in lab.ports(server)))
    statuses = re.findall(r"os-server-external-events.*?\(HTTP/1.1 (\d+)\)", log.text())
    assert statuses and "500" not in statuses


def test_hosts_that_cannot_bind_cost_no_attempt(lab):
    """All three hosts of the first list have dead agents; then the only good build fails once."""
    network = lab.shared("overlay0")
    lab.prefer("a1", "a2", "b1", "b2")
    lab.silence_agents("a1", "a2", "b1")
    assert lab.attempts(lab.boot(network)) == ["b2"]
    (cloud.ROOT / "faults/b1.agent").unlink()
    eventually(lambda: all(agent["alive"] for agent in lab.find("agents", host="b1")))
    lab.fail("spawn", "b1")
    assert lab.attempts(lab.boot(network)) == ["b1", "b2"]


def test_f12_when_hosts_run_out_the_ports_are_free_before_the_error(lab):
    port = lab.port(lab.shared("overlay1"))
    lab.fail("spawn", *RACKS)
    server = lab.reach(lab.request(lab.shared("overlay0"), port), "ERROR")
    assert lab.made_ports() == [] and lab.ports(server) == [] and server["addresses"] == {}
    assert lab.find("ports", id=port["id"])[0]["binding:host_id"] == ""


def test_a_port_deleted_after_the_hand_off_fails_the_build_by_name(lab):
    lab.inject({"match": COMPUTES_READ, "delay_before": 2})
    server = lab.request(lab.shared("overlay0"), lab.shared("overlay1"))
    lab.await_fault()
    victim = lab.ports(server)[0]["id"]
    lab.tracebacks.expect(f"BuildAbortException: .*{victim}")
    lab.admin("DELETE", "neutron", f"/ports/{victim}")
    assert victim in fault_of(lab.reach(server, "ERROR"))
    lab.assert_nothing_made()


def test_a_server_deleted_during_its_bind_spares_the_users_port(lab):
    port = lab.port(lab.shared("overlay1"))
    lab.inject({"match": BIND, "delay_after": 3, "times": 2})
    server = lab.request(lab.shared("overlay0"), port)
    lab.await_fault()
    lab.user("DELETE", "nova", f"/servers/{server['id']}")
    lab.assert_nothing_made()
    eventually(lambda: lab.find("ports", id=port["id"])[0]["device_id"] == "")


def test_f22_the_port_of_a_server_deleted_before_scheduling_can_be_booted_at_once(lab):
    port = lab.port(lab.shared("overlay1"))
    tools.pause(lab, "scheduler")
    first = lab.request(lab.shared("overlay0"), port)
    tools.reserved_ports(lab, 1)
    lab.user("DELETE", "nova", f"/servers/{first['id']}")
    reads = len(lab.calls(f"^GET .*{port['id']}"))
    second = lab.request(port)
    eventually(lambda: len(lab.calls(f"^GET .*{port['id']}")) >= reads + 2)  # The API's, and ours.
    lab.heal()
    assert [each["id"] for each in lab.ports(lab.active(second))] == [port["id"]]
    assert tools.stage_of(second) == "bind"
    lab.assert_nothing_made()


def test_a_conductor_that_dies_while_binding_leaves_an_error_and_nothing_else(lab):
    lab.inject({"match": BIND, "delay_after": 2})
    server = lab.request(lab.shared("overlay0"), lab.port(lab.shared("overlay1")))
    lab.await_fault()
    lab.crash("conductor")
    lab.heal()
    assert "has stopped" in fault_of(lab.reach(server, "ERROR"))
    lab.assert_nothing_made()


def test_bare_metal_is_left_to_its_compute(lab):
    statement = "update compute_nodes set hypervisor_type = %s where host = 'a1'"
    lab.prefer("a1")
    lab.faults.callback(tools.sql, "nova_cell1", statement, "fake")
    lab.inject({"match": CREATE, "delay_after": 1})
    server = lab.request(lab.shared("overlay0"))
    lab.await_fault()
    tools.sql("nova_cell1", statement, "ironic")
    lab.active(server)
    assert tools.made_by_nova(lab) and tools.stage_of(server) is None
    assert len(lab.calls(CREATE)) == 2


def test_with_no_service_a_reschedule_keeps_its_port_and_its_guarantee(lab):
    lab.prefer("a1", "a2")
    lab.fail("spawn", "a1")
    slow = tools.switch(lab, "a1.slow")
    early = lab.request(lab.network("fabric", qos_policy_id=lab.min_bandwidth()))
    eventually(lambda: lab.show(early)["OS-EXT-STS:task_state"] == "spawning")
    (port,) = lab.ports(early)
    if tools.has_service():
        tools.kill_ports(lab)
    slow.unlink()
    assert host_of(lab.active(early)) == "a2"
    assert [each["id"] for each in lab.ports(early)] == [port["id"]]
    lab.assert_bandwidth_held(lab.show(early))
    assert tools.stage_of(lab.boot(lab.shared("overlay0"))) == "bind"


@pytest.mark.parametrize("stage", ["create", "compute"])
def test_below_stage_bind_the_compute_does_the_rest(lab, stage):
    """It notices a failed binding or a full rack, and the build goes on to the next host."""
    lab.faults.callback(tools.cap_stage, "auto")
    tools.cap_stage(stage)
    lab.prefer("a1", "a2", "b1")
    lab.fail("spawn", "a1", "a2")
    server = lab.boot(lab.shared("routed"), lab.port(lab.shared("overlay0")))
    assert lab.attempts(server) == ["a1", "a2", "b1"]
    creates = lab.calls(CREATE + ".*" + lab.shared("routed")["id"])
    assert len(creates) == (1 if stage == "create" else 3)
    assert tools.stage_of(server) == {"create": "create", "compute": None}[stage]
    said = tools.portctl("upgrade", "check", "-f", "json", status=1, config=tools.NOVA_CONF)
    assert json.loads(said)["stage"] == stage


def test_each_server_of_a_multi_create_gets_its_own_bandwidth(lab):
    network = lab.network("fabric", qos_policy_id=lab.min_bandwidth())
    for server in lab.request(network, min_count=3, max_count=3, return_reservation_id=True):
        lab.assert_bandwidth_held(lab.active(server))


@pytest.mark.parametrize("versions", [(6,), (4, 6)], ids=["ipv6-only", "dual-stack"])
def test_ipv6_segments_are_honoured(lab, versions):
    lab.prefer("a1", "a2", "b1")
    network = lab.routed(a=1, b=9, versions=versions)
    assert host_of(lab.boot(network)) == "a1"
    second = lab.boot(network)
    assert lab.attempts(second) == ["b1"]
    assert len(addresses(lab.ports(second)[0])) == len(versions)
    lab.prefer("a1", "a2", "b2")
    assert host_of(lab.move(second, "live")) == "b2"


def test_f31_a_quota_that_runs_out_midway_is_named_and_leaves_no_port(lab):
    lab.tracebacks.expect("NovaException: .*quota")
    path, network = f"/quotas/{lab.project}", lab.shared("overlay0")
    used = len(lab.find("ports", project_id=lab.project))
    lab.faults.callback(lab.admin, "DELETE", "neutron", path)
    lab.admin("PUT", "neutron", path, {"quota": {"port": used + 2}})
    lab.inject({"match": CREATE, "delay_before": 5, "skip": 1})
    server = lab.request(network, lab.shared("overlay1"))
    eventually(lambda: all(lab.fired()) and bool(lab.calls(CREATE)), every=0.05)
    lab.port(network)
    server = lab.reach(server, "ERROR")
    assert "quota" in fault_of(server) and lab.attempts(server) == [] and not lab.made_ports()


def test_a_network_that_no_host_can_bind_is_named_but_no_host_is(lab):
    network = lab.network("rack-a")
    lab.silence_agents("a1", "a2")
    server = lab.reach(lab.request(network), "ERROR")
    message = fault_of(server)
    assert names(message, network) and not re.search(r"\b[ab][12]\b|rack-", message), message
    assert lab.attempts(server) == [] and not lab.made_ports()


def test_a_trunk_parent_boots_and_outlives_its_server(lab):
    parent, child = (lab.port(lab.shared(f"overlay{index}")) for index in range(2))
    trunk = lab.user.create(
        "neutron",
        "/trunks",
        "trunk",
        port_id=parent["id"],
        sub_ports=[{"port_id": child["id"], "segmentation_type": "vlan", "segmentation_id": 7}],
    )
    lab.faults.callback(lab.admin, "DELETE", "neutron", f"/trunks/{trunk['id']}")
    server = lab.boot(parent)
    assert lab.ports(server)[0]["binding:host_id"] == host_of(server)
    lab.delete_servers()
    eventually(lambda: lab.find("ports", id=parent["id"])[0]["device_id"] == "")


def test_f20_the_users_ports_outlive_a_server_whose_cache_was_emptied(lab):
    brought, attached = (lab.port(lab.shared(f"overlay{index}")) for index in (1, 2))
    server = lab.boot(lab.shared("overlay0"), brought)
    (first,) = lab.made_ports()
    path = f"/servers/{server['id']}/os-interface"
    lab.user.create("nova", path, "interfaceAttachment", net_id=lab.shared("overlay3")["id"])
    lab.user.create("nova", path, "interfaceAttachment", port_id=attached["id"])
    lab.user("DELETE", "nova", f"{path}/{first['id']}")
    eventually(lambda: len(lab.ports(server)) == len(tools.info_cache(server)) == 3)
    if tools.has_service():
        eventually(lambda: tools.operations(server).count("follow") == 3)
    time.sleep(3)  # Neutron's events for those changes would fill the cache again.
    tools.sql(
        "nova_cell1",
        "update instance_info_caches set network_info = '[]' where instance_uuid = %s",
        server["id"],
    )
    lab.delete_servers()
    lab.assert_nothing_made()
    assert len(lab.find("ports", id=[brought["id"], attached["id"]])) == 2


def test_a_conductor_that_dies_in_a_burst_strands_none_of_those_that_wait(lab):
    tools.reconfigure(lab, "conductor", PORT_ORCHESTRATOR__MAX_CONCURRENT_BOOTS=2)
    lab.inject({"match": CREATE, "delay_after": 60, "times": -1})
    network = lab.shared("overlay0")
    servers = [lab.request(network) for _ in range(5)]
    taken = "select 1 from build_requests where instance_uuid = %s and instance like %s"
    last = servers[-1]["id"]
    eventually(lambda: bool(tools.sql("nova_api", taken, last, "%port_orchestrator_owner%")))
    assert lab.fired()[0] < len(servers)
    lab.crash("conductor")
    lab.heal()
    assert all("has stopped" in fault_of(lab.reach(each, "ERROR")) for each in servers)
    lab.assert_nothing_made()
