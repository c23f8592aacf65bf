"""What is healthy, in progress or somebody else's is no finding; nor is what cannot be known."""

import math
from types import SimpleNamespace

import pytest

from flows.model import markers
from flows.model.errors import Code
from tests.operator.estate import BANDWIDTH, SMALL

GONE = "99999999-9999-4999-8999-999999999999"


@pytest.fixture
def silent(estate, portctl):
    def check():
        ran = portctl("audit")
        assert (ran.status, ran.rows, estate.writes) == (0, [], [])

    return check


def test_a_healthy_cloud_takes_no_second_look_and_makes_no_ledger(estate, silent, tmp_path):
    routed = estate.routed(qos_policy_id=estate.add_policy(1000, 10))
    networks = [estate.plain(), estate.guaranteed(), routed, routed]
    for host in ["a1", "a2", "b1", "b2"] * 2:
        estate.boot(host, *networks)
    silent()
    assert estate.count("allocation") == 0
    assert estate.count("bindings") == 32
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("command", ["audit --host a1", "drain-plan a1"])
def test_a_hosts_healthy_servers_are_read_only_from_novas_list(estate, portctl, command):
    estate.hidden.update(estate.boot("a1", estate.plain())[0] for _ in range(3))
    estate.boot("b1", estate.plain())
    assert portctl(*command.split()).status == 0
    assert estate.count("bindings") == 3


@pytest.mark.parametrize(
    "fields",
    [
        {"state": "building", "launched_at": ""},
        {"task": "migrating"},
        {"task": "rebuild_spawning"},
        {"task": "deleting"},
        {"state": "resized"},
        {"state": "shelved"},
        {"task": "unshelving", "state": "shelved_offloaded", "host": ""},
        {"state": "soft-delete"},
    ],
    ids=lambda fields: next(iter(fields.values())),
)
def test_a_server_that_is_not_at_rest(estate, silent, fields):
    server, port = estate.boot("a1", estate.guaranteed())
    estate.edit_port(port, host="a2", profile={})
    estate.add_binding(port, "b1")
    estate.hold_more(server, {estate.provider("a2"): SMALL})
    estate.become(server, **fields)
    silent()


def test_a_move_that_awaits_confirmation(estate, silent):
    [server] = estate.boot("a2", state="resized")
    migration = estate.add_migration(server, "migration", "finished", idle=86400)
    estate.hold(migration, {estate.provider("a1"): SMALL})
    silent()


def test_an_evacuated_server_holds_its_source_until_that_is_back(estate, silent, portctl):
    server, _ = estate.boot("a2", estate.guaranteed())
    source = {estate.provider("a1"): SMALL, estate.provider("a1", "br-fabric"): {BANDWIDTH: 1000}}
    estate.hold_more(server, source)
    estate.add_migration(server, "evacuation", "done")
    silent()
    estate.migrations[0]["status"] = "completed"
    portctl("audit").only(kind="LEAKED_ALLOCATION")


def test_an_attach_shows_no_task_and_is_still_spared(estate, silent, portctl):
    [server] = estate.boot("a1")
    estate.hold_more(server, {estate.provider("a1", "br-fabric"): {BANDWIDTH: 1000}})
    estate.begin_action(server, "attach_interface")
    silent()
    estate.begin_action(server, "attach_interface", age=3600)
    portctl("audit").only(kind="LEAKED_ALLOCATION")


def test_what_is_not_novas(estate, silent):
    network = estate.plain()
    server, _ = estate.boot("a1", network)
    for owner in (markers.OWNER_PREFIX + "k8s", "compute:kuryr", "trunk:subport", "Octavia", ""):
        estate.add_port(estate.project, network, device_id=GONE, device_owner=owner, host="b1")
    estate.add_port(estate.project, network, description=markers.description(GONE))
    subport = estate.add_port(estate.project, network, device_id=server, device_owner="compute:a")
    estate.subports.add(subport.id)
    estate.hold(GONE, {estate.provider("b1"): SMALL}, markers.CONSUMER_TYPE)
    estate.hold(estate.state.new_id(), {estate.provider("b1"): SMALL}, "CONTAINER")
    silent()


@pytest.mark.parametrize(
    "server, owner", [(GONE, "compute:kuryr"), ("pod", markers.OWNER_PREFIX + "k8s")]
)
def test_another_callers_own_claim_has_no_type(estate, silent, portctl, server, owner):
    estate.add_port(estate.project, estate.plain(), device_id=server, device_owner=owner, host="b1")
    estate.hold(consumer := markers.consumer(server), {estate.provider("b1"): SMALL})
    silent()
    for narrow in (["--host", "b1"], ["--server", consumer]):
        assert portctl("repair", "--all", "--apply", *narrow).rows == []


