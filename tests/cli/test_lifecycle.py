"""allocate, reschedule, release, show and list, on the doubles."""

import json
import math
import shlex

import pytest

from flows.model.errors import Code

UNKNOWN = "99999999-9999-4999-8999-999999999999"


def test_allocate_prints_the_port_as_neutron_has_it(portctl, cloud, project, routed, allocate):
    made = allocate("web", routed, "--host", "a2", "--resource", "vcpu=2,MEMORY_MB=64").json
    [port] = cloud.ports(project)
    assert made == {
        "server": "web",
        "host": "a2",
        "state": "committed",
        "stage": "bind",
        "project_id": project,
        "caller": "portctl",
        "ports": [
            {
                "id": port.id,
                "mac_address": port.mac_address,
                "network_id": routed.id,
                "fixed_ips": [{"subnet_id": routed.subnets[0].id, "ip_address": "10.1.0.2"}],
                "owned": True,
                "tag": None,
                "host": "a2",
                "vif_type": "ovs",
            }
        ],
        "resources": {"VCPU": 2, "MEMORY_MB": 64},
        "move": None,
        "debts": [],
        "undecided": None,
    }
    assert portctl("show", "web", "-f", "json").json == made
    assert portctl("list", "-f", "json").json == [made]
    shown, listed = portctl("show", "web").out, portctl("list").out
    assert port.id in shown and "10.1.0.2" in shown and "tight 10.1.0.2" in listed
    assert "{" not in shown + listed


def test_every_kind_of_nic_arrives_in_order(portctl, cloud, project, routed, overlay):
    brought = cloud.add_port(project, overlay)
    group = cloud.add_security_group(project, "web")
    nics = [
        f"net-id={overlay.id.upper()},v4-fixed-ip=10.9.0.50,v6-fixed-ip=fd09::50,tag=front",
        f"port-id={brought.id}",
        f"net-id={routed.id},subnet-id={routed.subnets[1].id}",
        f"fixed-ip=10.9.0.51, net-id={overlay.id}",
    ]
    words = ["--project", project, "--security-group", "web", "--hostname", "www", "-f", "json"]
    made = portctl("allocate", "web", *words, *(f"--nic={each}" for each in nics)).json
    first, second, third, fourth = made["ports"]
    assert {ip["ip_address"] for ip in first["fixed_ips"]} == {"10.9.0.50", "fd09::50"}
    assert (first["tag"], cloud.groups_of(first["id"])) == ("front", {group})
    assert cloud.port(first["id"]).dns_name == "www"
    assert (second["id"], second["owned"]) == (brought.id, False)
    assert (third["fixed_ips"][0]["subnet_id"], made["host"][0]) == (routed.subnets[1].id, "b")
    assert fourth["fixed_ips"][0]["ip_address"] == "10.9.0.51"


@pytest.mark.parametrize(("nics", "count"), [([], 1), (["--nic=auto"], 1), (["--nic=none"], 0)])
def test_a_request_need_name_no_network(portctl, project, overlay, nics, count):
    made = portctl("allocate", "web", "--project", project, *nics, "-f", "json").json
    assert [port["network_id"] for port in made["ports"]] == [overlay.id] * count


def test_a_repeat_makes_no_port_and_other_nics_conflict(cloud, project, routed, overlay, allocate):
    assert allocate("web", routed).json == allocate("web", routed).json
    allocate("web", overlay).refused(1, "SERVER_CONFLICT")
    assert len(cloud.ports(project)) == 1


def test_a_reschedule_keeps_the_port(portctl, routed, allocate):
    [before] = allocate("web", routed, "--host", "a1", "--host", "b2").json["ports"]
    moved = portctl("reschedule", "web", "-f", "json").json
    [after] = moved["ports"]
    assert (moved["host"], after["id"]) == ("b2", before["id"])
    assert after["fixed_ips"][0]["ip_address"].startswith("10.2.0.")


def test_a_refusal_names_the_network_and_no_host_or_segment(routed, allocate):
    assert allocate("first", routed, "--host", "a1").code == 0
    result = allocate("web", routed, "--host", "a2")
    result.refused(1, "NO_FREE_ADDRESS", f"tight ({routed.id})", "portctl explain web")
    rest = result.err.replace(routed.id, "")
    assert not any(word in rest for word in ("a2", "rack-a", routed.segments[0].id))


def test_releasing_twice_is_fine(portctl, cloud, project, routed, allocate):
    assert allocate("web", routed).code == 0
    for _ in range(2):
        gone = portctl("release", "web", "-f", "json").json
        assert (gone["state"], gone["ports"], cloud.ports(project)) == ("released", [], [])
    portctl("show", "web").refused(1, "SERVER_NOT_FOUND")
    assert portctl("list", "-f", "json").json == []


