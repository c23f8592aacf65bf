"""Time boots and count their Neutron calls; print JSON. See ../README.md."""

import argparse
import json
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median, quantiles

import life
from harness import WRITE, Lab, cloud, eventually, host_of

BURST = 20
QUIET = 1.5  # Neutron batches its events to Nova for a second, and they cause further calls.


def no_nic(lab):
    return []


def one_nic(lab):
    return [lab.shared("overlay0")]


def four_nics(lab):
    return [lab.shared(f"overlay{index}") for index in range(4)]


def full_rack(lab):
    lab.prefer("a1", "a2", "b1")
    network = lab.routed(a=1, b=80)
    assert host_of(lab.boot(network)) == "a1"
    return [network]


def dead_agents(lab):
    lab.prefer("a1", "a2", "b1")
    assert host_of(lab.boot(*one_nic(lab))) == "a1"
    lab.silence_agents("a1", "a2")
    return one_nic(lab)


def image(lab):
    """Three seconds of fetching an image, behind which stock Nova hides its networking."""
    path = cloud.ROOT / "faults/image_seconds"
    lab.faults.callback(path.unlink)
    path.write_text("3")
    return one_nic(lab)


def busy(lab):
    """A Neutron with cores to spare, whose writes each take two seconds more."""
    lab.inject({"match": WRITE, "delay_before": 2, "times": -1})
    return one_nic(lab)


WORKLOADS = {"no-nic": no_nic, "1-nic": one_nic, "4-nics": four_nics, "full-rack": full_rack,
             "burst": one_nic, "image": image, "busy-burst": busy, "busy-multi": busy,
             "dead-agents": dead_agents}
BATCHES = {"burst": (BURST, 1), "busy-burst": (BURST, 1), "busy-multi": (1, 10)}


def calls_once_quiet(lab):
    before, count = None, len(lab.calls())
    while count != before:
        time.sleep(QUIET)
        before, count = count, len(lab.calls())
    return count


def batch(lab, nics, size, count):
    """Send `size` requests for `count` servers each; return seconds to ACTIVE and calls a boot."""
    def post(_):
        began = time.monotonic()
        if count == 1:
            return {lab.request(*nics)["id"]: began}
        made = lab.request(*nics, min_count=count, max_count=count, return_reservation_id=True)
        return {each["id"]: began for each in made}

    def all_ended():
        ended = lab.servers(status=["ACTIVE", "ERROR"])
        for server in ended:
            ends.setdefault(server["id"], time.monotonic())
        return all(post.done() and post.result().keys() <= ends.keys() for post in posts)

    ends, calls = {}, len(lab.calls())
    with ThreadPoolExecutor(size) as pool:
        posts = [pool.submit(post, index) for index in range(size)]
        eventually(all_ended, 300, every=0.1 if size * count == 1 else 0.5)
    calls = calls_once_quiet(lab) - calls
    active = {server["id"] for server in lab.servers(status="ACTIVE")}
    starts = {server: began for post in posts for server, began in post.result().items()}
    return [ends[each] - starts[each] for each in starts if each in active], calls / size / count


def measure(workload, boots, samples):
    with closing(Lab()) as lab:
        lab.prefer()
        nics = WORKLOADS[workload](lab)
        calls_once_quiet(lab)
        for size, count in [BATCHES[workload]] if workload in BATCHES else [(1, 1)] * boots:
            seconds, calls = batch(lab, nics, size, count)
            samples["seconds"] += seconds
            samples["last"] += sorted(seconds)[-1:]
            samples["calls"].append(calls)
            samples["boots"] += size * count


def measure_life(samples):
    """Each step is a row of its own, and `life` is their sum."""
    def add(name, seconds, calls):
        for key, value in ("seconds", seconds), ("last", seconds), ("calls", calls):
            samples[name][key].append(value)
        samples[name]["boots"] += 1

    with closing(Lab()) as lab:
        lab.prefer("a1", "a2")
        nics = [lab.shared("routed")]
        calls_once_quiet(lab)
        (seconds,), calls = batch(lab, nics, 1, 1)
        found = {"boot": (seconds, calls)}
        for step in life.steps(lab, *lab.servers()):
            calls, began = len(lab.calls()), time.monotonic()
            step()
            found[step.__name__] = time.monotonic() - began, calls_once_quiet(lab) - calls
    for name, figures in found.items():
        add(f"life/{name}", *figures)
    add("life", *map(sum, zip(*found.values())))


def warm_up():
    with closing(Lab()) as lab:
        for host in cloud.RACKS:
            lab.prefer(host)
            lab.boot(*one_nic(lab))


def summary(samples):
    seconds = samples["seconds"]
    quartiles = quantiles(seconds)[::2] if len(seconds) > 1 else []
    return {"boots": samples["boots"], "errors": samples["boots"] - len(seconds),
            "seconds": round(median(seconds), 2) if seconds else None,
            "quartiles": [round(each, 2) for each in quartiles],
            "last": round(median(samples["last"]), 2) if seconds else None,
            "neutron_calls": round(median(samples["calls"]), 1)}


def ratios(ours, stock):
    return {key: round(ours[key] / stock[key], 2) if ours[key] and stock[key] else None
            for key in ("seconds", "last", "neutron_calls")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="PROFILE.json", help="alternate stock and this")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--boots", type=int, default=5, help="single boots per workload and round")
    parser.add_argument("--workloads", nargs="+", choices=[*WORKLOADS, "life"],
                        default=[*list(WORKLOADS)[:-1], "life"])
    options = parser.parse_args()
    sides = {"stock": "stock", "profile": options.against} if options.against else {"current": None}
    samples = {side: defaultdict(lambda: {"seconds": [], "last": [], "calls": [], "boots": 0})
               for side in sides}
    for index in range(options.rounds):
        for side, profile in sides.items():
            if profile:
                cloud.use(profile)
            warm_up()
            for workload in options.workloads:
                if workload == "life":
                    measure_life(samples[side])
                else:
                    measure(workload, options.boots, samples[side][workload])
                so_far = summary(samples[side][workload])
                print(f"round {index + 1}, {side}, {workload}: {so_far}", file=sys.stderr)
    report = {side: {workload: summary(each) for workload, each in samples[side].items()}
              for side in sides}
    if options.against:
        report["ratios"] = {workload: ratios(report["profile"][workload], report["stock"][workload])
                            for workload in report["stock"]}
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
