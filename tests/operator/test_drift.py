"""Each kind of drift is found, and its repair changes what is at fault and nothing else."""

import pytest

from flows.model.resources import FixedIp
from orchestrator.clients.placement.inventory import PlacementInventory
from tests.doubles import Sub, slaac
from tests.operator.estate import BANDWIDTH, SMALL


def assert_seen_on_its_host(estate, portctl, rows):
    for row in rows:
        if (server := estate.servers.get(row["server"])) and server.host:
            assert row in portctl("audit", "--host", server.host).rows


@pytest.fixture
def mend(estate, portctl):
    """Find one finding, repair it by its id, and see the cloud clean."""

    def run(kind, **expected):
        estate.calls.clear()
        found = portctl("audit")
        assert_seen_on_its_host(estate, portctl, found.rows)
        row = found.only(kind=kind, **expected)
        planned = portctl("repair", row["id"])
        planned.only(id=row["id"], result="planned")
        assert (found.status, planned.status, estate.writes) == (1, 1, [])
        done = portctl("repair", row["id"], "--apply")
        done.only(id=row["id"], result="repaired")
        assert done.status == 0
        assert done.err.count(" before: ") == done.err.count(" after: ") == len(estate.writes)
        after = portctl("audit")
        assert (after.status, after.rows) == (0, [])
        return [call.method for call in estate.writes]

    return run


@pytest.fixture
def refuse(estate, portctl):
    """Find one finding that repair must leave to the operator. Gives the advice."""

    def run(kind):
        row = portctl("audit").only(kind=kind)
        assert_seen_on_its_host(estate, portctl, [row])
        done = portctl("repair", "--all", "--apply")
        advice = done.only(result="manual")["detail"]
        assert (done.status, estate.writes, row["repair"]) == (1, [], f"manual: {advice}")
        return advice

    return run


def hosts_of(estate, port):
    return {each.host: each.active for each in estate.bindings(port)}


@pytest.mark.parametrize("host, actual", [("b2", "b2"), ("", "no host")])
def test_wrong_host(estate, mend, host, actual):
    server, port = estate.boot("a1", estate.plain())
    estate.edit_port(port, host=host, profile={"capabilities": ["x"]})
    mend("WRONG_HOST", server=server, port=port, expected="a1", actual=actual, repair="rebind")
    assert hosts_of(estate, port) == {"a1": True}
    assert estate.port(port).profile == {"capabilities": ["x"]}


def test_wrong_host_with_an_inactive_binding_on_the_right_one(estate, mend):
    _, port = estate.boot("a1", estate.plain())
    estate.edit_port(port, host="b1")
    estate.add_binding(port, "a1")
    assert mend("WRONG_HOST") == ["delete_binding", "update_port"]
    assert hosts_of(estate, port) == {"a1": True}


def test_f16_half_done_evacuation(estate, mend):
    server, port = estate.boot("a1", estate.guaranteed())
    before = estate.port(port).profile
    [group] = before["allocation"]
    elsewhere = {"allocation": {group: estate.provider("a2", "br-fabric")}}
    estate.edit_port(port, host="a2", profile=elsewhere)
    estate.add_migration(server, "evacuation", "failed")
    estate.become(server, state="error")
    assert mend("WRONG_HOST", expected="a1", actual="a2") == ["update_port"]
    assert (hosts_of(estate, port), estate.port(port).profile) == ({"a1": True}, before)


def test_a_port_is_not_taken_from_where_a_failed_live_migration_may_have_left_it(estate, refuse):
    server, port = estate.boot("a1", estate.plain(), state="error")
    estate.edit_port(port, host="a2")
    estate.add_migration(server, "live-migration", "error")
    assert "where the guest runs" in refuse("WRONG_HOST")


def test_an_sriov_port_is_not_bound_with_another_hosts_device(estate, refuse):
    _, port = estate.boot("a1", estate.plain(physnet="fabric"))
    estate.touch(port, vnic_type="direct", host="a2", profile={"pci_slot": "0000:01:00.1"})
    assert "PCI address" in refuse("WRONG_HOST")


