"""Repair is safe first: it reads again, skips what is busy, and deletes only what is ours."""

import math

import pytest

from flows.model import Candidate, Nic, Request, Step, markers
from flows.model.errors import Code
from orchestrator.clients.inventory import Inventory
from orchestrator.clients.servers import Server
from orchestrator.tools.audit import repairs, search
from orchestrator.tools.audit.reading import Reader
from orchestrator.tools.audit.repairs import Result
from tests.fleet.rig import Graphs, ended, tell
from tests.operator.estate import BANDWIDTH, SMALL


@pytest.fixture
def between(estate):
    """Audit, let something happen, and then repair what was found."""

    def run(happen):
        reader = Reader(Inventory.of(estate))
        findings = search.audit(reader, lambda: None).findings
        happen()
        return [each.result for each in repairs.apply(reader, findings, lambda line: None)]

    return run


@pytest.fixture
def stale(estate):
    server, port = estate.boot("a1", estate.plain())
    estate.add_binding(port, "a2")
    return server, port


def prepare(estate, in_nova, *nics):
    request = Request(server=estate.state.new_id(), project_id=estate.project, nics=nics)
    return request.server, in_nova.prepare(request).ports[0].port.id


def build(estate, in_nova, nic):
    server, port = prepare(estate, in_nova, nic)
    in_nova.bind(server, [Candidate(host="a1", claimed=True, zone="nova")])
    return server, port


def release_in_vain(estate, in_nova, server):
    estate.refuse("write", Code.REJECTED, math.inf)
    assert in_nova.release(server).debts
    estate.heal()
    estate.calls.clear()


def test_f24_only_the_orphan_is_deleted(estate, in_nova, portctl):
    network = estate.plain()
    vip = estate.add_port(estate.project, network, name="vip").id
    building, in_flight = prepare(estate, in_nova, Nic(network_id=network.id))
    estate.servers[building] = Server(id=building, state="building")
    server, orphan = build(estate, in_nova, Nic(network_id=network.id))
    release_in_vain(estate, in_nova, server)
    done = portctl("repair", "--all", "--apply")
    done.only(kind="ORPHAN_PORT", port=orphan, result="repaired")
    assert {port.id for port in estate.ports(estate.project)} == {vip, in_flight}
    assert done.status == 0


@pytest.mark.parametrize("given", [False, True])
def test_the_marker_is_proof_with_no_ledger(estate, portctl, given):
    made = build if given else prepare
    server, port = made(estate, Graphs(estate), Nic(network_id=estate.plain().id))
    estate.launch(server)
    estate.hold(server, {})
    estate.delete(server)
    portctl("repair", "--all", "--apply").only(port=port, result="repaired")
    assert estate.port(port) is None


def test_a_port_that_was_never_bound_is_an_orphan_once_released(estate, in_nova, portctl):
    server, port = prepare(estate, in_nova, Nic(network_id=estate.plain().id))
    release_in_vain(estate, in_nova, server)
    portctl("repair", "--all", "--apply").only(port=port, result="repaired")
    assert estate.port(port) is None


@pytest.mark.parametrize("why", ["Nova has no row", "shows that we created"])
def test_a_port_is_kept_without_proof(estate, in_nova, portctl, why):
    network = estate.plain()
    if "row" in why:
        server, port = build(estate, in_nova, Nic(network_id=network.id))
        estate.edit_port(port, host="")  # As that of a shelved server.
    else:
        server, port = estate.boot("a1", network)  # Stock Nova or the user has made this port.
        estate.hold(server, {})
        estate.delete(server)
    assert why in portctl("repair", "--all", "--apply").only(result="manual")["detail"]
    assert estate.port(port)


def test_a_reserved_port_is_no_finding_while_its_server_builds(estate, in_nova, portctl):
    server, _ = prepare(estate, in_nova, Nic(network_id=estate.plain().id))
    estate.servers[server] = Server(id=server, state="building")
    ran = portctl("audit")
    assert (ran.status, ran.rows, ran.err) == (0, [], "")


