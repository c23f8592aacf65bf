"""Observe mode and a partial rollout, changed with no restart."""

import json
import signal
import time
from contextlib import nullcontext, suppress
from datetime import datetime, timezone

import pytest
import test_boot
import test_faults
import test_placement
import test_qos
import test_reschedule
import tools
from harness import BIND, DELETE, RACKS, eventually

ALWAYS = {"since", "boots", "served"}


def choose(*lines):
    """Return when the conductor has heard of it."""
    log, wanted = tools.Log("conductor"), "".join(f"{line}\n" for line in lines)
    before, _, present = tools.CONFIG.read_text().partition("[rollout]\n")
    if present == wanted:
        return
    tools.CONFIG.write_text(f"{before}[rollout]\n{wanted}")
    tools.signal_service("ports", signal.SIGHUP)
    eventually(lambda: "The service " in log.text(), 60)


@pytest.fixture(scope="module", autouse=True)
def everyone_afterwards():
    yield
    choose()


def report(since):
    return json.loads(tools.portctl("report", "--since", since, "-f", "json"))


def test_only_the_chosen_servers_reach_the_service(lab):
    chosen, other = lab.shared("overlay1"), lab.shared("overlay0")
    choose(f"networks = {chosen['id']}")
    outside = lab.boot(other)
    assert tools.made_by_nova(lab)
    lab.move(outside, "live")
    inside = lab.boot(other, lab.port(chosen))
    lab.move(inside, "live")
    assert not tools.operations(outside) and len(tools.operations(inside)) >= 4

    choose(f"projects = {lab.project}", "percent = 0")
    assert tools.record(lab.boot(other))
    choose("percent = 0")
    before = tools.sql("extra", "select count(*) from operations where kind = 'prepare_move'")
    lab.move(inside, "cold")
    assert not tools.record(lab.boot(chosen))
    assert before == tools.sql(
        "extra", "select count(*) from operations where kind = 'prepare_move'"
    )
    assert "serves no server" in tools.portctl("status")


def test_an_observed_boot_does_not_wait_for_the_service(lab):
    choose("observe = true")
    tools.pause(lab, "ports")
    began = time.time()
    server = lab.boot(lab.shared("routed"))
    assert tools.made_by_nova(lab) and lab.calls(BIND)[0]["at"] - began < 10
    lab.heal()
    assert not tools.operations(server)


STOCK_DOES = [
    (test_boot.test_boot_and_delete, {}),
    (test_boot.test_four_nics_keep_their_order, {}),
    (test_boot.test_user_port_survives, {}),
    (test_boot.test_networks_auto, {}),
    (test_faults.test_delete_during_build, {}),
    (test_qos.test_qos_port_boots_and_moves, {}),
    (test_qos.test_network_policy_is_honoured, {"guarantees_unclaimed": 1}),
    (test_placement.test_dead_agents_are_avoided, {"builds_on_dead_agent": 2, "ports_remade": 2}),
    (test_placement.test_full_rack_is_avoided, {"builds_in_full_rack": 2, "ports_remade": 2}),
    (test_placement.test_fixed_ip_picks_its_segment, {"builds_in_wrong_rack": 1}),
    (test_placement.test_disjoint_networks, {"refused_early": 1}),
    (test_placement.test_multi_create_spills_over, {"builds_in_full_rack": 6, "ports_remade": 6}),
    (test_reschedule.test_reschedule_keeps_the_port, {"ports_remade": 1}),
    (test_reschedule.test_reschedule_across_segments_readdresses_the_port, {"ports_remade": 2}),
]


@pytest.mark.parametrize(
    ("scenario", "expected"), STOCK_DOES, ids=[each.__name__[5:] for each, _ in STOCK_DOES]
)
def test_the_report_shows_what_stock_nova_does_in_an_acceptance_scenario(lab, scenario, expected):
    choose("observe = true")
    since = datetime.now(timezone.utc).isoformat()
    with suppress(AssertionError) if expected else nullcontext():  # Stock Nova fails these.
        scenario(lab)
    lab.heal()
    found = report(since)
    assert found["boots"]
    assert {key: found[key] for key in found.keys() - ALWAYS if found[key]} == expected
    assert not any(tools.operations(each) for each in lab.servers())


def test_the_report_names_a_port_that_stock_nova_leaks(lab):
    choose("observe = true")
    since = datetime.now(timezone.utc).isoformat()
    lab.inject({"match": DELETE, "action": "refuse", "times": -1})
    lab.fail("spawn", *RACKS)
    lab.reach(lab.request(lab.shared("overlay0")), "ERROR")
    lab.heal()
    left = {port["id"] for port in lab.made_ports()}
    assert left and {each["port"] for each in report(since)["ports_leaked"]} == left
    for port in left:
        lab.admin("DELETE", "neutron", f"/ports/{port}")