def test_binding_failed_is_repaired_once_the_agent_is_back(estate, mend, refuse):
    estate.kill_agent("a1")
    _, port = estate.boot("a1", estate.plain())
    assert "agent of a1" in refuse("BINDING_FAILED")
    estate.revive_agent("a1")
    mend("BINDING_FAILED", actual="binding_failed")
    assert estate.port(port).bound


def test_a_key_that_keeps_a_port_from_binding_is_dropped(estate, mend):
    _, port = estate.boot("a1", estate.plain())
    estate.edit_port(port, profile={"allocation": {"old": estate.provider("b1", "br-fabric")}})
    mend("BINDING_FAILED")
    assert estate.port(port).profile == {}


def test_f14_stale_binding_is_deleted_and_a_move_in_flight_is_spared(estate, mend):
    network = estate.plain()
    (_, stale), (moving, in_flight) = estate.boot("a1", network), estate.boot("a1", network)
    estate.add_binding(stale, "a2")
    estate.add_binding(in_flight, "a2")
    estate.add_migration(moving, "live-migration", "running")
    assert mend("STALE_BINDING", port=stale, actual="inactive on a2") == ["delete_binding"]
    assert hosts_of(estate, stale) == {"a1": True}
    assert hosts_of(estate, in_flight) == {"a1": True, "a2": False}


def test_a_migration_that_nova_never_closed_does_not_hide_drift_for_ever(estate, mend):
    server, port = estate.boot("a1", estate.plain())
    estate.add_binding(port, "a2")
    estate.add_migration(server, "live-migration", "running", idle=86400)
    mend("STALE_BINDING")


def strand(estate, network, **fields):
    """A server in rack-b whose port has its address in rack-a."""
    server, port = estate.boot("a1", network)
    estate.become(server, host="b1", **fields)
    estate.hold(server, {estate.provider("b1"): SMALL})
    return port


def test_wrong_segment_of_a_stopped_server_is_readdressed_after_a_review(estate, portctl, reviewed):
    network = estate.routed(a=["10.1.0.0/24", slaac("fd01::/64")])
    port = strand(estate, network, state="stopped")
    for chosen in "--all", portctl("audit").only(kind="WRONG_SEGMENT")["id"]:
        portctl("repair", chosen, "--apply").only(result="manual")
    assert estate.writes == []
    portctl("repair", *reviewed(), "--apply").only(repair="readdress", result="repaired")
    [address] = estate.port(port).fixed_ips
    assert address.ip_address.startswith("10.2.0.")
    assert hosts_of(estate, port) == {"b1": True}


@pytest.mark.parametrize("holder", ["guest", "floating IP", "user", "user has"])
def test_an_address_that_somebody_holds_is_never_dropped(estate, refuse, holder):
    port = strand(estate, estate.routed(), state="active" if holder == "guest" else "stopped")
    if holder == "floating IP":
        estate.add_floating_ip(estate.port(port))
    elif holder == "user":
        estate.touch(port, ip_allocation="immediate")
    elif holder == "user has":
        [own] = estate.port(port).fixed_ips
        estate.edit_port(port, fixed_ips=(own, FixedIp(subnet_id=own.subnet_id)))
    advice = refuse("WRONG_SEGMENT")
    assert "--write-review" not in advice
    assert holder in advice and "Move the server to rack-a" in advice


def test_readdressing_to_a_full_segment_changes_nothing(estate, portctl, reviewed):
    network = estate.routed(b=[Sub("10.2.0.0/24", size=1)])
    estate.add_port(estate.project, network, fixed_ips=[FixedIp(subnet_id=network.subnets[1].id)])
    strand(estate, network, state="stopped")
    done = portctl("repair", *reviewed(), "--apply")
    assert "no free IP address" in done.only(result="failed")["detail"]
    assert (done.status, estate.writes) == (1, [])


