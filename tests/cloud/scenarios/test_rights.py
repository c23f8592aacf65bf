"""A boot that our copy of Neutron's policy does not allow is Neutron's to judge."""

import json
from pathlib import Path

import tools
from harness import cloud, fault_of


def use_policy(*arguments):
    profile = json.loads(Path(cloud.PROFILE).read_text())
    profile["services"]["ports"] += arguments
    cloud.install(profile, [])
    cloud.restart("ports")
    cloud.on_the_bus("ports")


def test_a_boot_that_the_operators_policy_refuses_takes_novas_path(lab, tmp_path):
    allowed, refused = lab.network(), lab.network()
    rule = f"role:member and rule:network_owner and not '{refused['id']}':%(network_id)s"
    (tmp_path / "policy.yaml").write_text(json.dumps({"create_port": f"{rule} and not role:admin"}))
    (tmp_path / "more.conf").write_text(
        f"[conductor]\nneutron_policy_file = {tmp_path}/policy.yaml\n"
    )
    lab.undo.callback(use_policy)
    use_policy(f"--config-file={tmp_path}/more.conf")
    log = tools.Log("conductor")

    lab.boot(allowed)
    assert not tools.made_by_nova(lab)

    lab.boot(refused)  # Neutron itself still has its defaults.
    assert tools.made_by_nova(lab)
    assert "policy rule create_port does not allow" in log.text()


def test_a_member_is_told_why_an_external_network_is_refused(lab):
    network = lab.make("network", name="outside", **{"router:external": True})
    lab.admin.create(
        "neutron",
        "/subnets",
        "subnet",
        network_id=network["id"],
        cidr="198.19.8.0/24",
        ip_version=4,
    )
    fault = fault_of(lab.reach(lab.request(network), "ERROR"))
    assert "Likely cause" in fault and "external" in fault and network["id"] in fault
