"""The bindings API, which live migration uses."""

import pytest

from flows.actions import port_writes
from flows.model.errors import Code
from flows.model.resources import Binding, PortChange
from tests.contract.helpers import put, refusal


@pytest.fixture
def port(world, project, plain):
    return world.add_port(
        project, plain, device_id="vm", device_owner="compute:x", host="a1", profile={"on": "a1"}
    )


def test_a_second_binding_waits_until_it_is_activated(world, network, port):
    standby = network.create_binding(port, "a2", {"on": "a2"})
    assert standby == Binding(host="a2", active=False, vif_type="ovs", profile={"on": "a2"})
    assert world.port(port.id).host == "a1"
    assert {each.host: each.active for each in network.bindings(port.id)} == {
        "a1": True,
        "a2": False,
    }
    for _ in range(2):
        network.activate_binding(port.id, "a2")
    moved = world.port(port.id)
    assert (moved.host, moved.bound, moved.profile) == ("a2", True, {"on": "a2"})
    assert world.bindings(port.id)[0] == Binding(
        host="a1", active=False, vif_type="unbound", profile={"on": "a1"}
    )
    for _ in range(2):
        network.delete_binding(port.id, "a1")
    assert [each.host for each in network.bindings(port.id)] == ["a2"]


def test_every_write_to_a_binding_moves_the_ports_revision(world, network, port):
    for write in (
        lambda: network.create_binding(port, "a2", {}),
        lambda: network.activate_binding(port.id, "a2"),
        lambda: network.delete_binding(port.id, "a1"),
    ):
        before = world.port(port.id)
        write()
        assert (
            refusal(network.update_port, before, PortChange(device_id="vm"))
            is Code.CONCURRENT_UPDATE
        )


def test_a_binding_that_was_deactivated_comes_back_unbound(world, network, port):
    network.create_binding(port, "a2", {})
    network.activate_binding(port.id, "a2")
    network.activate_binding(port.id, "a1")
    back = world.port(port.id)
    assert (back.host, back.bound) == ("a1", False)
    assert put(world, port, host="a1").bound


def test_a_binding_that_exists_fails_or_is_missing_is_refused(world, network, port):
    network.create_binding(port, "a2", {})
    world.kill_agent("b1")
    assert refusal(network.create_binding, port, "a1", {}) is Code.CONCURRENT_UPDATE
    assert refusal(network.create_binding, port, "a2", {}) is Code.CONCURRENT_UPDATE
    assert refusal(network.create_binding, port, "b1", {}) is Code.BINDING_FAILED
    assert refusal(network.activate_binding, port.id, "b1") is Code.CONCURRENT_UPDATE
    assert [each.host for each in world.bindings(port.id)] == ["a1", "a2"]


def test_an_inactive_binding_hides_behind_an_unbind_and_comes_back(world, network, port):
    network.create_binding(port, "a2", {})
    put(world, port, host="", device_id="", device_owner="")
    assert network.bindings(port.id) == []
    assert refusal(network.delete_binding, port.id, "a2") is Code.CONCURRENT_UPDATE
    assert refusal(network.activate_binding, port.id, "a2") is Code.CONCURRENT_UPDATE
    assert refusal(network.create_binding, port, "b1", {}) is Code.CONCURRENT_UPDATE
    put(world, port, device_owner="compute:x")
    assert not network.create_binding(port, "b1", {}).active
    assert [(each.host, each.active) for each in world.bindings(port.id)] == [
        ("a2", False),
        ("b1", False),
    ]


def test_deleting_the_active_binding_breaks_the_port_until_another_is_made(world, network, port):
    network.delete_binding(port.id, "a1")
    assert (world.port(port.id).host, network.bindings(port.id)) == ("", [])
    assert refusal(put, world, port, host="a1") is Code.PORT_NOT_FOUND
    assert network.create_binding(port, "a2", {}).active
    assert put(world, port, host="a1").bound


def test_even_a_binding_that_fails_mends_a_broken_port(world, network, port):
    network.delete_binding(port.id, "a1")
    assert refusal(network.create_binding, port, port_writes.NOWHERE, {}) is Code.BINDING_FAILED
    assert put(world, port, host="", device_id="").device_id == ""
    assert put(world, port, host="a2").bound


def test_a_port_that_is_gone_has_no_bindings(world, network, port):
    network.create_binding(port, "a2", {})
    network.delete_port(world.port(port.id))
    network.delete_binding(port.id, "a2")
    assert network.bindings(port.id) == []
    assert refusal(network.create_binding, port, "b1", {}) is Code.PORT_NOT_FOUND
    assert refusal(network.activate_binding, port.id, "a2") is Code.PORT_NOT_FOUND
