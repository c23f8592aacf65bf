"""The manual's example that needs a whole cloud."""

import os
import subprocess
from pathlib import Path

from harness import cloud

EXAMPLE = Path(__file__).resolve().parents[3] / "doc/examples/routed_network.sh"


def test_a_routed_network_set_up_as_the_manual_says_serves_both_racks(lab):
    lab.undo.callback(
        lambda: [
            lab.remove("neutron", f"/networks/{each['id']}")
            for each in lab.find("networks", name="tenant-routed")
        ]
    )
    subprocess.run(
        ["bash", "-e", EXAMPLE],
        check=True,
        timeout=120,
        env=os.environ
        | {
            "OS_CLIENT_CONFIG_FILE": str(cloud.ROOT / "clouds.yaml"),
            "OS_CLOUD": "admin",
            "PATH": f"{cloud.BIN}{os.pathsep}{os.environ['PATH']}",
        },
    )
    lab.prefer("b1")
    (address,) = lab.boot(lab.shared("tenant-routed"))["addresses"]["tenant-routed"]
    assert int(address["addr"].rpartition(".")[2]) > 128
