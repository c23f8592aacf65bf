"""What `portctl drain` does around a move. A stand-in plays Nova's side of it."""

import pytest

from orchestrator.tools.draining import arrival

PCI = {"pci_passthrough:alias": "gpu:1"}
ONE_BY_ONE = ("drain", "a1", "--apply", "--parallel", "1")


@pytest.fixture(autouse=True)
def only_a2(estate, monkeypatch):
    monkeypatch.setattr(arrival, "PORT_SECONDS", 0.05)
    monkeypatch.setattr(arrival, "POLL_SECONDS", 0.01)
    estate.disabled |= {"a1", "b1", "b2"}


@pytest.fixture
def after_move(estate, monkeypatch):
    """Nova migrates each server to a2, and then calls what this dictionary has for that server."""
    hooks, end_migration = {}, estate.act

    def act(server, action):
        end_migration(server, action)
        if action == "migrate":
            for port in estate.ports(estate.project):
                if (port.device_id, port.project_id) == (server, estate.project):
                    estate.edit_port(port.id, host="a2")
            estate.become(server, host="a2", state="resized")
            estate.add_migration(server, "migration", "finished")
            hooks.get(server, lambda: None)()

    monkeypatch.setattr(estate, "act", act)
    return hooks


def test_a_nic_that_is_detached_while_its_server_waits_is_not_missed(estate, portctl, after_move):
    network = estate.plain()
    first, _ = estate.boot("a1", network, name="1", extra_specs=PCI)
    _, _, port = estate.boot("a1", network, network, name="2", extra_specs=PCI)
    after_move[first] = lambda: estate.remove_port(port)
    assert portctl(*ONE_BY_ONE).column("result") == ["moved", "moved"]
    assert estate.acted == ["migrate", "confirmResize"] * 2


def test_another_projects_port_with_the_servers_id_is_no_nic(estate, portctl, after_move):
    server, _ = estate.boot("a1", estate.plain(), extra_specs=PCI)
    other = estate.add_project()
    port = estate.add_port(other, estate.add_network(other, "10.9.0.0/24"))
    estate.edit_port(port.id, device_id=server, device_owner="compute:nova")
    assert portctl("drain", "--subnet", port.fixed_ips[0].subnet_id, "--readdress").rows == []
    assert len(portctl(*ONE_BY_ONE).only(result="moved")["old_addresses"]) == 1
    assert estate.acted == ["migrate", "confirmResize"]


def test_a_second_run_does_not_restart_a_guest_whose_port_may_always_be_down(estate, portctl):
    server, port = estate.boot("a2", estate.plain(), state="resized", powered_on=True)
    estate.add_migration(server, "migration", "finished")
    estate.touch(port, status="DOWN")
    portctl(*ONE_BY_ONE).only(result="moved")
    assert estate.acted == ["confirmResize"]


@pytest.fixture
def evacuations_end(estate, monkeypatch):
    """Put two servers on a dead host. Each evacuation then ends in ERROR, with this status."""

    def arrange(status, state="active"):
        def act(server, action):
            estate.acted.append(action)
            estate.become(server, state="error")
            estate.add_migration(server, "evacuation", status)

        for name in "12":
            estate.boot("a1", estate.plain(), name=name, state=state, powered_on=state == "active")
        estate.down, estate.forced_down, estate.disabled = {"a1"}, {"a1"}, {"a1"}
        monkeypatch.setattr(estate, "act", act)

    return arrange


def test_a_refused_evacuation_does_not_stop_the_drain(estate, portctl, evacuations_end):
    evacuations_end("error")
    ran = portctl(*ONE_BY_ONE)
    assert (ran.column("result"), ran.column("blockers")) == (["refused"] * 2, [["ERROR"]] * 2)
    assert estate.acted == ["evacuate"] * 6


def test_an_evacuation_that_fails_on_its_target_stops_the_drain(estate, portctl, evacuations_end):
    evacuations_end("failed")
    assert portctl(*ONE_BY_ONE).column("result") == ["failed", "skipped"]
    assert estate.acted == ["evacuate"]


def test_a_stopped_guest_is_never_evacuated_from_error(estate, portctl, evacuations_end):
    evacuations_end("error", state="stopped")
    assert portctl(*ONE_BY_ONE).column("result") == ["refused"] * 2
    assert portctl(*ONE_BY_ONE).column("blockers") == [["NOT_MOVABLE"]] * 2
    assert estate.acted == ["evacuate"] * 2
