"""What the sweep does in Nova's databases."""

import json
import time
from contextlib import closing
from pathlib import Path

import kombu
import pytest
import tools
from harness import BIND, CREATE, cloud, eventually, fault_of

BUILD_EVENT = "conductor_schedule_and_build_instances"


@pytest.fixture
def log(lab):
    return tools.Log("conductor")


def assert_failed_like_any_build(lab, log, server, cause):
    """The user and the operator get all that Nova gives when scheduling fails."""
    lab.reach(server, "ERROR")
    lab.assert_nothing_made()
    eventually(lambda: lab.show(server)["addresses"] == {})
    shown = lab.show(server)
    assert cause in fault_of(shown) and shown["tags"] == ["web"]
    events = [(each["event"], each["result"]) for each in lab.events(server, "create")]
    assert events == [(BUILD_EVENT, "Error")]
    words = "oslo.messaging.notification.compute_task.build_instances.error", server["id"], cause
    assert sum(all(word in line for word in words) for line in log.text().splitlines()) == 1


def disks(database, server):
    query = "select source_type, boot_index from block_device_mapping where instance_uuid = %s"
    return tools.sql(database, query, server["id"])


def test_a_conductor_dies_while_servers_have_no_cell(lab, log):
    """One ends in ERROR in cell0. The other, which its user deleted meanwhile, is freed."""
    port = lab.port(lab.shared("overlay1"))
    lab.inject({"match": CREATE, "delay_after": 5, "times": 2})
    stranded = lab.request(lab.shared("overlay0"), tags=["web"])
    deleted = lab.request(lab.shared("overlay0"), port)
    eventually(lambda: len(lab.made_ports()) == 2, every=0.05)
    lab.crash("conductor")
    lab.user("DELETE", "nova", f"/servers/{deleted['id']}")
    lab.heal()
    assert_failed_like_any_build(lab, log, stranded, "has stopped")
    assert disks("nova_cell0", stranded) == (("image", 0),)
    lab.boot(port)


def test_a_conductor_dies_just_after_it_wrote_the_servers_row(lab, log):
    """Nova has not yet stored the action, the disks, the tags or the server's cell."""
    with closing(cloud.connect("nova_cell1")) as connection:
        connection.cursor().execute("lock tables instance_actions read")
        server = lab.request(lab.shared("overlay0"), tags=["web"])
        query = "select id from instances where uuid = %s"
        eventually(lambda: bool(tools.sql("nova_cell1", query, server["id"])))
        lab.crash("conductor")
    lab.heal()
    assert_failed_like_any_build(lab, log, server, "has stopped")
    assert disks("nova_cell1", server) == (("image", 0),)


def queued_build(lab):
    """A server whose build has long been in the queue of a compute that is stalled."""
    lab.prefer("a1")
    resume = tools.pause(lab, "a1")
    server = lab.request(lab.shared("overlay0"))
    eventually(lambda: tools.is_sent(server))
    (port,) = lab.ports(server)
    tools.sql(
        "nova_cell1", "update instances set updated_at = '2020-01-01' where uuid = %s", server["id"]
    )
    time.sleep(tools.ROUND + 3)
    assert lab.show(server)["status"] == "BUILD"
    return server, port, resume


def test_a_build_that_no_compute_begins_keeps_its_port_until_it_is_deleted(lab):
    server, port, _ = queued_build(lab)
    assert [each["id"] for each in lab.ports(server)] == [port["id"]]
    lab.user("DELETE", "nova", f"/servers/{server['id']}")
    eventually(lambda: not lab.made_ports() and server["id"] not in lab.allocations(), 10)


def test_a_waiting_build_with_an_active_port_is_kept_and_can_still_begin(lab):
    """Some Neutron backends report a port as ACTIVE as soon as it is bound."""
    tools.switch(lab, "vif_plugged", "bind")
    server, port, resume = queued_build(lab)
    resume()
    assert [each["id"] for each in lab.ports(lab.active(server))] == [port["id"]]


def test_a_running_server_whose_row_is_behind_keeps_its_port(lab, log):
    """A restored row says that the server waits for a conductor, and that conductor has ended."""
    tools.switch(lab, "vif_plugged", "plug")
    server = lab.boot(lab.shared("overlay0"))
    eventually(lambda: lab.ports(server)[0]["status"] == "ACTIVE")
    where = f"uuid = '{server['id']}'"
    (row,) = tools.sql("nova_cell1", f"select host, launched_at from instances where {where}")
    query = "select uuid from services where `binary` = 'nova-conductor' and deleted = 0"
    ((conductor,),) = tools.sql("nova_cell0" if cloud.CELLS else "nova_cell1", query)
    write = (
        f"update instances set vm_state=%s, task_state=%s, host=%s, launched_at=%s where {where}"
    )
    lab.faults.callback(tools.sql, "nova_cell1", write, "active", None, *row)
    tools.sql("nova_cell1", write, "building", "scheduling", None, None)
    tools.sql(
        "nova_cell1",
        "insert into instance_system_metadata (instance_uuid, `key`, value, deleted) "
        "values (%s, 'port_orchestrator_owner', %s, 0)",
        server["id"],
        f"{conductor} 1:-1",
    )
    eventually(lambda: f"server {server['id']} is gone. Nova's record looks wrong" in log.text())
    time.sleep(3)
    assert tools.holdings(lab, server) == {"nova": "building", "ports": 1, "allocated": True}