def test_releasing_a_name_never_seen_says_so(portctl, cloud):
    result = portctl("release", "wbe")
    assert (result.code, "Nothing is known of server wbe" in result.err) == (0, True)


def test_release_fails_until_the_debt_is_paid(portctl, cloud, project, overlay, allocate):
    port = cloud.port(allocate("web", overlay).json["ports"][0]["id"])
    trunk = cloud.add_trunk(port)
    result = portctl("release", "web", "-f", "json")
    [debt] = json.loads(result.out)["debts"]
    assert (result.code, debt["subject"], debt["blocked"]) == (1, f"port {port.id}", True)
    assert f"Clean-up has not finished: port {port.id}" in result.err
    assert portctl("list", "-f", "json").json[0]["debts"] == [debt]
    assert portctl("recover", "-f", "json").json["owed"] == 1

    cloud.remove_trunk(trunk)
    assert portctl("recover", "-f", "json").json["owed"] == 0
    assert (portctl("release", "web").code, cloud.ports(project)) == (0, [])


def test_a_dry_run_writes_nothing_and_gives_the_cause(portctl, cloud, routed, allocate):
    assert allocate("first", routed, "--host", "a1").code == 0
    cloud.calls.clear()
    plan = allocate("web", routed, "--host", "a2", "--host", "b1", "--dry-run").json
    assert (plan["host"], plan["error"]) == ("b1", None)
    assert [(step["step"], step["host"], step["segment"]) for step in plan["steps"]] == [
        ("rule-out", "a2", routed.segments[0].id),
        ("would-bind", "b1", routed.segments[1].id),
    ]
    result = allocate("web", routed, "--host", "a2", "--dry-run")
    plan = json.loads(result.out)
    assert (result.code, plan["host"], plan["error"]) == (1, None, "NO_FREE_ADDRESS")
    assert "NO_FREE_ADDRESS" in result.err and "tight" in result.err
    assert cloud.writes == []
    cloud.refuse("networks", Code.CREDENTIALS_REFUSED, times=2)
    assert allocate("web", routed, "--dry-run").code == 3
    portctl("history", "--server", "web").refused(1, "SERVER_NOT_FOUND")


def test_a_silent_neutron_is_exit_3(cloud, routed, allocate):
    cloud.refuse("*", times=math.inf)
    result = allocate("web", routed, "--timeout", "0.5")
    result.refused(3)
    assert "UNAVAILABLE" in result.err or "DEADLINE_EXCEEDED" in result.err


@pytest.mark.parametrize(
    ("words", "code", "named"),
    [
        (["--nic", "net-id=blue"], 1, "'blue'"),
        (["--nic", f"net-id={UNKNOWN},fixed-ip=10.0.0.300"], 1, "10.0.0.300"),
        (["--nic", f"port-id={UNKNOWN}"], 1, UNKNOWN),
        (["--nic", "none", "--hostname", "a b"], 1, "'a b'"),
        (["--nic", "none", "--resource", "VCPU=0"], 1, "VCPU"),
        (["--nic", "network=blue"], 2, "network=blue"),
        (["--nic", "auto", "--nic", f"net-id={UNKNOWN}"], 2, "'auto'"),
        (["--resource", "VCPU=two"], 2, "VCPU=two"),
        (["--resource", "VCPU=1", "--resource", "vcpu=2"], 2, "twice"),
    ],
)
def test_a_bad_value_is_named_before_any_write(portctl, cloud, project, words, code, named):
    portctl("allocate", "web", "--project", project, *words).refused(code, named)
    assert cloud.writes == []


def test_hosts_may_be_joined_by_commas(portctl, routed, allocate):
    assert allocate("web", routed, "--host", "b2, a1", "--host", "b1").json["host"] == "b2"
    assert portctl("reschedule", "web", "-f", "json").json["host"] == "a1"


def test_the_command_in_a_hint_works_as_it_is_printed(portctl, routed, allocate):
    hint = allocate("web", routed, "--host", "nowhere").err.split("`")[1]
    explained = portctl.bare(*shlex.split(hint)[1:])
    assert explained.code == 0 and "nowhere" in explained.out


def test_a_project_must_be_named_by_id(portctl, cloud):
    result = portctl("allocate", "web", "--project", "demo", "--nic", "none")
    result.refused(1, "PROJECT_NOT_FOUND", "takes an id")
