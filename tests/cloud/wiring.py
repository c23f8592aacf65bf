"""Tell the simulated agents that a port was plugged or unplugged. They report it to Neutron."""

import json
import time
import uuid

from settings import OVN, ROOT

SWITCH = ROOT / "faults/vif_plugged"
SPOOL = ROOT / "state/wiring"
TIMEOUT = 30


def _setting():
    try:
        return SWITCH.read_text().split()
    except FileNotFoundError:
        return []


def mode():
    """When ports are reported up: "plug", "bind", or None for never."""
    return "plug" if OVN else next(iter(_setting()), None)


def timeout():
    """How long the hypervisor waits for network-vif-plugged."""
    return int([*_setting()[1:], TIMEOUT][0])


def silenced(host):
    return (ROOT / f"faults/{host}.agent").exists()


def announce(host, port_id, state):
    """Queue an "up" or a "down". The returned file goes once Neutron has been told."""
    draft = SPOOL / f"{time.time_ns()}-{uuid.uuid4().hex}.new"
    draft.write_text(json.dumps([host, port_id, state]))
    return draft.rename(draft.with_suffix(".json"))


def pending():
    """Yield (file, host, port id, state), oldest first. A silenced host's entries wait."""
    for file in sorted(SPOOL.glob("*.json")):
        host, port_id, state = json.loads(file.read_text())
        if not silenced(host):
            yield file, host, port_id, state
