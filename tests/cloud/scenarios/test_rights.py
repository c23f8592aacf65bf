"""Neutron decides who gets a port, and which MAC it has."""

import json

import pytest
import tools
from harness import CREATE, fault_of


def test_a_member_whom_neutrons_policy_refuses_gets_no_port(lab, tmp_path):
    lab.tracebacks.expect("Forbidden|PortBindingFailed|BuildAbortException")
    allowed, refused = lab.network(), lab.network()
    rule = f"role:admin or role:service or not '{refused['id']}':%(network_id)s"
    (policy := tmp_path / "policy.yaml").write_text(json.dumps({"create_port": rule}))
    tools.reconfigure_neutron(lab, OSLO_POLICY__POLICY_FILE=policy)

    assert tools.stage_of(lab.boot(allowed)) == "bind"

    server = lab.reach(lab.request(refused), "ERROR")
    assert {call["status"] for call in lab.calls(f"{CREATE}.*{refused['id']}")} == {403}
    assert not lab.ports(server) and not lab.find("ports", network_id=refused["id"])


def test_a_port_gets_its_mac_from_neutrons_base_mac(lab):
    tools.reconfigure_neutron(lab, DEFAULT__BASE_MAC="02:ab:cd:00:00:00")
    server = lab.boot(lab.shared("overlay0"), lab.shared("routed"))
    assert tools.stage_of(server) == "bind"
    assert [port["mac_address"][:8] for port in lab.ports(server)] == ["02:ab:cd"] * 2


@pytest.mark.parametrize("moment", ["create", "scheduling"])
def test_a_network_whose_sharing_ends_during_the_boot_gives_no_port(lab, moment):
    """Neutron ends the sharing only when the project has no port there, so the owner deletes it."""
    lab.tracebacks.expect("NetworkNotFound|BuildAbortException|NovaException: .*[Nn]etwork")
    network = lab.make("network", name=lab.name)
    subnet = {"network_id": network["id"], "cidr": "198.19.8.0/24", "ip_version": 4}
    lab.admin.create("neutron", "/subnets", "subnet", **subnet)
    sharing = lab.admin.create(
        "neutron",
        "/rbac-policies",
        "rbac_policy",
        object_type="network",
        object_id=network["id"],
        action="access_as_shared",
        target_tenant=lab.project,
    )
    resume = tools.pause(lab, "scheduler")
    if moment == "create":
        lab.inject({"match": CREATE, "delay_before": 5})
    server = lab.request(network)
    if moment == "create":
        lab.await_fault()
    else:
        lab.remove("neutron", f"/ports/{tools.reserved_ports(lab, 1)[0]['id']}")
    lab.admin("DELETE", "neutron", f"/rbac-policies/{sharing['id']}")
    resume()
    lab.reach(server, "ERROR")
    made = [call for call in lab.calls(CREATE) if call["status"] == 201]
    assert len(made) == (moment == "scheduling") and not lab.made_ports()


def test_a_member_is_told_why_an_external_network_is_refused(lab):
    lab.tracebacks.expect("ExternalNetworkAttachForbidden|Failed to allocate the network")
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