def test_a_late_twin_of_a_port_is_deleted(lab):
    """Neutron carries out a create long after it was sent again, when the server runs."""
    server = lab.boot(lab.shared("overlay0"))
    (port,), (create,) = lab.ports(server), lab.calls(CREATE)
    twin = lab.user("POST", "neutron", "/ports", json.loads(create["body"]))["port"]
    assert (twin["device_id"], twin["description"]) == (server["id"], tools.RESERVED)
    eventually(lambda: [each["id"] for each in lab.made_ports()] == [port["id"]], 2 * tools.ROUND)


def test_a_users_port_with_our_description_is_never_deleted(lab):
    port = lab.port(lab.shared("overlay0"), description=tools.RESERVED)
    server = lab.boot(port)
    lab.act(server, "shelve")
    lab.reach(server, "SHELVED_OFFLOADED")
    time.sleep(tools.ROUND + 3)
    tools.sql("nova_cell1", "rename table instance_info_caches to away")  # Nova's word is missing.
    lab.faults.callback(tools.sql, "nova_cell1", "rename table away to instance_info_caches")
    time.sleep(tools.ROUND + 3)
    assert [each["id"] for each in lab.ports(server)] == [port["id"]]


def test_paused_clean_up_spares_a_dead_conductors_server_until_it_is_resumed(lab):
    lab.undo.callback(tools.choose)
    tools.choose(pause_cleanup=True)
    lab.inject({"match": BIND, "delay_after": 10})
    server = lab.request(lab.shared("overlay0"))
    eventually(lambda: bool(lab.calls(BIND)), every=0.05)
    lab.crash("conductor")
    lab.heal()
    time.sleep(tools.ROUND)
    assert tools.holdings(lab, server) == {"nova": "building", "ports": 1, "allocated": True}
    assert "paused" in tools.portctl("status", status=1, config=tools.NOVA_CONF)
    tools.choose()
    lab.reach(server, "ERROR")
    lab.assert_nothing_made()


def test_a_soft_deleted_server_keeps_its_ports(lab):
    path = Path(cloud.conf("nova"))
    settings = path.read_text()
    lab.faults.callback(cloud.restart, "nova")
    lab.faults.callback(path.write_text, settings)
    path.write_text(settings + "\n[DEFAULT]\nreclaim_instance_interval = 3600\n")
    cloud.restart("nova")
    server = lab.boot(lab.shared("overlay0"))
    (port,) = lab.ports(server)
    lab.user("DELETE", "nova", f"/servers/{server['id']}")
    eventually(lambda: lab.show(server)["status"] == "SOFT_DELETED")
    lab.faults.callback(lab.active, server)
    lab.faults.callback(lab.act, server, "restore")
    time.sleep(tools.ROUND + 3)
    assert server["id"] in lab.allocations()
    assert [each["id"] for each in lab.ports(server)] == [port["id"]]


@pytest.mark.parametrize("lost", [False, True])
def test_a_queued_build_fails_only_when_its_message_is_lost(lab, lost):
    """The compute is stopped in the middle of another build, so it works as far as Nova knows."""
    tools.switch(lab, "vif_plugged", "plug")
    tools.switch(lab, "a1.slow")
    lab.prefer("a1")
    first = lab.request(lab.shared("overlay1"))
    eventually(lambda: lab.show(first)["OS-EXT-STS:task_state"] == "spawning")
    server, port, _ = queued_build(lab)
    lab.crash("a1")
    if lost:
        with kombu.Connection(cloud.TRANSPORT.replace("rabbit:", "amqp:")) as connection:
            eventually(lambda: connection.default_channel.queue_purge("compute.a1") > 0)
    lab.heal()
    lab.reach(first, "ERROR")
    if lost:
        lab.reach(server, "ERROR")  # Nova's compute does this itself when it starts.
        lab.user("DELETE", "nova", f"/servers/{server['id']}")
        eventually(lambda: not lab.ports(server) and server["id"] not in lab.allocations())
    else:
        eventually(lambda: lab.show(server)["status"] == "ACTIVE")
        assert [each["id"] for each in lab.ports(server)] == [port["id"]]


