"""Every release opens the ledgers of those before it, and finishes or reverts their work."""

import pytest

from flows.runtime import engine
from orchestrator.store import schema
from tests.lifecycle.rig import BANDWIDTH
from tests.store.fixtures import make, snapshot
from tests.store.helpers import update

# Each server's host and number of ports, with its operation finished or reverted.
FINISHED = {
    "running": ("a1", 1),
    "moved": ("a2", 1),
    "creating": ("a1", 1),
    "binding": ("a1", 1),
    "moving": ("a2", 1),
    "attaching": ("a1", 2),
}
REVERTED = {"running": ("a1", 1), "moved": ("a2", 1), "moving": ("a1", 1), "attaching": ("a1", 1)}


def assert_comes_to_rest(rig, expected):
    assert rig.wait(7).taken_over == 5
    assert rig.wait(31).owed == 1
    assert rig.client.show("blocked").debts[0].blocked
    rig.client.finish_move("moved")
    if "binding" not in expected:  # Its port is bound, so only its caller can give it up.
        assert rig.client.show("binding").undecided
        rig.client.abandon("binding")
    live = {each.server for each in rig.client.list_servers()} - {"blocked"}
    assert live == expected.keys()
    for server, (host, ports) in expected.items():
        rig.assert_on(rig.client.show(server), host)
        assert rig.held(server) == {host: {"VCPU": 1, BANDWIDTH: 1000 * ports}}
        assert rig.client.release(server).debts == ()
    for row in rig.world.state.ports.values():
        row.trunk = None
    assert rig.client.recover().owed == 0
    assert [(port.name, port.device_id, port.host) for port in rig.ports()] == [
        ("users", "", "")
    ] * 3
    assert (rig.world.state.allocations, rig.world.state.harm) == ({}, [])


def test_the_present_format_has_a_fixture():
    assert make.NAME in snapshot.FORMATS


@pytest.mark.parametrize("name", snapshot.FORMATS)
def test_a_frozen_ledger_opens_and_all_its_work_comes_to_an_end(name):
    same_graphs = name.endswith(f"graph-{engine.GRAPH_VERSION}")
    assert_comes_to_rest(snapshot.load(name), FINISHED if same_graphs else REVERTED)


def test_operations_of_an_older_graph_are_reverted_or_if_they_only_go_forward_finished():
    rig = snapshot.load(make.NAME)
    update(rig.database, schema.operations, graph_version=engine.GRAPH_VERSION - 1)
    assert_comes_to_rest(rig, REVERTED)


def test_operations_of_a_newer_graph_are_left_to_a_newer_worker():
    rig = snapshot.load(make.NAME)
    update(rig.database, schema.operations, graph_version=engine.GRAPH_VERSION + 1)
    running = rig.client.list_operations(running=True)
    records = [rig.worker.runner.ledger.get(each.server) for each in running]
    assert rig.wait(1000).taken_over == 0
    assert rig.client.list_operations(running=True) == running
    assert [rig.worker.runner.ledger.get(each.server) for each in running] == records


@pytest.mark.parametrize("name", snapshot.FORMATS)
def test_work_in_flight_when_every_worker_was_stopped_loses_nothing(name):
    """Such a ledger cannot be told from last night's backup."""
    rig = snapshot.load(name)
    with rig.outage(3600):
        pass
    rig.wait(31)
    assert rig.client.list_operations(running=True) == []
    listed = {each.server: each for each in rig.client.list_servers()}
    assert {server for server, each in listed.items() if each.undecided} == {"binding", "moving"}
    for server, host in {
        "running": "a1",
        "attaching": "a1",
        "binding": "a1",
        "moving": "a2",  # Its port had reached the target, so its guest may have followed.
    }.items():
        [port] = rig.world.network().ports_of(server)
        assert port.host == host and host in rig.held(server)
    assert listed.keys().isdisjoint({"creating", "held", "releasing"})
