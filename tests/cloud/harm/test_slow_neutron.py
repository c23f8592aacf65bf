"""A slow Neutron must cost the bystanders no more than it does on stock Nova."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness import CREATE, WRITE
from timing import Clock, note, summary, timed
from tools import Log, fault, reconfigure, sql, state


def slow_creates(network, seconds):
    return {"match": f"{CREATE}.*{network['id']}", "delay_before": seconds, "times": -1}


def test_one_slow_network_does_not_delay_others(lab):
    """Six boots on a network whose creates take 15 s, then one on another network."""
    slow, fine, clock = lab.network(), lab.shared("overlay0"), Clock(lab)

    def bystander():
        server = clock.request(fine)
        accepted = time.time()
        (result,) = clock.wait([server])
        return result, round(lab.calls(f"{CREATE}.*{fine['id']}")[-1]["at"] - accepted, 1)

    alone, began_alone = bystander()
    lab.inject(slow_creates(slow, 15))
    with ThreadPoolExecutor(6) as pool:
        stuck = list(pool.map(lambda _: clock.request(slow), range(6)))
    behind, began_behind = bystander()
    note(
        alone=alone,
        behind=behind,
        create_sent_after={"alone": began_alone, "behind": began_behind},
        slow=summary(clock.wait(stuck)),
    )
    assert began_behind < began_alone + 10


def test_every_call_takes_two_seconds(lab):
    network, clock = lab.shared("overlay0"), Clock(lab)
    lab.inject({"match": "", "delay_before": 2, "times": -1})
    with ThreadPoolExecutor(8) as pool:
        servers = list(pool.map(lambda _: clock.request(network), range(16)))
    note(boots=summary(results := clock.wait(servers)))
    assert summary(results).get("active") == 16


def test_a_multi_create_binds_in_parallel(lab):
    """Five servers, with 8 s added to each write, and then one more."""
    clock, count = Clock(lab), 5
    lab.inject({"match": WRITE, "delay_before": 8, "times": -1})
    many = clock.request(
        lab.shared("overlay0"), min_count=count, max_count=count, return_reservation_id=True
    )
    single = clock.wait([clock.request(lab.shared("overlay1"))])
    results = clock.wait(many, 240)
    puts = sorted(call["at"] for call in lab.calls(r"^PUT /v2.0/ports"))
    note(many=summary(results), single=single, binds_at=[round(at - puts[0]) for at in puts])
    assert summary(results).get("active") == count and puts[-1] - puts[0] < 8 * (count - 2)


def test_writes_that_take_25_seconds(lab):
    network, clock = lab.network(), Clock(lab)
    lab.inject({"match": WRITE, "delay_before": 25, "times": -1})
    port = lab.port(network)
    servers = [
        clock.request(network),
        clock.request({"uuid": network["id"], "fixed_ip": "198.19.8.77"}),
        clock.request(port),
    ]
    results = clock.wait(servers)
    note(
        plain_fixed_port=results,
        faults=[fault(each) for each in servers],
        creates=len(lab.calls(CREATE)),
    )
    assert summary(results).get("active") == 3


def test_a_slow_network_does_not_stall_the_whole_conductor(lab):
    """More boots than the conductor has threads, on a network whose creates take 30 s. A server
    on another is stopped and started. The conductor gets 8 threads in place of 64."""
    count = 10
    reconfigure(lab, "conductor", DEFAULT__EXECUTOR_THREAD_POOL_SIZE=8)
    slow, clock, log = lab.network(), Clock(lab), Log("conductor")
    bystander = lab.boot(lab.shared("overlay0"))
    lab.inject(slow_creates(slow, 30))
    silences, actions = [], []

    def watch(until):
        while not until():
            silences.append(
                int(
                    sql(
                        "nova_cell1",
                        "select max(timestampdiff(second, last_seen_up,"
                        " utc_timestamp())) from services where `binary` = "
                        "'nova-compute' and deleted = 0",
                    )[0][0]
                )
            )
            time.sleep(1)

    def flip():
        for action, wanted in (("os-stop", "stopped"), ("os-start", "active")):
            actions.append(
                timed(
                    lambda action=action: lab.act(bystander, action),
                    lambda wanted=wanted: state(bystander)[:2] == (wanted, None),
                    70,
                )
            )

    flip()
    over = []
    with ThreadPoolExecutor(7) as pool:
        pool.submit(watch, lambda: over)
        try:
            began = time.monotonic()
            servers = list(pool.map(lambda _: clock.request(slow), range(count)))
            posted = round(time.monotonic() - began, 1)
            flip()
            results = clock.wait(servers, 130)
        finally:
            over.append(True)
    note(
        posted=posted,
        stop_start_before=actions[:2],
        stop_start_during=actions[2:],
        longest_heartbeat_gap=max(silences),
        boots=summary(results),
        faults=sorted({fault(each)[:90] for each in servers}),
        fell_back=log.text().count("Taking stock Nova's path"),
    )
    assert max(silences) < 20 and summary(results).get("active") == count