def test_a_late_twin_is_deleted_though_nova_has_come_to_list_it(estate, portctl):
    server, port = estate.boot("a1", network := estate.plain())
    twin = estate.add_port(estate.project, network, device_id=server, description=markers.RESERVED)
    estate.heal_cache(server)
    done = portctl("repair", "--all", "--apply")
    done.only(kind="DUPLICATE_PORT", port=twin.id, result="repaired")
    assert [each.id for each in estate.ports(estate.project)] == [port]


def test_a_port_that_an_earlier_release_left_is_deleted_if_history_shows_it_is_ours(
    estate, conductor, portctl
):
    server, network = estate.boot("a1")[0], estate.plain()
    ours, _ = (
        estate.add_port(estate.project, network, description=markers.description(server))
        for _ in range(2)
    )
    created = Step(at=1000, name="create", port=ours.id)
    tell(conductor, "history", operation=ended(server=server, steps=(created,)))
    estate.hold(server, {})
    estate.delete(server)
    portctl("repair", "--all", "--apply").only(port=ours.id, result="repaired")


def test_a_port_that_its_user_has_taken_from_the_server_is_kept(estate, in_nova, portctl):
    server, port = build(estate, in_nova, Nic(network_id=estate.plain().id))
    estate.launch(server)
    estate.edit_port(port, device_id="", device_owner="", host="")
    estate.hold(server, {})
    estate.delete(server)
    assert portctl("repair", "--all", "--apply").rows == []
    assert estate.port(port)


def test_a_port_of_ours_that_another_server_had_since_is_kept(estate, in_nova, portctl):
    server, port = build(estate, in_nova, Nic(network_id=estate.plain().id))
    release_in_vain(estate, in_nova, server)
    estate.edit_port(port, device_id=estate.state.new_id())
    portctl("repair", "--all", "--apply").only(port=port, result="manual")
    assert estate.writes == []


def test_a_server_that_began_to_move_is_skipped(estate, between, stale):
    assert between(lambda: estate.become(stale[0], task="migrating")) == [Result.SKIPPED]
    assert estate.writes == []


def test_a_busy_servers_finding_is_named_as_skipped(estate, portctl, stale):
    key = portctl("audit").only()["id"]
    estate.become(stale[0], task="migrating")
    done = portctl("repair", key, "--apply")
    done.only(id=key, result="skipped", detail="the server is busy: migrating")
    assert (done.status, estate.writes) == (1, [])


def test_what_has_healed_is_left_alone(estate, between, stale):
    assert between(lambda: estate.state.ports[stale[1]].inactive.clear()) == [Result.GONE]
    assert estate.writes == []


def test_a_binding_that_became_active_at_the_last_moment_is_kept(estate, between, stale):
    def activate(_call):
        estate.network().activate_binding(stale[1], "a2")

    between(lambda: estate.after("bindings", activate))
    assert estate.count("delete_binding") == 0


def test_a_claim_made_since_the_reading_is_not_released(estate, between):
    [server] = estate.boot("a1")
    bridge = estate.provider("a1", "br-fabric")

    def claim(_call=None):
        estate.hold_more(server, {bridge: {BANDWIDTH: 1000}})

    claim()
    assert between(lambda: estate.before("replace", claim)) == [Result.SKIPPED]
    assert estate.allocation(server).providers[bridge] == {BANDWIDTH: 2000}


def test_a_bind_that_fails_inside_a_200_is_a_failure(estate, between):
    _, port = estate.boot("a1", estate.plain())
    estate.edit_port(port, host="b1")
    results = between(lambda: estate.before("update_port", lambda _: estate.kill_agent("a1")))
    assert results == [Result.FAILED]


def test_a_refusal_names_the_role_and_the_other_repairs_go_on(estate, portctl, stale):
    estate.hold_more(stale[0], {estate.provider("b1"): SMALL})
    estate.refuse("delete_binding", Code.CREDENTIALS_REFUSED)
    done = portctl("repair", "--all", "--apply")
    assert (done.status, done.column("result")) == (1, ["failed", "repaired"])
    assert "only the `service` role" in done.rows[0]["detail"]


def test_an_outage_stops_the_repairs(estate, portctl, stale):
    estate.hold_more(stale[0], {estate.provider("b1"): SMALL})
    estate.refuse("delete_binding")
    done = portctl("repair", "--all", "--apply")
    assert (done.status, done.column("result")) == (3, ["unknown", "skipped"])
    assert estate.count("replace") == 0


