"""The manual's policy rules let a reader use the read-only commands, and change nothing."""

import json
import secrets
from importlib import metadata
from pathlib import Path

import pytest
import yaml

from tests.cli.harness import InProcess

RULES = yaml.safe_load((Path(__file__).parents[2] / "doc/examples/reader_rules.yaml").read_text())


def widened(service):
    """Each of the service's listed rules, changed as the manual says."""
    found = metadata.entry_points(group="oslo.policy.policies", name=service)
    defaults = {rule.name: rule.check_str for each in found for rule in each.load()()}
    return {name: f"({defaults[name]}) or role:auditor" for name in RULES[service]}


def set_policy(sandbox, service, rules):
    sandbox.layout.conf(service).with_name("policy.yaml").write_text(json.dumps(rules))


@pytest.fixture
def accounts(sandbox, real, tmp_path, monkeypatch):
    """The clouds `admin` and `reader`."""
    keystone, project = sandbox.keystone, real.add_project()
    user = {"name": secrets.token_hex(8), "password": secrets.token_hex(8)}
    user_id = keystone.post("/users", json={"user": user}).json()["user"]["id"]
    auditor = keystone.post("/roles", json={"role": {"name": "auditor"}}).json()["role"]
    for role in (auditor, *keystone.get("/roles?name=reader").json()["roles"]):
        keystone.put(f"/projects/{project}/users/{user_id}/roles/{role['id']}")
    reader = {"user_id": user_id, "password": user["password"], "project_id": project}
    admin = sandbox.layout.auth("service")
    auth = {"admin": admin, "reader": reader | {"auth_url": admin["auth_url"]}}
    path = tmp_path / "clouds.yaml"
    path.write_text(json.dumps({"clouds": {key: {"auth": auth[key]} for key in auth}}))
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(path))
    yield
    for service in RULES:
        set_policy(sandbox, service, {})
    keystone.delete(f"/roles/{auditor['id']}")


def test_the_listed_rules_are_enough_to_read(sandbox, real, accounts, capsys, tmp_path):
    portctl, project = InProcess(capsys, tmp_path), real.add_project()
    name = sandbox.keystone.get(f"/projects/{project}").json()["project"]["name"]
    racks = {"rack-a": ["10.1.0.0/24"], "rack-b": ["10.2.0.0/24"]}
    policy = real.add_policy(1000)
    network = real.add_routed_network(
        project, racks, name=secrets.token_hex(4), qos_policy_id=policy
    )

    def run(account, *words):
        return portctl("--os-cloud", account, *words, "-f", "json")

    boot = ["--project", name, "--nic", f"net-id={network.name}", "--resource", "VCPU=1"]
    made = run("admin", "allocate", "read", *boot, "--host", "a1").json
    port = made["ports"][0]["id"]
    assert run("reader", "capacity", network.id).code != 0

    for service in RULES:
        set_policy(sandbox, service, widened(service))
    [_, rack_b] = run("reader", "capacity", network.name).json
    assert (rack_b["hosts_up"], rack_b["used"]) == (2, 0)
    checks = run("reader", "check-segment", network.name, "rack-a").json
    assert [each["result"] for each in checks] == ["ok"] * 4 + ["skip"]
    plan = {each["server"]: each for each in json.loads(run("reader", "drain-plan", "a1").out)}
    assert plan["read"]["targets"] == ["a2"]
    assert run("reader", "show", "read").json == made
    assert run("reader", "list", "--project", name).json == [made]
    assert "is bound on a1" in run("reader", "explain", port).json[-1]["detail"]
    assert run("reader", "check-segment", network.id, "rack-a", "--probe").code == 3
    assert [each.id for each in real.ports(project)] == [port]