def test_an_orphan_of_unknown_origin_needs_a_review(estate, refuse):
    server, _ = estate.boot("a1", estate.plain())
    estate.delete(server)
    estate.hold(server, {})
    assert "--write-review" in refuse("ORPHAN_PORT")


@pytest.mark.parametrize("routed", [False, True])
def test_duplicate_port(estate, refuse, routed):
    network = estate.routed() if routed else estate.plain()
    server, _ = estate.boot("a1", network)
    estate.add_port(estate.project, network, device_id=server)
    assert refuse("DUPLICATE_PORT").startswith("Nothing shows that we created this port")


def test_a_duplicate_that_nova_has_come_to_list(estate, refuse):
    network = estate.plain()
    _, _, extra = estate.boot("a1", network, network)
    estate.late.add(extra)
    assert refuse("DUPLICATE_PORT").startswith("Nothing shows that we created this port")


def test_f25_port_deleted_in_neutron(estate, mend):
    network = estate.guaranteed(1000)
    server, _, deleted = estate.boot("a1", network, network)
    estate.remove_port(deleted)
    estate.heal_cache(server)
    actual = f"{BANDWIDTH}=1000 on a1:Open vSwitch agent:br-fabric"
    assert mend("LEAKED_ALLOCATION", actual=actual) == ["replace"]
    assert estate.allocation(server).providers == {
        estate.provider("a1"): SMALL,
        estate.provider("a1", "br-fabric"): {BANDWIDTH: 1000},
    }


def test_the_allocation_of_a_deleted_server_is_released(estate, mend):
    [server] = estate.boot("a1")
    estate.delete(server)
    mend("LEAKED_ALLOCATION", server=server)
    assert estate.allocation(server).providers == {}


def test_what_a_server_holds_on_another_host_is_released(estate, mend):
    server, _ = estate.boot("a1", estate.plain())
    estate.hold_more(server, {estate.provider("b1"): SMALL})
    mend("LEAKED_ALLOCATION", actual="MEMORY_MB=512,VCPU=1 on b1")
    assert estate.allocation(server).providers == {estate.provider("a1"): SMALL}


def test_the_allocation_of_an_ended_migration_is_released(estate, mend):
    [server] = estate.boot("a2")
    migration = estate.add_migration(server, "migration", "confirmed")
    estate.hold(migration, {estate.provider("a1"): SMALL})
    mend("LEAKED_ALLOCATION", server=migration)


def test_a_migration_that_holds_all_that_its_server_runs_on_is_not_released(estate, portctl):
    [server] = estate.boot("a1")
    estate.hold(estate.add_migration(server, "migration", "error"), {estate.provider("a1"): SMALL})
    estate.hold(server, {estate.provider("a2"): SMALL})
    done = portctl("repair", "--all", "--apply")
    assert sorted(done.column("kind")) == [*["LEAKED_ALLOCATION"] * 2, "MISSING_ALLOCATION"]
    assert (set(done.column("result")), estate.writes) == ({"manual"}, [])


@pytest.mark.parametrize("left", [0, 400])
def test_missing_allocation(estate, mend, left):
    server, _ = estate.boot("a1", estate.guaranteed(1000))
    whole = estate.allocation(server).providers
    part = {estate.provider("a1", "br-fabric"): {BANDWIDTH: left}} if left else {}
    estate.hold(server, {estate.provider("a1"): SMALL} | part)
    assert mend("MISSING_ALLOCATION", expected=f"{BANDWIDTH}=1000") == ["replace"]
    assert estate.allocation(server).providers == whole


def test_a_missing_guarantee_is_claimed_on_the_ports_own_segment(estate, mend):
    server, port = estate.boot("b1", estate.routed(qos_policy_id=estate.add_policy(1000, 10)))
    whole, profile = estate.allocation(server).providers, estate.port(port).profile
    assert estate.provider("b1", "br-rack") in whole
    estate.hold(server, {estate.provider("b1"): SMALL})
    estate.edit_port(port, profile={})
    assert mend("MISSING_ALLOCATION") == ["replace", "update_port"]
    assert (estate.allocation(server).providers, estate.port(port).profile) == (whole, profile)


