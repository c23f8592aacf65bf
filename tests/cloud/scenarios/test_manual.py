"""The manual's examples that need a whole cloud."""

import os
import subprocess
from pathlib import Path

from harness import cloud

EXAMPLES = Path(__file__).resolve().parents[3] / "doc/examples"


def run(example, **variables):
    variables |= {
        "OS_CLIENT_CONFIG_FILE": str(cloud.ROOT / "clouds.yaml"),
        "OS_CLOUD": "admin",
        "PATH": f"{cloud.BIN}{os.pathsep}{os.environ['PATH']}",
    }
    subprocess.run(
        ["bash", "-e", EXAMPLES / example], check=True, timeout=120, env=os.environ | variables
    )


def test_the_account_gets_the_roles_that_the_service_needs(lab):
    run("account.sh", PASSWORD=cloud.PASSWORD)
    (user,) = lab.admin("GET", "keystone", "/users?name=port-orchestrator")["users"]
    lab.undo.callback(lab.remove, "keystone", f"/users/{user['id']}")
    query = f"/role_assignments?user.id={user['id']}&include_names"
    given = lab.admin("GET", "keystone", query)["role_assignments"]
    assert {each["role"]["name"] for each in given} == {"admin", "service"}


def test_a_routed_network_set_up_as_the_manual_says_serves_both_racks(lab):
    lab.undo.callback(
        lambda: [
            lab.remove("neutron", f"/networks/{each['id']}")
            for each in lab.find("networks", name="tenant-routed")
        ]
    )
    run("routed_network.sh")
    lab.prefer("b1")
    (address,) = lab.boot(lab.shared("tenant-routed"))["addresses"]["tenant-routed"]
    assert int(address["addr"].rpartition(".")[2]) > 128
