"""How an audit's time, memory and calls grow with the cloud, on the doubles.

From the top of the repository: python -m benchmarks.audit [SMALL LARGE]
"""

import argparse
import gc
import threading
import time
import tracemalloc
from collections import Counter
from dataclasses import dataclass

from orchestrator.clients.inventory import Inventory
from orchestrator.tools.audit import search
from orchestrator.tools.audit.reading import Reader
from tests.doubles import Call
from tests.operator.estate import Estate

SERVERS_PER_HOST = 20
HOSTS_PER_RACK = 10
GUARANTEED_EVERY = 7
DRIFTED_EVERY = 100


@dataclass(frozen=True)
class Cost:
    findings: int
    seconds: float
    mebibytes: float
    calls: Counter[str]


def build(servers: int) -> tuple[Estate, set[str]]:
    """The cloud, and the ports that are bound on the wrong host."""
    count = -(-servers // SERVERS_PER_HOST)
    hosts = {f"h{n}": f"rack-{n // HOSTS_PER_RACK}" for n in range(count)}
    estate = Estate(hosts, page_size=1000)
    estate.logging = False
    racks = dict.fromkeys(hosts.values())
    cidrs = {rack: [f"10.{1 + n // 256}.{n % 256}.0/24"] for n, rack in enumerate(racks)}
    routed, guaranteed = estate.add_routed_network(estate.project, cidrs), estate.guaranteed()
    drifted = set()
    for n in range(servers):
        network = routed if n % GUARANTEED_EVERY else guaranteed
        _, port = estate.boot(f"h{n // SERVERS_PER_HOST}", network)
        if n % DRIFTED_EVERY == 0:
            estate.edit_port(port, host="")
            drifted.add(port)
    estate.freeze()
    return estate, drifted


def measure(servers: int, rounds: int) -> Cost:
    estate, drifted = build(servers)
    calls: Counter[str] = Counter()
    lock = threading.Lock()

    def audit() -> None:
        report = search.audit(Reader(Inventory.of(estate)), lambda: None)
        if {finding.port for finding in report.findings} != drifted:
            raise SystemExit("The audit did not find exactly what was planted.")

    def timed() -> float:
        gc.collect()
        began = time.process_time()
        audit()
        return time.process_time() - began

    def counted(call: Call) -> object:
        paged = call.method == "GET" and call.args[0] in ("/servers/detail", "/ports")
        whole = paged and not {"device_id", "description"} & call.args[1].keys()
        with lock:
            calls["pages" if whole else "bindings" if call.method == "bindings" else "other"] += 1
        return call.run()

    audit()  # The doubles build their indexes.
    gc.freeze()  # Or the collector would walk the doubles, at the audit's expense.
    seconds = min(timed() for _ in range(rounds))
    estate.hook = counted
    tracemalloc.start()
    audit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    gc.unfreeze()
    return Cost(len(drifted), seconds, peak / 2**20, calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("small", nargs="?", type=int, default=1000)
    parser.add_argument("large", nargs="?", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3, help="the fastest counts (default: 3)")
    args = parser.parse_args()
    if not (0 < args.small <= args.large and args.rounds > 0):
        parser.error("give 0 < SMALL <= LARGE, and at least one round")
    small, large = (measure(size, args.rounds) for size in (args.small, args.large))
    rows = {
        "servers": (args.small, args.large),
        "findings": (small.findings, large.findings),
        "CPU seconds": (small.seconds, large.seconds),
        "peak MiB": (small.mebibytes, large.mebibytes),
        "calls": (small.calls.total(), large.calls.total()),
        **{f"  {name}": (small.calls[name], large.calls[name]) for name in sorted(small.calls)},
    }
    print(f"{'':12}{'small':>10}{'large':>10}{'ratio':>8}")
    for name, (few, many) in rows.items():
        print(f"{name:12}{round(few, 2):>10}{round(many, 2):>10}{many / few:>8.1f}")


if __name__ == "__main__":
    main()
