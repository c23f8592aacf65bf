"""With port-conductor or its database away, nothing may fail that stock Nova would serve."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import eventually
from timing import Clock, note, summary, timed
from tools import (
    OUTAGES,
    STOCKS_PATH,
    Log,
    fault,
    has_service,
    hide_ledger,
    holdings,
    kill_ports,
    need_service,
    pause,
    reconfigure,
    reserved_ports,
    sql,
    stage_of,
    state,
    switch,
)


def running_servers(lab, network):
    old = lab.request(network, min_count=2, max_count=2, return_reservation_id=True)
    eventually(lambda: all(state(each)[:2] == ("active", None) for each in old), 90)
    return old


def wave(lab, clock, network, mover, taker):
    """Two boots, a live migration, and an attach followed by a delete, all at once."""
    source, other = state(mover)[2], lab.shared("overlay1")

    def attach_and_delete():
        return (
            timed(
                lambda: lab.user(
                    "POST",
                    "nova",
                    f"/servers/{taker['id']}/os-interface",
                    {"interfaceAttachment": {"net_id": other["id"]}},
                ),
                lambda: True,
            ),
            timed(
                lambda: lab.remove("nova", f"/servers/{taker['id']}"),
                lambda: state(taker)[0] == "deleted",
            ),
        )

    with ThreadPoolExecutor(2) as pool:
        live = pool.submit(
            timed,
            lambda: lab.act(mover, "os-migrateLive", {"host": None, "block_migration": "auto"}),
            lambda: state(mover)[1] is None and state(mover)[2] != source,
            100,
        )
        rest = pool.submit(attach_and_delete)
        new = [
            clock.request({"uuid": network["id"], "fixed_ip": "198.19.8.250"}),
            clock.request(network),
        ]
        fixed, plain = clock.wait(new, 100)
    return {
        "boot": plain,
        "fixed_ip": fixed,
        "fault": fault(new[0]),
        "live": live.result(),
        "attach_delete": rest.result(),
    }


def assert_served(found):
    assert found["fixed_ip"][1] == found["boot"][1] == "active"
    assert all(isinstance(seconds, float) for seconds in (found["live"], *found["attach_delete"]))


@pytest.mark.parametrize("outage", ["none", *OUTAGES])
def test_work_that_arrives_in_an_outage(lab, outage):
    if outage != "none":
        need_service()
    network, clock, log = lab.network(), Clock(lab), Log("conductor")
    old = running_servers(lab, network)
    if outage != "none":
        OUTAGES[outage](lab)
    found = wave(lab, clock, network, *old)
    note(**found)
    assert_served(found)
    assert STOCKS_PATH not in log.text()


@pytest.mark.parametrize("what", ["service", "database"])
def test_an_outage_of_35_seconds_during_scheduling(lab, what):
    """All is well again by the time that the scheduler answers."""
    need_service()
    clock, network = Clock(lab), lab.shared("overlay0")
    resume = pause(lab, "scheduler")
    servers = [clock.request(network), clock.request(network)]
    reserved = {port["id"] for port in reserved_ports(lab, 2)}
    back = pause(lab, "ports") if what == "service" else hide_ledger(lab)
    time.sleep(35)
    back()
    time.sleep(4)
    resume()
    results = clock.wait(servers, 60)
    time.sleep(8)
    rows = {
        cell: [
            sql(cell, "select vm_state, task_state from instances where uuid = %s", each["id"])
            for each in servers
        ]
        for cell in ("nova_cell0", "nova_cell1")
    }
    note(
        results=results,
        faults=[fault(each) for each in servers],
        rows=rows,
        listed=len(lab.servers()),
        held=[holdings(lab, each) for each in servers],
    )
    assert summary(results).get("active") == 2
    assert {port["id"] for port in lab.made_ports()} == reserved


def test_the_service_hangs_between_prepare_and_bind(lab):
    """A multi-create of 2 waits for the scheduler. Meanwhile other work arrives."""
    need_service()
    clock, network = Clock(lab), lab.network()
    old = running_servers(lab, network)
    resume = pause(lab, "scheduler")
    servers = clock.request(
        lab.shared("overlay0"), min_count=2, max_count=2, return_reservation_id=True
    )
    reserved_ports(lab, 2)
    pause(lab, "ports")
    resume()
    others = wave(lab, clock, network, *old)
    results = clock.wait(servers, 130)
    note(results=results, faults=[fault(each) for each in servers], others=others)
    assert summary(results).get("active") == 2
    assert [stage_of(each) for each in servers] == ["bind"] * 2
    assert_served(others)


def test_a_reschedule_across_segments_with_the_service_down(lab):
    clock = Clock(lab)
    lab.prefer("a1", "b1", "b2")
    lab.fail("spawn", "a1")
    slow = switch(lab, "a1.slow")
    server = clock.request(lab.shared("routed"))
    eventually(lambda: state(server)[1] == "spawning")
    if has_service():
        kill_ports(lab)
    slow.unlink()
    result = clock.wait([server], 90)
    note(
        result=result,
        fault=fault(server),
        attempts=lab.attempts(server),
        ports=[
            (p["binding:host_id"], p["binding:vif_type"], p["fixed_ips"]) for p in lab.ports(server)
        ],
    )
    assert result[0][1] == "active"


def test_a_long_build_queue(lab):
    """A build waits behind another for several rounds of the sweep."""
    reconfigure(lab, "a1", DEFAULT__MAX_CONCURRENT_BUILDS=1, DEFAULT__MAX_CONCURRENT_SNAPSHOTS=1)
    clock = Clock(lab)
    slow = switch(lab, "a1.slow")
    began = time.monotonic()
    reply = lab.admin(
        "POST",
        "nova",
        "/servers",
        {
            "server": {
                "name": lab.name,
                "imageRef": lab.image,
                "flavorRef": "small",
                "min_count": 2,
                "networks": [{"uuid": lab.shared("overlay0")["id"]}],
                "host": "a1",
                "return_reservation_id": True,
            }
        },
    )
    servers = lab.admin("GET", "nova", "/servers", params=reply)["servers"]
    for each in servers:
        clock.began[each["id"]] = began
    try:
        eventually(lambda: any(state(each)[1] == "spawning" for each in servers), 90, 1)
        time.sleep(40)
        slow.unlink()
        results = clock.wait(servers, 60)
        note(results=results, faults=[fault(each) for each in servers])
    finally:
        for each in servers:
            lab.remove("nova", f"/servers/{each['id']}")
        eventually(lambda: all(state(each)[0] == "deleted" for each in servers))
    assert summary(results).get("active") == 2