def test_bare_metal_is_bound_to_its_node(estate, silent):
    _, port = estate.boot("a1", estate.plain())
    estate.touch(port, vnic_type="baremetal", host=GONE)
    silent()


def test_an_emptied_cache_makes_no_duplicates(estate, silent):
    network = estate.plain()
    server, *_ = estate.boot("a1", network, network)
    estate.become(server, macs=frozenset())
    silent()


def test_a_nic_that_was_attached_later_is_no_duplicate(estate, silent):
    network = estate.plain()
    server, _, attached = estate.boot("a1", network, network)
    estate.late.add(attached)
    estate.begin_action(server, "attach_interface", age=86400)
    silent()


def listing(path):
    return lambda call: call.args[0] == path


def test_boots_moves_and_deletes_between_the_lists(estate, silent):
    network = estate.plain()
    (moved, moved_port), (deleted, deleted_port) = (estate.boot("a1", network) for _ in "12")

    def life_goes_on(_call):
        estate.boot("b1", network)
        estate.become(moved, host="a2")
        estate.edit_port(moved_port, host="a2")
        estate.hold(moved, {estate.provider("a2"): SMALL})
        del estate.servers[deleted]
        estate.remove_port(deleted_port)
        estate.hold(deleted, {})

    rule = estate.before("GET", life_goes_on, when=listing("/ports"))
    silent()
    assert rule.hits == 1


def test_clean_up_that_ends_while_the_audit_waits(estate, silent, monkeypatch):
    [server] = estate.boot("a1")
    del estate.servers[server]
    clock = SimpleNamespace(sleep=lambda _: estate.hold(server, {}))
    monkeypatch.setattr("orchestrator.cli.audit.time", clock)
    silent()
    assert estate.allocation(server).providers == {}


@pytest.mark.parametrize("command", [["audit"], ["repair", "--all", "--apply"]])
@pytest.mark.parametrize("late", [False, True])
def test_a_down_cell_concludes_nothing(estate, portctl, command, late):
    estate.boot("b1", estate.plain())
    if late:
        estate.before("GET", lambda _: estate.lost_cell.add("b1"), when=listing("/servers/detail"))
    else:
        estate.lost_cell.add("b1")
    ran = portctl(*command)
    assert (ran.status, ran.out, estate.writes) == (3, "", [])
    assert "cell" in ran.err


def test_whichever_read_fails_nothing_is_concluded(estate, portctl):
    server, _ = estate.boot("a1", estate.guaranteed())
    del estate.servers[server]
    assert portctl("audit").status == 1
    for method, first in {(call.method, str(call.args[:1])) for call in estate.calls}:
        estate.refuse(
            method,
            Code.UNAVAILABLE,
            math.inf,
            lambda call, first=first: str(call.args[:1]) == first,
        )
        ran = portctl("audit")
        assert (ran.status, ran.out) == (3, ""), (method, first)
        estate.heal()


def test_a_proxys_404_does_not_make_a_server_gone(estate, portctl):
    server, _ = estate.boot("a1", estate.plain(), state="soft-delete")
    estate.on("GET", lambda _: (404, {}), math.inf, listing(f"/servers/{server}"))
    assert (portctl("repair", "--all", "--apply").status, estate.writes) == (3, [])


def test_without_nova_there_is_nothing_to_compare_unless_it_has_ports(estate, silent, portctl):
    estate.has_nova = False
    silent()
    estate.boot("a1", estate.plain())
    assert portctl("audit").status == 3


@pytest.mark.parametrize("same_network", [False, True])
@pytest.mark.parametrize("same_mac", [False, True])
def test_another_projects_port_is_never_the_servers(estate, portctl, same_network, same_mac):
    network = estate.plain()
    server, port = estate.boot("a1", network)
    theirs = estate.add_port(
        estate.add_project(),
        network if same_network else estate.plain(),
        device_id=server,
        device_owner="compute:nova",
    )
    if same_mac:
        estate.touch(theirs.id, mac_address=estate.port(port).mac_address)
    for narrow in ([], ["--server", server]):
        assert (portctl("repair", "--all", "--apply", *narrow).rows, estate.writes) == ([], [])


def test_another_projects_port_that_nova_lists_keeps_its_guarantee(estate, silent):
    _, port = estate.boot("a1", estate.guaranteed())
    estate.touch(port, project_id=estate.add_project())
    silent()