def test_f35_a_server_that_is_deleted_while_it_is_scheduled_frees_its_port_at_once(lab):
    network = lab.network()
    (subnet,) = lab.find("subnets", network_id=network["id"])
    group = lab.make("security_group", lab.user, name=lab.name)
    resume = tools.pause(lab, "scheduler")
    server = lab.request(network, security_groups=[{"name": group["id"]}])
    tools.reserved_ports(lab, 1)
    time.sleep(3)
    lab.user("DELETE", "nova", f"/servers/{server['id']}")
    eventually(lambda: not lab.made_ports(), 2, every=0.05)
    lab.admin("DELETE", "neutron", f"/subnets/{subnet['id']}")
    lab.admin("DELETE", "neutron", f"/security-groups/{group['id']}")
    claims = tools.Log("placement")
    resume()
    eventually(lambda: f"PUT /allocations/{server['id']}" in claims.text())  # It must go too.


def test_a_reschedule_whose_conductor_is_killed_in_the_bind_ends_soon(lab):
    """Its ports were bound on the first host, but no compute has the build any more."""
    server = tools.reschedule_held_in_bind(lab)
    lab.crash("conductor")
    lab.heal()
    assert lab.settle(server, seconds=90)["status"] == "ERROR"
    lab.assert_nothing_made()


@pytest.mark.parametrize("stopped", ["later", "at once"])
def test_a_restored_row_of_a_boot_does_not_take_the_port_of_a_stopped_guest(lab, stopped):
    lab.inject({"match": BIND, "delay_before": 3})
    server = lab.request(lab.shared("overlay0"))
    marks = "instance_system_metadata where instance_uuid = %s and `key` like '%%owner'"
    [(key, owner)] = eventually(
        lambda: tools.sql("nova_cell1", f"select `key`, value from {marks}", server["id"]) or False,
        every=0.05,
    )
    lab.active(server)
    # Stock Nova's compute takes the build for failed if its last call to a conductor is lost.
    eventually(lambda: all(each["finish_time"] for each in lab.events(server, "create")))
    lab.crash("conductor")  # The process that the row names has ended.
    lab.heal()
    lab.user("POST", "nova", f"/servers/{server['id']}/action", {"os-stop": None})
    lab.reach(server, "SHUTOFF")
    (port,) = lab.ports(server)
    lab.admin("PUT", "neutron", f"/ports/{port['id']}", {"port": {"name": "stopped"}})
    tools.sql("neutron", "update ports set status = 'DOWN' where id = %s", port["id"])
    said = f"port {port['id']} has changed long after"
    if stopped == "at once":
        said = f"server {server['id']} is gone. Nova's record may be from a backup"
        aged = "update standardattributes s join ports p on p.standard_attr_id = s.id"
        tools.sql("neutron", f"{aged} set s.updated_at = '2020-01-01' where p.id = %s", port["id"])
    columns = "vm_state", "task_state", "host", "launched_at", "updated_at"
    query = f"select {', '.join(columns)} from instances where uuid = %s"
    [true] = tools.sql("nova_cell1", query, server["id"])
    update = f"update instances set {' = %s, '.join(columns)} = %s where uuid = %s"
    lab.faults.callback(tools.sql, "nova_cell1", update, *true, server["id"])
    lab.faults.callback(tools.sql, "nova_cell1", f"delete from {marks}", server["id"])
    tools.sql("nova_cell1", f"delete from {marks}", server["id"])
    tools.sql(
        "nova_cell1", update, "building", "scheduling", None, None, "2020-01-01", server["id"]
    )
    insert = "insert instance_system_metadata (instance_uuid, `key`, value, deleted) values"
    tools.sql("nova_cell1", f"{insert} (%s, %s, %s, 0)", server["id"], key, owner)
    log = cloud.ROOT / "log/conductor.log"
    eventually(lambda: said in log.read_text(), 90)
    assert [each["id"] for each in lab.ports(server)] == [port["id"]]
    assert lab.show(server)["status"] == "BUILD"
    lab.heal()


def test_a_users_port_that_a_dead_process_left_with_our_device_owner_is_freed(lab):
    port = lab.port(lab.shared("overlay1"), device_owner="port-orchestrator")
    where = f"/ports/{port['id']}"
    eventually(lambda: lab.user("GET", "neutron", where)["port"]["device_owner"] == "", 30)


def test_a_dead_conductors_bind_of_a_users_port_is_refused_when_it_arrives(lab):
    port, network = lab.port(lab.shared("overlay1")), lab.shared("overlay0")
    bind = rf"^PUT /v2.0/ports/{port['id']}"
    lab.inject({"match": bind, "delay_before": 70})
    server = lab.request(port, network)
    eventually(lambda: bool(lab.calls(BIND)), every=0.05)
    lab.crash("conductor")
    lab.heal()
    lab.reach(server, "ERROR")
    eventually(lambda: 412 in [each["status"] for each in lab.calls(bind)], 90)
    lab.user("DELETE", "nova", f"/servers/{server['id']}")
    lab.assert_nothing_made()
    lab.boot(port)
