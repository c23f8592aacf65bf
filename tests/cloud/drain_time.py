"""Compare `portctl drain` with the commands that `drain-plan` prints, run one after another."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median

sys.path[:0] = [str(Path(__file__).resolve().parent / each) for each in ("acceptance", "scenarios")]

import racks  # noqa: E402
import tools  # noqa: E402
from harness import RACKS, Lab, cloud, eventually, host_of  # noqa: E402

RACK = ("--segment", "rack-a")
ROUNDS = 3  # A drain waits for the sweep's next round, which may be up to 15 seconds away.


def fill(lab):
    """Ten servers. Their owner consents to new addresses, so that the script can move them too."""
    network = lab.routed(a=20, b=20)
    nics = [lab.shared("overlay0")] * 3 + [network] * 5
    nics += [lab.port(network), lab.port(network, qos_policy_id=lab.min_bandwidth())]
    lab.prefer("a1", "a2")
    servers = [lab.boot(nic, metadata=racks.CONSENT) for nic in nics]
    for server in servers[2:4]:
        lab.act(server, "os-stop")
        lab.reach(server, "SHUTOFF")
    racks.disable(lab, "a1", "a2")
    return servers


def script():
    variables = {
        "OS_CLIENT_CONFIG_FILE": str(cloud.ROOT / "clouds.yaml"),
        "OS_CLOUD": "admin",
        "PATH": f"{cloud.BIN}{os.pathsep}{os.environ['PATH']}",
    }
    for row in json.loads(tools.portctl("drain-plan", *RACK, "-f", "json")):
        subprocess.run(["sh", "-c", row["command"]], check=True, timeout=300, env=variables)


def drain():
    tools.portctl("drain", *RACK, "--apply")


def seconds(empty):
    with closing(Lab()) as lab:
        servers, began = fill(lab), time.monotonic()
        empty()

        def check():
            for server in map(lab.show, servers):
                assert server["status"] in ("ACTIVE", "SHUTOFF")
                assert RACKS[host_of(server)] == "rack-b"

        eventually(check)
        return time.monotonic() - began


if __name__ == "__main__":
    rounds = []
    for _ in range(ROUNDS):
        rounds.append((seconds(script), seconds(drain)))
        print("script {:.0f} s, drain {:.0f} s".format(*rounds[-1]), flush=True)
    serial, ours = map(median, zip(*rounds, strict=True))
    print(f"medians: script {serial:.0f} s, drain {ours:.0f} s, ratio {ours / serial:.2f}")
    sys.exit(ours > serial / 2)
