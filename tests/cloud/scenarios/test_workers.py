"""What a conductor costs when it has several worker processes. With -s, the figures are printed."""

import json
import time
from collections import Counter
from contextlib import suppress

import kombu
import tools
from harness import cloud, eventually

WORKERS = 4
WINDOW = 2 * tools.ROUND
BATCH = 10
LISTS = 2  # In each round, the sweep lists our ports by description and by device_owner.


def idle_cost(lab):
    """The Neutron calls and our requests on the bus in one window.

    Nova's own messages are the computes' database calls, and their news for the scheduler.
    """
    began, messages = time.time(), Counter()

    def count(_body, message):
        envelope = json.loads(message.payload["oslo.message"])
        messages[envelope["method"]] += 1

    with kombu.Connection(cloud.TRANSPORT.replace("rabbit:", "amqp:")) as connection:
        exchange = kombu.Exchange("nova", "topic", no_declare=True)
        tap = kombu.Queue(lab.name, exchange, "#", exclusive=True, durable=False)
        with connection.Consumer(tap, callbacks=[count], no_ack=True):
            while (left := began + WINDOW - time.time()) > 0:
                with suppress(TimeoutError):
                    connection.drain_events(timeout=left)
    assert messages["object_action"], "the tap does not hear the computes' heartbeats"
    return {
        "calls": sum(began < call["at"] for call in lab.calls()),
        "messages": sum(n for method, n in messages.items() if not method.startswith("object_")),
    }


def batch_delete_cost(lab):
    """The servers wait in a compute's queue, so that the sweep alone frees their ports."""
    lab.prefer("a1")
    network, resume = lab.shared("overlay0"), tools.pause(lab, "scheduler")
    servers = lab.request(network, min_count=BATCH, max_count=BATCH, return_reservation_id=True)
    tools.reserved_ports(lab, BATCH)
    for host in cloud.RACKS:
        tools.pause(lab, host)
    resume()
    eventually(lambda: all(map(tools.is_sent, servers)))
    began = time.time()
    for server in servers:
        lab.user("DELETE", "nova", f"/servers/{server['id']}")
    time.sleep(5)
    calls = [call for call in lab.calls() if call["at"] > began]
    assert not lab.made_ports()
    return Counter(call["method"] for call in calls if "description=" not in call["path"])


def test_more_workers_cost_neutron_and_the_bus_nothing_more(lab):
    idle, deletes = {}, {}
    for workers in (1, WORKERS):
        tools.reconfigure(lab, "conductor", CONDUCTOR__WORKERS=workers)
        eventually(lambda workers=workers: len(tools.processes("conductor")) == workers)
        time.sleep(5)
        idle[workers], deletes[workers] = idle_cost(lab), batch_delete_cost(lab)
        lab.heal()
    print(f"In {WINDOW} idle seconds: {idle}. To delete {BATCH} servers: {deletes}.")
    for workers in (1, WORKERS):
        assert idle[workers]["messages"] == 0
        assert LISTS <= idle[workers]["calls"] <= 3 * LISTS
        assert deletes[workers]["DELETE"] == BATCH
        # The sweep reads once for all the servers that were deleted in the same second.
        assert deletes[workers].total() <= 4 * BATCH


def test_with_two_hosts_each_worker_pings_once_in_a_round(lab):
    """So 48 processes on two hosts send less than 7 messages a second, with the replies."""
    tools.reconfigure(lab, "conductor", CONDUCTOR__WORKERS=WORKERS)
    tools.second_conductor(lab)
    time.sleep(tools.ROUND + 5)
    found = idle_cost(lab)
    print(f"In {WINDOW} idle seconds, with {WORKERS + 1} processes: {found}.")
    assert WORKERS + 1 <= found["messages"] <= (WORKERS + 1) * WINDOW / tools.ROUND
    assert LISTS <= found["calls"] <= 3 * LISTS
