"""portctl status, and that upgrade check and the stage gauge agree with it."""

import json
from dataclasses import replace

import pytest

from orchestrator.conductor.fleet.fleet import Fleet
from orchestrator.conductor.fleet.messages import release
from orchestrator.monitoring.metrics import Metrics
from tests.fleet.rig import REPORT, census


@pytest.fixture
def well(site):
    site.serve().nova.report_conductor(REPORT)
    site.nova.report_compute("a1", 3000, paced=False)
    return site


def verdict(site):
    """The exit codes of both commands, the stage, and the text of each problem."""
    status, check = (site.portctl(*w, "-f", "json") for w in (["status"], ["upgrade", "check"]))
    found, checked = json.loads(status.out), json.loads(check.out)
    stages = {"plain": found["stage"], "resource_request": found["resource_request_stage"]}
    assert [checked["stage"], checked["resource_request_stage"]] == list(stages.values())
    if hasattr(site, "worker"):
        [gauge] = (m for m in Metrics(site.worker).collect() if m.name.endswith("_stage"))
        assert {s.labels["ports"]: s.labels["stage"] for s in gauge.samples if s.value} == stages
    problems = [each for each in found["checks"] if each["result"] not in ("ok", "skip")]
    assert all(each["remedy"] for each in problems)
    return status.code, check.code, found["stage"], " ".join(each["detail"] for each in problems)


def test_a_cloud_in_which_all_is_well(well):
    assert verdict(well) == (0, 0, "bind", "")
    found = well.portctl("status", "-f", "json").json
    assert all(each.pop("last_report").endswith("Z") for each in found["members"])
    assert [list(each.values()) for each in found["members"]] == [
        ["worker", well.worker.runner.worker, release(), "cell1", "bind", "up"],
        ["conductor", "ctl1", "1.2.3", "cell1", "bind", "up"],
        ["compute", "a1", release(), "cell1", "bind", "up"],
    ]
    assert {each["name"]: each["result"] for each in found["checks"]} == dict.fromkeys(
        ["ledger", "bus", "workers", "account", "neutron", "placement", "nova", "base_mac"]
        + ["conductors", "clocks", "stage", "rollout"],
        "ok",
    )
    table = well.portctl("status")
    assert "| conductor | ctl1" in table.out and "last hour: unavailable 2." in table.out
    assert well.portctl("upgrade", "check").out.count("Result: Success") == 2


def test_each_host_and_setting_that_holds_the_stage_back_is_named(site):
    site.configure("[upgrade]\nstage = create\n")
    site.services.hosts["nova-compute"] = ["old", "stock"]
    site.serve().nova.report_conductor(REPORT)
    site.nova.report("old", version=1)
    assert verdict(site)[:3] == (1, 1, "create")
    found = json.loads(site.portctl("upgrade", "check", "-f", "json").out)
    assert [each["name"] for each in found["holdbacks"]] == ["[upgrade] stage", "old", "stock"]
    table = site.portctl("upgrade", "check")
    assert (table.out.count("Result: Warning"), "The stage is create" in table.out) == (2, True)
    members = json.loads(site.portctl("status", "-f", "json").out)["members"]
    assert [(each["version"], each["stage"]) for each in members if each["role"] == "compute"] == [
        ("earlier", "create"),
        ("stock", "bind"),
    ]


def test_nothing_is_installed(site):
    site.bus = ""
    site.configure()
    site.portctl("status").refused(1, "There is no ledger")
    site.portctl("db", "sync")
    *outcome, said = verdict(site)
    assert outcome == [1, 1, "compute"]
    assert "no worker serves" in said and "Stock nova-conductor runs on ctl1." in said


def test_workers_alone_are_not_enough(site):
    *outcome, said = verdict(site.serve())
    assert outcome == [1, 1, "compute"] and "no port-nova-conductor" in said


def test_a_stock_conductor_beside_ours(well):
    well.nova.report_conductor(replace(REPORT, cells=census("ctl1", "ctl2")))
    *outcome, said = verdict(well)
    assert outcome == [1, 1, "compute"] and "runs on ctl2 (cell cell1)" in said


def test_a_stock_conductor_beside_drop_ins_that_cannot_see_it_is_a_failure(site):
    site.serve().nova.report("[neutron] auth_type of nova-conductor on ctl1")
    site.nova.report("a1")
    assert verdict(site) == (0, 0, "bind", "")
    site.services.hosts["nova-conductor"].append("ctl2")
    *outcome, said = verdict(site)
    assert outcome == [1, 2, "bind"] and "runs on ctl2, and the drop-ins" in said


