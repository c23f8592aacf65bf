"""What the sweep does in Nova's databases. Needs the profile in use."""

import signal
import time
from contextlib import closing
from pathlib import Path

import pytest
import tools
from harness import CREATE, cloud, eventually, fault_of
from orchestrator.nova import verdicts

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


def state(server):
    return (tools.record(server) or {}).get("state")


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
    assert_failed_like_any_build(lab, log, stranded, "stopped answering")
    assert disks("nova_cell0", stranded) == (("image", 0),)
    eventually(lambda: "release" in tools.operations(deleted) and not tools.record(deleted))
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
    assert_failed_like_any_build(lab, log, server, "stopped answering")
    assert disks("nova_cell1", server) == (("image", 0),)


def overdue_build(lab):
    """A server whose build has long been in the queue of a compute that is stopped."""
    lab.prefer("a1")
    tools.signal_service("a1", signal.SIGSTOP)
    lab.faults.callback(tools.signal_service, "a1", signal.SIGCONT)
    server = lab.request(lab.shared("overlay0"), tags=["web"])
    eventually(lambda: state(server) == "committed")
    (port,) = lab.ports(server)
    tools.sql(
        "extra", "update servers set changed_at = changed_at - 999 where id = %s", server["id"]
    )
    tools.sql(
        "nova_cell1", "update instances set updated_at = '2020-01-01' where uuid = %s", server["id"]
    )
    return server, port


def test_a_build_that_no_compute_begins_is_failed(lab, log):
    tools.switch(lab, "vif_plugged", "plug")
    server, port = overdue_build(lab)
    assert port["status"] == "DOWN"
    assert_failed_like_any_build(lab, log, server, "No compute host began")


def test_a_waiting_build_with_an_active_port_is_kept_and_can_still_begin(lab):
    """Some Neutron backends report a port as ACTIVE as soon as it is bound."""
    tools.switch(lab, "vif_plugged", "bind")
    server, port = overdue_build(lab)
    eventually(lambda: "may have run" in tools.record(server).get("undecided", ""))
    assert lab.show(server)["status"] == "BUILD"
    tools.signal_service("a1", signal.SIGCONT)
    assert [each["id"] for each in lab.ports(lab.active(server))] == [port["id"]]
    eventually(lambda: not tools.record(server).get("undecided"))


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
    for _ in range(2):  # When the second review begins, the first has ended.
        tools.sql("extra", "update servers set review_at = 1 where id = %s", server["id"])
        query = "select id from servers where id = %s and review_at = 1"
        eventually(lambda query=query: not tools.sql("extra", query, server["id"]))
    assert state(server) == "committed" and server["id"] in lab.allocations()
    assert [each["id"] for each in lab.ports(server)] == [port["id"]]


def test_a_queued_build_fails_only_when_its_compute_has_lost_it(lab, log):
    """The compute is stopped in the middle of another build, so it works as far as Nova knows."""
    tools.switch(lab, "vif_plugged", "plug")
    tools.switch(lab, "a1.slow")
    lab.prefer("a1")
    first = lab.request(lab.shared("overlay1"))
    eventually(lambda: lab.show(first)["OS-EXT-STS:task_state"] == "spawning")
    server, _ = overdue_build(lab)
    time.sleep(4 + 2 * verdicts.IDLE_SECONDS)
    assert lab.show(server)["status"] == "BUILD"
    lab.crash("a1")
    lab.heal()
    lab.reach(first, "ERROR")
    lab.reach(server, "ERROR")  # Nova's compute does this itself when it starts.
    eventually(lambda: not lab.ports(server) and server["id"] not in lab.allocations())


def test_f35_a_server_that_is_deleted_while_it_is_scheduled_frees_its_port_at_once(lab):
    network = lab.network()
    (subnet,) = lab.find("subnets", network_id=network["id"])
    group = lab.make("security_group", lab.user, name=lab.name)
    resume = tools.pause(lab, "scheduler")
    server = lab.request(network, security_groups=[{"name": group["id"]}])
    eventually(lambda: "prepare" in tools.operations(server) and bool(lab.made_ports()))
    time.sleep(3)
    lab.user("DELETE", "nova", f"/servers/{server['id']}")
    eventually(lambda: not lab.made_ports(), 2, every=0.05)
    lab.admin("DELETE", "neutron", f"/subnets/{subnet['id']}")
    lab.admin("DELETE", "neutron", f"/security-groups/{group['id']}")
    resume()
    eventually(lambda: "abandon" in tools.operations(server))


def test_only_an_upgraded_computes_heartbeats_extend_its_report(lab):
    """A report of a compute itself would restore the version, and an extension leaves it."""
    lab.faults.callback(cloud.use, cloud.PROFILE)
    cloud.use(cloud.PROFILE, "a2")
    mark = "update reports set version = 99, expires_at = 1 where name in ('a1', 'a2')"
    current = "select name, version from reports where expires_at > 1 and name in ('a1', 'a2')"

    def extended():
        tools.sql("extra", mark)
        eventually(lambda: bool(tools.sql("extra", current)))
        return tools.sql("extra", current) == (("a1", 99),)

    eventually(extended, 90)


def test_a_reschedule_whose_conductor_is_killed_in_the_bind_ends_soon(lab):
    """Its ports were bound on the first host, but no compute has the build any more."""
    server = tools.reschedule_held_in_bind(lab)
    lab.crash("conductor")
    lab.heal()
    assert lab.settle(server, seconds=90)["status"] == "ERROR"
    lab.assert_nothing_made()
