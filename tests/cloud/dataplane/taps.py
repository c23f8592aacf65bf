"""Bring up each guest's tap that has been left down.

In user space, Open vSwitch reads a new tap's flags and writes them back, while libvirt is bringing
that tap up. So the tap sometimes ends down. OVN still reports the port as up, but the guest is cut
off.
"""

import json
import subprocess
import time

from dataplane.namespaces import namespace
from settings import RACKS

while True:
    for host in RACKS:
        link = ["ip", "-json", "-netns", namespace(host), "link"]
        for tap in json.loads(subprocess.check_output([*link, "show", "type", "tun"])):
            if tap.get("ifname", "").startswith("tap") and "UP" not in tap["flags"]:
                print(f"{time.strftime('%T')} {host} {tap['ifname']}: {tap['flags']}", flush=True)
                subprocess.run([*link, "set", tap["ifname"], "up"], check=False)  # It may be gone.
    time.sleep(0.5)