def test_workers_that_disagree(well):
    well.configure("[upgrade]\nstage = create\n[conductor]\nbase_mac = fa:16:3e:4f:00:00\n")
    first = well.worker
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "second")
        well.serve().worker.fleet.announce()
    well.worker = first
    *outcome, said = verdict(well)
    assert outcome == [1, 1, "create"]
    assert (
        "disagree about [upgrade] stage" in said and "disagree about [conductor] base_mac" in said
    )


def test_a_password_that_keystone_no_longer_takes(well):
    well.services.password = "changed"
    *outcome, said = verdict(well)
    assert outcome == [1, 2, "compute"] and "refused the account of [neutron]" in said


TOO_OLD = 406, {"errors": [{"code": "old", "detail": "Unacceptable version header"}]}


@pytest.mark.parametrize(
    ("spoil", "codes", "said"),
    [
        (lambda s: s.roles.remove("service"), (1, 2), "lacks the role service"),
        (lambda s: s.extensions.remove("revision-if-match"), (1, 2), ": revision-if-match."),
        (lambda s: s.extensions.append("segment"), (1, 2), ": network-ip-availability."),
        (
            lambda s: s.routes.update({"/resource_classes/VCPU": TOO_OLD}),
            (1, 2),
            "Placement is too",
        ),
        (lambda s: s.routes.update({"/os-services": (503, {})}), (3, 3), "Nova is unavailable"),
        (lambda s: s.ports.update({"network:dhcp": ["02:00:00:00:00:01"]}), (1, 1), "given 02:00"),
    ],
    ids=["role", "extension", "segments", "microversion", "outage", "base_mac"],
)
def test_what_the_cloud_lacks_is_named(well, spoil, codes, said):
    spoil(well.services)
    found = verdict(well)
    assert found[:2] == codes and said in found[3]


@pytest.mark.parametrize(
    ("ours", "macs", "result"),
    [
        ("fa:16:3e:00:00:00", ["02:00:00:00:00:01"], "skip"),
        ("fa:16:3e:00:00:00", ["02:00:00:00:00:01", "02:00:00:00:00:02"], "warn"),
        ("FA:16:3E:4F:00:00", ["fa:16:3e:4f:00:01", "fa:16:3e:4f:00:02"], "ok"),
        ("fa:16:3e:4f:00:00", ["fa:16:3e:11:00:01", "fa:16:3e:22:00:02"], "warn"),
    ],
)
def test_without_ports_of_neutrons_own_the_servers_ports_show_its_base_mac(
    site, ours, macs, result
):
    site.configure(f"[conductor]\nbase_mac = {ours}\n")
    site.services.ports = {"compute:nova": macs}
    worker = site.serve().worker
    assert worker.fleet.check_base_mac(worker.cloud).result == result


def test_when_no_worker_answers_the_ledgers_format_is_still_checked(site):
    site.portctl.ledger.touch()
    result = site.portctl("status", "--timeout", "0.1")
    assert result.code == 3
    assert "no answer bus" in result.out and "portctl db sync" in result.out


def test_missing_credentials_are_a_holdback(portctl):
    result = portctl("upgrade", "check", "-f", "json")
    names = [each["name"] for each in json.loads(result.out)["holdbacks"]]
    assert (result.code, names) == (1, ["[neutron] auth_type"])


def test_a_check_that_is_refused_is_a_failure_not_a_warning(portctl):
    portctl.configure("[upgrade]\nstage = last\n")
    portctl("upgrade", "check").refused(2, "'last'")


@pytest.mark.parametrize(
    "where", ["orchestrator.cli.status.ask", f"{Fleet.__module__}.Fleet.status"]
)
@pytest.mark.parametrize("error", [KeyError, PermissionError])
def test_an_error_in_the_check_itself_is_a_failure(site, monkeypatch, where, error):
    def fail(_self):
        raise error("hunter2")

    site.bus = ""
    site.configure()
    monkeypatch.setattr(where, fail)
    result = site.portctl("upgrade", "check")
    result.refused(2, "INTERNAL")
    assert "hunter2" not in result.err


def test_the_real_services_pass_the_checks(portctl, sandbox, real):
    network = real.add_network(project := real.add_project(), "10.0.0.0/24")
    real.add_port(project, network, device_owner="network:dhcp")

    def results(more=""):
        portctl.configure(more)
        portctl("db", "sync")
        ran = portctl.bare(
            *("--config-file", sandbox.config_file, "--config-file", portctl.config),
            *("status", "-f", "json"),
        )
        found = {each["name"]: each["result"] for each in json.loads(ran.out)["checks"]}
        return [found[name] for name in ("account", "neutron", "placement", "nova", "base_mac")]

    assert results() == ["ok"] * 5
    assert results("[conductor]\nbase_mac = 02:00:00\n")[-1] == "warn"
    assert results("[neutron]\npassword = wrong\n")[0] == "FAIL"
