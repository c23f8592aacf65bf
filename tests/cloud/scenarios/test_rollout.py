"""Observe mode and a partial rollout, changed with no restart."""

import json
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
from harness import BIND, DELETE, RACKS, Api, cloud, eventually, host_of
from tools import choose

ALWAYS = {"since", "boots", "served"}


@pytest.fixture(scope="module", autouse=True)
def everyone_afterwards():
    yield
    choose()


def report(since):
    return json.loads(tools.portctl("report", "--since", since, "-f", "json"))


def moves_with_our_help(lab, server, how):
    """Only our move removes a binding that an earlier move has left on another host."""
    (port, *_), here = lab.ports(server), host_of(lab.show(server))
    lab.prefer(*(others := [host for host in RACKS if host != here]))
    path = f"/ports/{port['id']}/bindings"
    Api("service").create("neutron", path, "binding", host=others[-1])
    lab.move(server, how)
    if left := (others[-1], "INACTIVE") in lab.bindings(port):
        Api("service")("DELETE", "neutron", f"{path}/{others[-1]}")
    return not left


def test_only_the_chosen_servers_are_served(lab):
    chosen, other = lab.shared("overlay1"), lab.shared("overlay0")
    pid = cloud.running("conductor")
    choose(networks=chosen["id"])
    outside = lab.boot(other)
    assert tools.made_by_nova(lab) and not moves_with_our_help(lab, outside, "live")
    inside = lab.boot(other, lab.port(chosen))
    assert tools.stage_of(inside) == "bind" and moves_with_our_help(lab, inside, "live")
    if tools.has_service():
        eventually(lambda: tools.operations(inside)[:3] == ["prepare", "bind", "prepare_move"])
        assert not tools.operations(outside)

    choose(projects=lab.project, percent=0)
    assert tools.stage_of(lab.boot(other)) == "bind"
    choose(percent=0)
    assert not moves_with_our_help(lab, inside, "cold")
    assert tools.stage_of(lab.boot(chosen)) is None
    assert "serves no server" in tools.portctl("status", config=tools.NOVA_CONF)
    assert cloud.running("conductor") == pid


def test_sighup_changes_the_stage(lab):
    network, pid = lab.shared("overlay0"), cloud.running("conductor")
    for options, stage in (
        ({"stage": "create"}, "create"),
        ({"stage": "compute"}, None),
        ({"observe": True}, None),
        ({}, "bind"),
    ):
        choose(**options)
        assert tools.stage_of(lab.boot(network)) == stage
        assert tools.made_by_nova(lab) == (stage is None)
    assert cloud.running("conductor") == pid


def test_an_observed_boot_does_not_wait_for_the_service(lab):
    tools.need_service()
    choose(observe=True)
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
    tools.need_service()
    choose(observe=True)
    since = datetime.now(timezone.utc).isoformat()
    if any(key.startswith("builds_") for key in expected):  # They pass through our network API.
        lab.tracebacks.expect("PortBindingFailed|FixedIp|IpAddressGenerationFailure")
    with suppress(AssertionError) if expected else nullcontext():  # Stock Nova fails these.
        scenario(lab)
    lab.heal()

    def reported():
        found = report(since)
        assert found["boots"]
        assert {key: found[key] for key in found.keys() - ALWAYS if found[key]} == expected

    eventually(reported, 10)
    assert not any(tools.operations(each) for each in lab.servers())


def test_the_report_names_a_port_that_stock_nova_leaks(lab):
    tools.need_service()
    choose(observe=True)
    since = datetime.now(timezone.utc).isoformat()
    lab.inject({"match": DELETE, "action": "refuse", "times": -1})
    lab.fail("spawn", *RACKS)
    lab.reach(lab.request(lab.shared("overlay0")), "ERROR")
    lab.heal()
    left = {port["id"] for port in lab.made_ports()}
    assert left and {each["port"] for each in report(since)["ports_leaked"]} == left
    for port in left:
        lab.admin("DELETE", "neutron", f"/ports/{port}")
