"""The faults that both sides meet."""

from harness import BIND, CREATE
from tools import sql

from .quick_lab import wait_for

CALLS = {"create": CREATE, "bind": BIND}


def prepare(lab, case):
    """Agents that are to die fall silent. A heartbeat that was under way must arrive first."""
    if case.get("fault", {}).get("kind") == "agent":
        lab.fail("agent", *_hosts(case))
        wait_for(_between_heartbeats)


def inject(lab, case):
    match case.get("fault"):
        case {"kind": "spawn"}:
            lab.fail("spawn", *_hosts(case))
        case {"kind": "agent"}:
            lab.faults.callback(_date_heartbeats, _hosts(case), 0)
            _date_heartbeats(_hosts(case), 3600)
        case {"kind": "slow", "call": call}:
            lab.inject({"match": CALLS[call], "delay_before": 3})
        case {"kind": action, "call": call}:
            lab.inject({"match": CALLS[call], "action": action})


def _hosts(case):
    return case["hosts"][: case["fault"]["hosts"]]


def _between_heartbeats():
    """All agents report in turn, from one thread, and then they all pause."""
    query = "select max(heartbeat_timestamp) < utc_timestamp() - interval 2 second from agents"
    return sql("neutron", query)[0][0]


def _date_heartbeats(hosts, age):
    """This saves the wait for Neutron to notice that the agents are silent, or are back."""
    statement = "update agents set heartbeat_timestamp = utc_timestamp() - interval %s second"
    sql("neutron", f"{statement} where host in %s", age, hosts)
