"""Each service's CPU time and Neutron's calls, for one boot of a workload of the benchmark."""

import argparse
import re
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import median

import psutil

import cloud

sys.path.insert(0, str(Path(__file__).parent / "acceptance"))

import bench  # noqa: E402
from harness import Lab  # noqa: E402


def cpu_seconds():
    """By service, with its child processes. The computes count as one."""
    used = Counter()
    for path in (cloud.ROOT / "pid").iterdir():
        if pid := cloud.running(path.name):
            process = psutil.Process(pid)
            family = (process, *process.children(recursive=True))
            name = "computes" if path.name in cloud.RACKS else path.name
            used[name] += sum(sum(each.cpu_times()[:4]) for each in family)
    return used


def kind(call):
    path = re.sub(r"[0-9a-f-]{32,36}", "ID", call["path"].partition("?")[0])
    return f"{call['method']} {path.removeprefix('/v2.0')} {call['status']}"


def profile(workload, singles):
    with closing(Lab()) as lab:
        lab.prefer()
        nics = bench.WORKLOADS[workload](lab)
        batches = [bench.BATCHES[workload]] if workload in bench.BATCHES else [(1, 1)] * singles
        earlier, before = bench.calls_once_quiet(lab), cpu_seconds()
        seconds = [each for size in batches for each in bench.batch(lab, nics, *size)[0]]
        used, calls = cpu_seconds() - before, Counter(map(kind, lab.calls()[earlier:]))
    print(f"{workload}: median {median(seconds):.2f} s, last {max(seconds):.2f} s")
    for title, counts in (("CPU seconds", used), ("calls", calls)):
        parts = ", ".join(
            f"{name} {each / len(seconds):.2f}" for name, each in counts.most_common()
        )
        print(f"  {counts.total() / len(seconds):.2f} {title}: {parts}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=bench.WORKLOADS)
    parser.add_argument("--boots", type=int, default=5, help="single boots per workload")
    options = parser.parse_args()
    bench.warm_up()
    for workload in options.workloads:
        profile(workload, options.boots)


if __name__ == "__main__":
    main()
