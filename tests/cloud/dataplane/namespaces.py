"""The network namespaces of the hosts, of the switches between them, and of the probes."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from settings import BASE, HERE, RACKS

PUBLIC = "198.19.254"
UNDERLAY = {host: f"198.19.255.{number}" for number, host in enumerate(RACKS, 1)}


def namespace(name):
    return f"lab{BASE}-{name}"


def on(host, *command):
    return [HERE / "dataplane/on-host", host, *command]


def inside(name, *command):
    return ["ip", "netns", "exec", namespace(name), *command]


def ip(name, *lines):
    batch = "".join(f"{line}\n" for line in lines)
    subprocess.run(
        ["ip", "-netns", namespace(name), "-batch", "-"], check=True, text=True, input=batch
    )


def add(name):
    subprocess.run(["ip", "netns", "add", namespace(name)], check=True)
    subprocess.run(inside(name, "sysctl", "-q", "net.ipv6.conf.default.disable_ipv6=1"), check=True)
    ip(name, "link set lo up")


def remove(name):
    """End its processes too. QEMU and privsep leave their process groups, but not the namespace."""
    for pid in subprocess.check_output(["ip", "netns", "pids", namespace(name)]).split():
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    subprocess.run(["ip", "netns", "delete", namespace(name)], check=True)


def remove_all():
    for path in Path("/run/netns").glob(namespace("*")):
        remove(path.name.removeprefix(namespace("")))
