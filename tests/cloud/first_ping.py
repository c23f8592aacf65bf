"""Time a real guest's first ping, and count its Neutron calls, beside stock Nova. See README.md."""

import argparse
import json
import re
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import median

import cloud
from cpu_profile import kind
from dataplane import probe

sys.path.insert(0, str(Path(__file__).parent / "acceptance"))

import bench  # noqa: E402
from harness import Lab, addresses, eventually  # noqa: E402

CASES = {"overlay": (False, False), "overlay, cold cache": (False, True)}
CASES |= {"routed": (True, False), "routed, cold cache": (True, True)}


def warm_the_cache(lab, network):
    lab.boot(network)
    lab.delete_servers()


def is_the_sweeps(call, server):
    """The sweep lists the spare ports every 15 seconds, and those of the earlier servers."""
    asks = re.search("description=|device_owner=port-orchestrator|device_id=", call["path"])
    return bool(asks) and server["id"] not in call["path"]


def boot(lab, network, cold):
    """Boot on a1, and ping from a2. Return the seconds until the first reply, and the calls.

    The sweep's calls are counted apart, because a boot does not cause them.
    """
    subnets = lab.find("subnets", network_id=network["id"])
    subnet = next(each for each in subnets if not each["name"].endswith("rack-b"))
    with probe.neighbour(lab.admin, subnet["id"], "a2", project_id=lab.project) as ping:
        if not cold:
            warm_the_cache(lab, network)
        earlier, began = bench.calls_once_quiet(lab), time.monotonic()
        server = lab.request(network)
        [address] = eventually(lambda: sum(map(addresses, lab.ports(server)), []) or False, every=1)
        assert ping(address, 180), "the guest does not answer"
        seconds = time.monotonic() - began
        later = bench.calls_once_quiet(lab)
        calls = lab.calls()[earlier:later]
    lab.delete_servers()
    own = [each for each in calls if not is_the_sweeps(each, server)]
    return seconds, own, len(calls) - len(own)


def measure(routed, cold, boots):
    """The conductor keeps the topology for 20 s, and one that has just started has none."""
    with closing(Lab()) as lab:
        lab.prefer("a1")
        network = lab.shared("routed" if routed else "overlay0")
        samples = []
        for _ in range(boots):
            cloud.restart("conductor")
            samples.append(boot(lab, network, cold))
        return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boots", type=int, default=3, help="for each case and side")
    boots, report = parser.parse_args().boots, {case: {} for case in CASES}
    if not cloud.LIBVIRT:
        sys.exit("Start the cloud with CLOUD_DATAPLANE=libvirt.")
    sides, current = [("stock", "stock"), ("ours", cloud.PROFILE)], None
    for case, conditions in CASES.items():
        for side, profile in sides:
            if side != current:
                current = side
                cloud.use(profile)
                bench.warm_up()
            seconds, calls, swept = zip(*measure(*conditions, boots), strict=True)
            kinds = Counter(kind(call) for each in calls for call in each)
            report[case][side] = {
                "seconds": round(median(seconds), 1),
                "calls": median(map(len, calls)),
                "the sweep's calls": median(swept),
                "mean calls": {name: round(count / boots, 1) for name, count in kinds.items()},
            }
        sides.reverse()  # The machine's speed drifts, so each side goes first in turn.
    cloud.use(cloud.PROFILE)
    for row in report.values():
        ours, stock = row["ours"], row["stock"]
        row["ratio"] = {key: round(ours[key] / stock[key], 2) for key in ("seconds", "calls")}
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