def test_only_the_named_finding_is_repaired(estate, portctl, stale):
    estate.add_binding(stale[1], "b1")
    first, second = portctl("audit").column("id")
    assert portctl("repair", first, "--apply").status == 0
    portctl("audit").only(id=second)
    again = portctl("repair", first, "--apply")
    assert (again.status, again.rows) == (0, [])
    assert f"no finding {first}" in again.err


def test_an_unknown_column_is_refused_before_any_repair(estate, portctl, stale):
    ran = portctl("repair", "--all", "--apply", "-c", "reslut")
    assert (ran.status, estate.writes) == (2, [])


def test_a_server_that_nova_has_no_row_for_keeps_everything(estate, in_nova, portctl):
    server, _ = build(estate, in_nova, Nic(network_id=estate.plain().id))
    estate.hold(server, {estate.provider("a1"): SMALL})
    estate.calls.clear()
    for chosen in (["--all"], portctl("audit").column("id")):
        done = portctl("repair", *chosen, "--apply")
        assert (done.column("result"), estate.writes) == (["manual", "manual"], [])
        assert all(detail.startswith("Nova has no row") for detail in done.column("detail"))


def test_an_allocation_of_nobodys_is_released_only_by_its_id(estate, portctl):
    estate.hold(consumer := estate.state.new_id(), {estate.provider("a1"): SMALL})
    row = portctl("repair", "--all", "--apply").only(result="manual")
    assert f"`portctl repair {row['id']} --apply`" in row["detail"]
    assert estate.writes == []
    portctl("repair", row["id"], "--apply").only(result="repaired")
    assert estate.allocation(consumer).providers == {}


def test_a_migration_that_nova_never_closed_keeps_its_allocation(estate, portctl):
    [server] = estate.boot("a2")
    migration = estate.add_migration(server, "live-migration", "running", idle=86400)
    estate.hold(migration, {estate.provider("a1"): SMALL})
    portctl("repair", portctl("audit").only()["id"], "--apply").only(result="manual")
    assert estate.writes == []


def test_the_guarantee_of_a_nic_that_nova_still_lists_is_kept(estate, portctl):
    _, port = estate.boot("a1", estate.guaranteed())
    estate.remove_port(port)
    done = portctl("repair", "--all", "--apply")
    assert done.column("kind") == ["MISSING_PORT", "LEAKED_ALLOCATION"]
    assert (done.column("result"), estate.writes) == (["manual", "manual"], [])


def test_a_pause_stops_each_repair_that_takes_something_away(estate, in_nova, portctl, stale):
    network = estate.plain()
    deleted, _ = build(estate, in_nova, Nic(network_id=network.id))
    estate.launch(deleted)
    estate.delete(deleted)
    estate.edit_port(estate.boot("a1", network)[1], host="b1")
    estate.hold(estate.boot("a1")[0], {})
    in_nova.client.pause_cleanup("the ledger is being restored")
    estate.calls.clear()
    done = portctl("repair", "--all", "--apply")
    assert dict(zip(done.column("kind"), done.column("result"), strict=True)) == {
        "STALE_BINDING": "skipped",
        "WRONG_HOST": "skipped",
        "ORPHAN_PORT": "skipped",
        "LEAKED_ALLOCATION": "skipped",
        "MISSING_ALLOCATION": "repaired",
    }
    assert sum("the ledger is being restored" in each for each in done.column("detail")) == 4
    assert (done.status, [call.method for call in estate.writes]) == (1, ["replace"])
    in_nova.client.resume_cleanup()
    assert portctl("repair", "--all", "--apply").column("result") == ["repaired"] * 4


def test_a_finding_that_the_rough_scan_takes_for_another_is_repaired_by_its_id(estate, portctl):
    network = estate.plain()
    server, _, port = estate.boot("a1", network, network)
    estate.late.add(port)
    estate.add_action(server, "attach_interface")
    estate.edit_port(port, host="")
    estate.touch(port, status="DOWN")
    finding = portctl("audit").only(kind="WRONG_HOST")
    portctl("repair", finding["id"], "--apply").only(result="repaired")
    assert estate.port(port).host == "a1"
