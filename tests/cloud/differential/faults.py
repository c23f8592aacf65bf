"""The faults that both sides meet."""

import json

from harness import BIND, CREATE, cloud
from tools import reconfigure_neutron, sql, state

from .quick_lab import wait_for

CALLS = {"create": CREATE, "bind": BIND}


def prepare(lab, case):
    """Agents that are to die fall silent. A heartbeat that was under way must arrive first."""
    if case.get("fault", {}).get("kind") == "agent":
        lab.fail("agent", *_hosts(case))
        wait_for(_between_heartbeats)


def inject(lab, case):
    if rule := case.get("admin_only"):
        policy = cloud.ROOT / "etc/tightened-policy.yaml"
        policy.write_text(json.dumps({rule: "role:admin or role:service"}))
        reconfigure_neutron(lab, OSLO_POLICY__POLICY_FILE=policy)
    match case.get("fault"):
        case {"kind": "spawn"}:
            lab.fail("spawn", *_hosts(case))
        case {"kind": "agent"}:
            lab.faults.callback(_date_heartbeats, _hosts(case), 0)
            _date_heartbeats(_hosts(case), 3600)
        case {"kind": "slow", "call": call}:
            times = -1 if "apart" in case else 1
            lab.inject({"match": CALLS[call], "delay_before": 3, "times": times})
        case {"kind": action, "call": call}:
            lab.inject({"match": CALLS[call], "action": action})


def spoil_targets(lab, case, server):
    """The agents die on the hosts that a move would choose first."""
    stays = () if case["then"] == "unshelve" else state(server)[2:]
    hosts = [host for host in case["hosts"] if host not in stays][: case["unfit"]]
    lab.fail("agent", *hosts)
    wait_for(_between_heartbeats)
    lab.faults.callback(_date_heartbeats, hosts, 0)
    _date_heartbeats(hosts, 3600)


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
