"""The plan of `portctl drain`. Its moves need a real Nova: see tests/cloud/scenarios."""

import math
from dataclasses import replace

import pytest

from flows.actions import readdressing
from flows.model.errors import Code
from orchestrator.tools.draining import arrival, batch
from tests.doubles.builder import Sub

RACK = ("drain", "--segment", "rack-a")


def test_a_rack_is_emptied_only_with_new_addresses(estate, portctl):
    _, port = estate.boot("a1", estate.routed())
    row = portctl(*RACK).only(result="blocked", blockers=["SEGMENT_PINNED"], new_host=None)
    assert "--readdress" in row["fix"] and "add a host" not in row["fix"]
    ran = portctl(*RACK, "--readdress")
    old = [estate.port(port).fixed_ips[0].ip_address]
    ran.only(result="planned", method="cold", old_addresses=old, new_addresses=["10.2.0.0/24"])
    assert (ran.status, estate.writes) == (0, [])


def test_an_address_is_kept_while_its_rack_has_room(estate, portctl):
    network = estate.routed()
    for _ in "12":
        estate.boot("a1", network, resources={"VCPU": 30})
    estate.boot("a2", resources={"VCPU": 30})
    rows = portctl("drain", "a1", "--readdress").rows
    kept = sorted((row["method"], row["old_addresses"] == row["new_addresses"]) for row in rows)
    assert kept == [("cold", False), ("live", True)]


def test_an_address_that_the_user_chose_needs_consent_or_the_servers_name(estate, portctl):
    server, port = estate.boot("a1", estate.routed(), name="web")
    estate.touch(port, ip_allocation="immediate")
    assert server in portctl(*RACK, "--readdress").only(result="blocked")["fix"]
    portctl(*RACK, "--readdress-server", "web").only(result="planned")
    estate.become(server, consents=True)
    portctl(*RACK).only(result="planned")


def test_every_blocker_is_named_at_once(estate, portctl):
    estate.boot("a1", estate.routed(), state="suspended", config_drive=True, resources={"VCPU": 9})
    for host in ("b1", "b2"):
        estate.boot(host, resources={"VCPU": 60})
    estate.disabled |= {"b1", "b2"}
    estate.down.add("b1")
    row = portctl(*RACK).only(
        blockers=["SEGMENT_PINNED", "CONFIG_DRIVE", "SERVER_BUSY", "NO_HOST", "NO_CAPACITY"]
    )
    assert "start nova-compute on b1 and enable b1, or enable b2" in row["fix"]
    table = portctl(*RACK, format="table").out
    assert all(f"  {each}: " in table for each in row["blockers"])
    assert portctl("drain-plan", "--segment", "rack-a").rows[0]["blockers"] == row["blockers"]


@pytest.mark.parametrize(
    ("old", "new", "blockers"),
    [(True, False, ["ADDRESS_NEEDED"]), (True, True, []), (False, True, [])],
)
def test_a_guest_that_has_dhcp_goes_to_no_subnet_without_it(estate, portctl, old, new, blockers):
    network = estate.routed(a=[Sub("10.1.0.0/24", dhcp=old)], b=[Sub("10.2.0.0/24", dhcp=new)])
    estate.boot("a1", network)
    portctl(*RACK, "--readdress").only(blockers=blockers)


def test_addresses_are_counted_for_the_whole_batch(estate, portctl):
    network = estate.routed(b=("10.2.0.0/30",))
    for _ in "12":
        estate.boot("a1", network)
    assert sorted(portctl(*RACK, "--readdress").column("blockers")) == [[], ["NO_CAPACITY"]]


def test_a_guarantee_is_counted_on_the_new_segment(estate, portctl):
    estate.boot("a1", estate.routed(qos_policy_id=estate.add_policy(1000)))
    assert portctl(*RACK, "--readdress").only(result="planned")["new_host"] in ("b1", "b2")


def test_a_subport_keeps_its_server_in_the_rack(estate, portctl):
    _, parent = estate.boot("a1", estate.plain())
    subport = estate.edit_port(estate.add_port(estate.project, estate.routed()).id, host="a1")
    estate.add_trunk(estate.port(parent), subport)
    assert f"subport {subport.id}" in portctl(*RACK, "--readdress").only(result="blocked")["fix"]
    portctl("drain", "a1").only(new_host="a2")