def test_a_guarantee_on_the_wrong_bridge_is_moved_in_one_write(estate, mend):
    server, port = estate.boot("a1", estate.guaranteed(1000))
    whole, wrong = estate.allocation(server).providers, estate.provider("a1", "br-rack")
    [group] = estate.port(port).profile["allocation"]
    estate.hold(server, {estate.provider("a1"): SMALL, wrong: {BANDWIDTH: 1000}})
    estate.edit_port(port, profile={"allocation": {group: wrong}})
    assert mend("MISSING_ALLOCATION") == ["replace", "update_port"]
    assert estate.allocation(server).providers == whole


def test_a_server_with_no_allocation_gets_its_flavor_and_its_guarantees(estate, mend):
    server, first, *_ = estate.boot("a1", *[estate.guaranteed(1000)] * 5)
    whole, profile = estate.allocation(server).providers, estate.port(first).profile
    estate.hold(server, {})
    estate.edit_port(first, profile={})
    assert mend("MISSING_ALLOCATION", port=None) == [*["replace"] * 6, "update_port"]
    held = estate.allocation(server)
    assert (held.providers, held.project_id, held.user_id) == (whole, estate.project, "user")
    assert estate.port(first).profile == profile


def test_a_server_that_holds_only_bandwidth_gets_its_flavor_but_no_root_disk(estate, mend):
    server, _ = estate.boot("a1", estate.guaranteed(1000))
    whole = estate.allocation(server).providers
    estate.sizes[server] = {"disk": 40}
    estate.on_volumes.add(server)
    estate.hold(server, {estate.provider("a1", "br-fabric"): {BANDWIDTH: 1000}})
    assert mend("MISSING_ALLOCATION", port=None) == ["replace"]
    assert estate.allocation(server).providers == whole


@pytest.mark.parametrize(
    "spec", ["pci_passthrough:alias", "resources1:VGPU", "resources:VGPU", "hw:cpu_policy"]
)
def test_a_claim_that_the_flavor_does_not_settle_is_left_to_nova(estate, refuse, spec):
    [server] = estate.boot("a1")
    estate.sizes[server] = {"extra_specs": {spec: "1"}}
    estate.hold(server, {})
    assert f"heal_allocations --instance {server}" in refuse("MISSING_ALLOCATION")


@pytest.mark.parametrize("why", ["has no room for", "which devices or CPUs"])
def test_a_host_that_is_full_or_pins_cpus_is_not_claimed(estate, portctl, monkeypatch, why):
    [server] = estate.boot("a1")
    estate.hold(server, {})
    if why == "has no room for":
        estate.boot("a1", resources={"VCPU": 64})
    else:
        monkeypatch.setattr(PlacementInventory, "totals", lambda *_: {"PCPU": 8})
    assert why in portctl("repair", "--all", "--apply").only()["detail"]
    assert estate.writes == []


def test_an_offloaded_server_holds_nothing(estate, mend):
    server, port = estate.boot("a1", estate.plain())
    estate.edit_port(port, host="")
    estate.become(server, host="", state="shelved_offloaded")
    mend("LEAKED_ALLOCATION", server=server)
    assert estate.allocation(server).providers == {}


@pytest.mark.parametrize("key", [None, 7, {"group": ["nonsense"]}])
def test_wrong_allocation_key(estate, mend, key):
    _, port = estate.boot("a1", estate.guaranteed())
    right = estate.port(port).profile
    estate.touch(port, profile={"allocation": key, "mine": 1})
    expected = "a1:Open vSwitch agent:br-fabric"
    assert mend("WRONG_ALLOCATION_KEY", expected=expected) == ["update_port"]
    assert estate.port(port).profile == right | {"mine": 1}
