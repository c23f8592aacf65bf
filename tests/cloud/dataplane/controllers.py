"""Run each host's ovn-controller, and keep it killed while faults/HOST.agent exists."""

import time

from processes import kill, start
from settings import RACKS, ROOT, SWITCHES

while True:
    for host in RACKS:
        if SWITCHES.silenced(host):
            kill(f"{host}-ovn")
        elif not (ROOT / f"pid/{host}-ovn").exists():
            start(f"{host}-ovn")
    time.sleep(0.5)