def test_only_a_host_that_is_forced_down_is_evacuated(estate, portctl):
    estate.boot("a1", estate.plain())
    estate.down.add("a1")
    portctl("drain", "a1").only(result="blocked", blockers=["HOST_DOWN"])
    estate.forced_down.add("a1")
    portctl("drain", "a1").only(result="planned", method="evacuate")


def test_a_shelved_server_leaves_a_rack_only_on_request(estate, portctl):
    server, port = estate.boot("a1", estate.routed())
    estate.edit_port(port, host="")
    estate.become(server, state="shelved_offloaded", host="", consents=True)
    assert portctl(*RACK).rows == []
    ran = portctl(*RACK, "--readdress")
    ran.only(method="shelved", new_host=None, new_addresses=["10.2.0.0/24"])


def test_a_shelved_server_leaves_a_rack_whose_hosts_are_all_named(estate, portctl):
    server, port = estate.boot("a1", estate.routed(), config_drive=True)
    words = "drain", "a1", "a2", "--readdress"
    assert "shelve it" in portctl(*words).only(blockers=["CONFIG_DRIVE"])["fix"]
    estate.edit_port(port, host="")
    estate.become(server, state="shelved_offloaded", host="")
    portctl(*words).only(result="planned", new_addresses=["10.2.0.0/24"])
    assert portctl("drain", "a1", "--readdress").rows == []


def test_a_subnet_is_left_with_as_few_new_addresses_as_possible(estate, portctl):
    network, other = estate.routed(a=("10.1.0.0/24", "10.3.0.0/24")), estate.routed()
    server, port, second = estate.boot("a1", network, other)
    estate.boot("b1", network)
    subnet = estate.port(port).fixed_ips[0].subnet_id
    row = portctl("drain", "--subnet", subnet, "--readdress").only(server=server, new_host="a2")
    assert row["new_addresses"] == [estate.port(second).fixed_ips[0].ip_address, "10.3.0.0/24"]


@pytest.mark.parametrize(
    ("host", "migration", "fields", "fix"),
    [
        ("a2", ("resize", "finished", "a1", "a2"), {"state": "resized"}, "confirm or revert"),
        ("a2", ("live-migration", "running", "a2", "a1"), {"task": "migrating"}, "wait"),
        ("a1", (), {"state": "building", "task": "scheduling"}, "wait"),
        ("a1", (), {"state": "soft-delete"}, "force its delete"),
    ],
)
def test_a_host_is_not_empty_while_a_server_may_still_come(
    estate, portctl, host, migration, fields, fix
):
    server, _ = estate.boot(host, estate.plain(), **fields)
    if migration:
        estate.add_migration(server, *migration)
    if fields.get("state") == "building":
        estate.become(server, host="")
    estate.disabled.add("a1")
    for words in ("drain-plan", "a1"), ("drain", "a1", "--apply"):
        ran = portctl(*words)
        assert fix in ran.only(server=server, blockers=["SERVER_BUSY"])["fix"]
        assert (ran.status, estate.acted) == (1, [])


def test_what_an_ended_move_has_left_does_not_keep_a_host(estate, portctl):
    server, port = estate.boot("a2", estate.plain())
    estate.add_migration(server, "live-migration", "running")
    estate.edit_port(port, host="a1")
    assert portctl("drain", "a1").rows == []


def test_a_subnet_is_not_empty_while_a_server_can_be_restored(estate, portctl):
    network = estate.routed()
    _, port = estate.boot("a1", network, state="soft-delete")
    subnet = estate.port(port).fixed_ips[0].subnet_id
    portctl("drain", "--subnet", subnet, "--readdress").only(blockers=["SERVER_BUSY"])


@pytest.fixture
def unconfirmed(estate, monkeypatch):
    """The port of a server that an earlier run has moved from a1 to a2."""
    monkeypatch.setattr(arrival, "PORT_SECONDS", 0.05)
    monkeypatch.setattr(arrival, "POLL_SECONDS", 0.01)
    server, port = estate.boot("a2", estate.plain(), state="resized")
    estate.add_migration(server, "migration", "finished")
    estate.disabled.add("a1")
    return port


