"""Change a running cloud: its profile, its options, and restarts of its services."""

import json
import re
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.sandbox.layout import APIS

import seed
from api import Api
from processes import (
    answering,
    kill,
    listening,
    on_the_bus,
    run,
    running,
    start,
    stop,
    until,
)
from programs import (
    conductors,
    expand,
)
from settings import (
    CA_FILE,
    CELLS,
    PORT,
    RACKS,
    ROOT,
    TLS,
    TRANSPORT,
    URL,
    conf,
    db,
    nova_conf,
)

EXTRA_OPTIONS = "\n# Set by `configure`:\n"


def read_profile(name):
    return {} if name == "stock" else json.loads(Path(name).read_text())


def install(chosen, stock_hosts):
    """Write a profile's files and run its set-up. Services take it up when they next start."""
    if unknown := set(stock_hosts) - set(RACKS):
        raise ValueError(f"no such host: {', '.join(sorted(unknown))}")
    (ROOT / "profile.json").write_text(json.dumps({**chosen, "stock_hosts": stock_hosts}))
    values = {"root": ROOT, "transport": TRANSPORT, "keystone": URL["keystone"], "db": db("extra")}
    tls = ["[database]", f"connection_parameters = ssl_ca={CA_FILE}"] if TLS else []
    for filename, lines in chosen.get("files", {}).items():
        lines = [*tls, *lines] if "connection = {db}" in lines else lines
        (ROOT / "etc" / filename).write_text("\n".join(lines).format(**values) + "\n")
    for command in chosen.get("setup", []):
        run(*expand(command))


def use(name, *stock_hosts):
    """Restart conductors and computes from a profile file, or as 'stock'. Servers are kept."""
    chosen = read_profile(name)
    kill(*conductors(), *RACKS)
    install(chosen, stock_hosts)
    start(*conductors())
    for each in ("conductor", *CELLS):
        on_the_bus(each)
    since = time.time()
    start(*RACKS)
    seed.wait_for_heartbeats(since)


def roll(name, *stock_hosts, computes=RACKS):
    """Like `use`, but one service at a time and gracefully, so that boots in flight survive."""
    before = conductors()
    install(read_profile(name), stock_hosts)
    restart(*reversed(conductors()), *computes)  # nova-conductor after the services that it calls.
    stop(*set(before) - set(conductors()))


def restart(*names):
    """Restart services gracefully, in turn, and wait for each to be back."""
    for name in names:
        if name in RACKS:
            with drained(name):
                stop(name)
                since = time.time()
                start(name)
                seed.wait_for_heartbeats(since, [name])
        elif name in (*conductors(), "scheduler"):
            replace(name)
        else:
            stop(name)
            start(name)
            if name in PORT:
                (answering if name in APIS else listening)(name)


def replace(name):
    """Start a second copy of an RPC service, then stop the first."""
    with suppress(FileNotFoundError):
        (ROOT / f"pid/{name}").rename(ROOT / f"pid/{name}.old")
    try:
        start(name)
        on_the_bus(name)
    finally:
        stop(f"{name}.old")


@contextmanager
def drained(host, seconds=60):
    """Keep builds off a host: a compute that starts fails every build that has a claim on it."""
    admin = Api()

    def building():
        found = admin("GET", "nova", "/servers?all_tenants=1&status=BUILD")["servers"]
        return {server["id"] for server in found}

    [service] = admin("GET", "nova", f"/os-services?binary=nova-compute&host={host}")["services"]
    if service["status"] == "disabled" or not running(host):
        yield
        return
    path = f"/os-services/{service['id']}"
    admin("PUT", "nova", path, {"status": "disabled"})
    try:
        earlier = building()  # Any of these may have the host as an alternate.
        with suppress(TimeoutError):
            until("builds", lambda: not earlier & building(), seconds, every=0.5)
        yield
    finally:
        admin("PUT", "nova", path, {"status": "enabled"})


def configure(*settings):
    """Replace nova.conf's extra options with these, each 'SECTION.OPTION=VALUE', and restart."""
    lines = []
    for setting in settings:
        if not (parts := re.fullmatch(r"(\w+)\.(\w+)=(.*)", setting)):
            raise ValueError(f"{setting!r} is not SECTION.OPTION=VALUE")
        lines.append("[{}]\n{} = {}\n".format(*parts.groups()))
    for path in map(Path, (conf("nova"), *map(nova_conf, CELLS))):
        base, _, old = path.read_text().partition(EXTRA_OPTIONS)
        path.write_text(base + EXTRA_OPTIONS + "".join(lines))
    changed = set(re.findall(r"\[.*\n.*\n", old)) ^ set(lines)
    if changed:
        restart("scheduler", *reversed(conductors()))
    if not all(line.startswith(("[scheduler]", "[filter_scheduler]")) for line in changed):
        restart("nova", *RACKS)