@pytest.fixture
def consenting(estate, monkeypatch):
    """A server whose drain needs the last free address of rack-b. Nova refuses every move."""
    monkeypatch.setattr(arrival, "POLL_SECONDS", 0.01)
    server, _ = estate.boot("a1", estate.routed(b=("10.2.0.0/30",)), consents=True)
    estate.disabled |= {"a1", "a2"}
    monkeypatch.setattr(batch.Drain, "_require_sweep", lambda *_: None)
    return server


def test_a_refused_move_frees_its_address_before_the_next_host_is_tried(
    estate, portctl, consenting, monkeypatch
):
    def accept_and_refuse(_server, action):
        estate.acted.append(action)
        [keeper] = readdressing.find(estate.network())
        estate.edit_port(keeper.own.id, profile=replace(keeper.note, launch="1").profile)
        estate.before("ports_marked", lambda _: None)  # The sweep needs a moment.
        estate.before("ports_marked", lambda _: estate.remove_port(keeper.own.id))

    monkeypatch.setattr(estate, "act", accept_and_refuse)
    portctl(*RACK, "--apply").only(result="refused", blockers=["NOT_MOVED"])
    assert estate.acted == ["migrate", "migrate"]


def test_an_account_without_the_service_role_is_told_so(estate, portctl):
    estate.boot("a1", estate.routed(), consents=True)
    estate.disabled |= {"a1", "a2"}
    estate.refuse("create_port", Code.CREDENTIALS_REFUSED)
    assert "`service` role" in portctl(*RACK, "--apply").only(result="refused")["fix"]
    assert estate.acted == []


def test_consent_can_be_withdrawn_during_a_drain(estate, portctl, consenting, monkeypatch):
    withdraw = lambda *_: estate.become(consenting, consents=False)  # noqa: E731
    monkeypatch.setattr(batch.Drain, "_require_sweep", withdraw)
    portctl(*RACK, "--apply").only(result="refused", blockers=["SERVER_BUSY"])
    assert estate.acted == []


def test_a_move_is_reverted_if_its_ports_are_wrong(estate, portctl, unconfirmed):
    estate.edit_port(unconfirmed, host="a1")
    portctl("drain", "a1", "--apply").only(result="failed", blockers=["PORTS"])
    assert estate.acted == ["revertResize"]


def test_a_move_is_not_reverted_while_neutron_is_away(estate, portctl, unconfirmed):
    outage = estate.refuse("physical_networks", times=math.inf)
    ran = portctl("drain", "a1", "--apply")
    assert estate.acted == []
    ran.only(result="failed", blockers=["UNAVAILABLE"])
    outage.cancel()
    portctl("drain", "a1", "--apply").only(result="moved", new_host="a2")
    assert estate.acted == ["confirmResize"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((), "Give a HOST"),
        (("a1", "a9"), "no compute host a9"),
        (("a1", "--subnet", "none"), "no subnet none"),
        (("a1", "--subnet", ""), "no subnet"),
        (("a1", "--readdress-server", "none"), "no server none"),
        (("a1", "--parallel", "0"), "--parallel must"),
    ],
)
def test_bad_input_is_refused_before_any_write(estate, portctl, words, cause):
    estate.boot("a1", estate.plain())
    ran = portctl("drain", *words, "--apply")
    assert (ran.status, cause in ran.err, estate.writes) == (2, True, [])


def test_a_subnet_is_not_empty_while_another_callers_server_is_in_it(estate, portctl):
    port = estate.add_port(estate.project, estate.routed()).id
    estate.edit_port(port, device_id="vm", device_owner="compute:port-orchestrator:k8s", host="a1")
    ran = portctl("drain", "--subnet", estate.port(port).fixed_ips[0].subnet_id, "--readdress")
    ran.only(server="vm", method="caller", result="blocked")
    assert ran.status == 1


def test_a_virtual_tpm_that_only_the_image_asks_for_keeps_the_server(estate, portctl):
    estate.boot("a1", state="stopped", image_properties={"hw_tpm_version": "2.0"})
    portctl("drain", "a1").only(blockers=["NOT_MOVABLE"])
