"""portctl status, and that upgrade check and the stage gauge agree with it."""

import json
from dataclasses import replace

import pytest

from flows.model import Stage
from orchestrator.conductor.calls import Holdback
from orchestrator.monitoring.metrics import Metrics
from orchestrator.monitoring.nova import Answer, release
from orchestrator.monitoring.rollout import Rollout
from orchestrator.monitoring.status.fleet import Fleet
from orchestrator.monitoring.status.nova_bus import NovaBus
from tests.fleet.rig import OURS, answer, compute, conductor, tell
from tests.lifecycle.rig import MISSING

CAP = Holdback(name="[port_orchestrator] stage", stage=Stage.CREATE, reason="the stage is capped")
IN_A_CELL = Answer(settings=replace(OURS, has_api_database=False))


@pytest.fixture
def well(site):
    site.conductor(answer())
    return site.serve()


@pytest.fixture
def alone(site):
    """No worker and no ledger. portctl reads nova.conf."""
    site.configure_as_nova()
    yield site
    assert not site.portctl.ledger.exists()


def verdict(site, *more):
    """The exit codes of both commands, the stage, and the text of each problem."""
    commands = ["status"], ["upgrade", "check"]
    status, check = (site.portctl(*words, *more, "-f", "json") for words in commands)
    assert (status.err, check.err) == ("", "")
    found, checked = json.loads(status.out), json.loads(check.out)
    stages = {"plain": found["stage"], "resource_request": found["resource_request_stage"]}
    assert [checked["stage"], checked["resource_request_stage"]] == list(stages.values())
    if hasattr(site, "worker"):
        assert gauges(site, "stage") == (set(stages.items()) if found["stage"] else set())
    problems = [each for each in found["checks"] if each["result"] not in ("ok", "skip")]
    assert all(each["remedy"] for each in problems)
    return status.code, check.code, found["stage"], " ".join(each["detail"] for each in problems)


def gauges(site, name):
    """The labels of the series that are 1."""
    metrics = Metrics(site.worker)
    metrics.ask_nova(NovaBus(site.transport, "nova", 2))
    family = (each for each in metrics.collect() if each.name == f"port_orchestrator_{name}")
    return {tuple(each.labels.values()) for some in family for each in some.samples if each.value}


def members(site, *fields):
    found = json.loads(site.portctl("status", "-f", "json").out)["members"]
    return [tuple(each[name] for name in fields) for each in found]


def test_a_cloud_in_which_all_is_well(well):
    tell(well.client, "fallback", reason="unavailable", servers=2)
    assert verdict(well) == (0, 0, "bind", "")
    found = well.portctl("status", "-f", "json").json
    assert all(each.pop("last_report").endswith("Z") for each in found["members"])
    assert [list(each.values()) for each in found["members"]] == [
        ["worker", well.worker.runner.worker, release(), None, "bind", "up"],
        ["conductor", "ctl1", "1.2.3", "cell1", "bind", "up"],
        ["compute", "a1", "1.2.3", "cell1", "bind", "up"],
    ]
    assert {each["name"]: each["result"] for each in found["checks"]} == dict.fromkeys(
        ["ledger", "bus", "workers", "account", "neutron", "placement", "nova"]
        + ["conductors", "sweep", "stage", "rollout"],
        "ok",
    )
    table = well.portctl("status")
    assert "| conductor | ctl1" in table.out and "last hour: unavailable 2." in table.out
    assert well.portctl("upgrade", "check").out.count("Result: Success") == 2


@pytest.mark.parametrize("exchange", [None, "compute-service"])
def test_novas_own_file_is_enough(alone, exchange):
    alone.configure_as_nova(f"[DEFAULT]\ncontrol_exchange = {exchange}\n" if exchange else "")
    pinged = alone.conductor(answer(), exchange=exchange or "nova")
    assert verdict(alone) == (0, 0, "bind", "")
    checks = {each["name"] for each in alone.portctl("status", "-f", "json").json["checks"]}
    assert checks.isdisjoint({"ledger", "bus", "workers"})
    assert "Fallbacks" not in alone.portctl("status").out
    assert all(each["is_admin"] is False and "auth_token" not in each for each in pinged.contexts)


@pytest.mark.parametrize(
    "words", ["db sync", "db purge --before 2020-01-01", "cleanup pause", "list", "recover"]
)
def test_no_other_command_takes_novas_database_for_the_ledger(alone, words):
    alone.portctl(*words.split()).refused(1, "is Nova's configuration")


def test_the_services_file_names_novas_exchange(site):
    site.configure("[monitoring]\nnova_exchange = other\n[DEFAULT]\ncontrol_exchange = events\n")
    site.conductor(answer(), exchange="other")
    assert site.serve().portctl("status", "-f", "json").json["stage"] == "bind"


def test_each_host_and_setting_that_holds_the_stage_back_is_named(site):
    stock = Holdback(
        name="b1", stage=Stage.COMPUTE, reason="b1 runs stock", only_resource_requests=True
    )
    settings, computes = replace(OURS, holdbacks=(CAP,)), (compute("a1"), compute("b1", None))
    site.conductor(answer(settings=settings, holdbacks=(CAP, stock), computes=computes))
    assert verdict(site.serve())[:3] == (1, 1, "create")
    found = json.loads(site.portctl("upgrade", "check", "-f", "json").out)
    assert [each["name"] for each in found["holdbacks"]] == [CAP.name, "b1"]
    table = site.portctl("upgrade", "check")
    assert (table.out.count("Result: Warning"), "The stage is create" in table.out) == (2, True)
    assert members(site, "version", "stage")[1:] == [
        ("1.2.3", "create"),
        ("1.2.3", "bind"),
        ("stock", "bind"),
    ]


@pytest.mark.parametrize(
    ("rollout", "said"),
    [(Rollout(observe=True), "only observes"), (Rollout(percent=0), "serves no server")],
)
def test_a_rollout_that_serves_nobody_is_no_problem_and_is_not_shown_as_bind(site, rollout, said):
    site.conductor(answer(settings=replace(OURS, rollout=rollout)))
    assert verdict(site.serve()) == (0, 1, "compute", "")
    assert said in site.portctl("status").out


def test_a_rollout_that_names_what_does_not_exist(alone):
    alone.services.routes["/networks"] = 200, {"networks": []}
    alone.conductor(answer(settings=replace(OURS, rollout=Rollout(networks=(MISSING,), percent=0))))
    *outcome, said = verdict(alone)
    assert outcome == [1, 1, "bind"] and f"does not exist: network {MISSING}" in said


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (answer(conductor("ctl2", None)), "Stock nova-conductor runs on ctl2 (cell cell1)"),
        (answer(conductor("ctl2", None, answered=False)), "heartbeats of ctl2 (cell cell1), but"),
        (answer(conductor("ctl2", replace(OURS, holdbacks=(CAP,)))), f"about {CAP.name}: ctl1"),
        (answer(conductor("ctl2", replace(OURS, rollout=Rollout(percent=5)))), "about the rollout"),
        (answer(conductor("ctl2", replace(OURS, cleanup_paused=True))), "paused on ctl2"),
        (answer(settings=replace(OURS, has_credentials=False)), "No conductor can free"),
        (answer(silent_cells=("cell2",)), "of cell cell2 cannot be listed"),
        (
            answer(
                conductor("ctl2", None, "cell2", up=False, answered=False),
                computes=(replace(compute("b1"), cell="cell2"),),
            ),
            "Every conductor of cell cell2 is down",
        ),
    ],
    ids=["stock", "silent", "stage", "rollout", "paused", "sweep", "database", "cell"],
)
def test_what_is_wrong_with_the_conductors_is_named(alone, reply, said):
    alone.conductor(reply)
    found = verdict(alone)
    assert found[:2] == (1, 1) and said in found[3]


def test_a_conductor_that_is_down_is_no_problem_and_not_stock(site):
    down = conductor("ctl2", None, up=False, answered=False)
    pinged = site.conductor(answer(down))
    assert verdict(site.serve()) == (0, 0, "bind", "")
    pinged.answer = answer(down, conductor("ctl3", None))
    assert gauges(site, "stock_conductor") == {("ctl3", "cell1")}


def test_nothing_is_installed(alone):
    alone.conductor(None)
    *outcome, said = verdict(alone)
    assert outcome == [1, 1, "compute"] and "Stock nova-conductor runs on ctl1." in said
    assert members(alone, "name", "version") == [("ctl1", "stock"), ("a1", "unknown")]


@pytest.mark.parametrize("first", [None, IN_A_CELL], ids=["stock", "no API database"])
def test_the_other_hosts_are_asked_if_the_first_cannot_say(alone, first):
    alone.services.hosts["nova-conductor"] = ["ctl0", "ctl1"]
    alone.conductor(first, "ctl0")
    alone.conductor(answer(), only_by_name=True)
    assert verdict(alone) == (0, 0, "bind", "")


def test_with_no_list_of_hosts_the_question_is_asked_again(alone):
    alone.services.hosts["nova-conductor"] = []
    pinged = alone.conductor(None)
    alone.portctl("status")
    assert 2 < len(pinged.contexts) < 10


@pytest.mark.parametrize(
    ("reply", "codes", "said"),
    [(IN_A_CELL, (1, 1), "not known here"), (Answer(settings=OURS), (3, 3), "does not answer")],
)
def test_a_stage_that_cannot_be_learned_is_not_guessed(site, reply, codes, said):
    site.conductor(reply)
    *outcome, problems = verdict(site.serve())
    assert outcome == [*codes, None] and said in problems


def test_when_no_conductor_answers_the_service_is_still_shown(site):
    *outcome, said = verdict(site.serve(), "--timeout", "2")
    assert outcome == [3, 3, None] and said.startswith("None answers on Nova's bus")


def test_a_worker_that_is_away_does_not_hide_novas_part(site):
    site.conductor(answer())
    site.portctl.ledger.touch()
    *outcome, said = verdict(site, "--timeout", "2")
    assert outcome == [3, 3, "bind"]
    assert "The port service does not answer" in said and "It has format none" in said


def test_with_no_bus_the_stage_is_not_known_and_no_ledger_is_made(site):
    site.bus = ""
    site.configure()
    *outcome, said = verdict(site)
    assert outcome == [1, 1, None] and "transport_url is not set" in said
    assert not site.portctl.ledger.exists()


def test_a_cloud_without_nova_shows_the_stage_of_the_services_callers(site, monkeypatch):
    monkeypatch.setattr("orchestrator.clients.nova.Nova.present", lambda _: False)
    site.configure("[upgrade]\nrpc_pin = 1\n")
    found = site.serve().portctl("status", "-f", "json")
    assert (found.code, json.loads(found.out)["stage"]) == (1, "create")


def test_the_services_pin_does_not_cap_nova_and_workers_that_disagree_are_named(well):
    well.configure("[upgrade]\nrpc_pin = 1\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "second")
        well.serve().worker.fleet.announce()
    *outcome, said = verdict(well)
    assert outcome == [1, 1, "bind"] and "disagree about [upgrade] rpc_pin" in said


def test_a_pause_of_the_services_clean_up_warns(well):
    well.client.pause_cleanup("a restore")
    assert verdict(well) == (1, 1, "bind", "The service's clean-up is paused: a restore.")


@pytest.mark.parametrize("fixture", ["well", "alone"])
def test_a_password_that_keystone_no_longer_takes(site, request, fixture):
    if fixture == "alone":
        site.conductor(answer())
    request.getfixturevalue(fixture).services.password = "changed"
    *outcome, said = verdict(site)
    assert outcome == [1, 2, "bind"] and "refused the account of [neutron]" in said


def test_the_roles_of_novas_account_are_checked(alone):
    alone.conductor(answer())
    alone.services.roles.remove("service")
    assert verdict(alone) == (1, 2, "bind", "The account of [neutron] lacks the role service.")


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
    ],
    ids=["role", "extension", "segments", "microversion", "outage"],
)
def test_what_the_cloud_lacks_is_named(well, spoil, codes, said):
    spoil(well.services)
    found = verdict(well)
    assert found[:2] == codes and said in found[3]


def test_a_check_that_is_refused_is_a_failure_not_a_warning(portctl):
    portctl.configure("[upgrade]\nrpc_pin = last\n")
    portctl("upgrade", "check").refused(2, "'last'")


@pytest.mark.parametrize(
    "where", ["orchestrator.cli.status.ask", f"{Fleet.__module__}.Fleet.status"]
)
@pytest.mark.parametrize("error", [KeyError, PermissionError])
def test_an_error_in_the_check_itself_is_a_failure(site, monkeypatch, where, error):
    def fail(*_):
        raise error("hunter2")

    site.bus = ""
    site.configure()
    site.portctl("db", "sync")
    monkeypatch.setattr(where, fail)
    result = site.portctl("upgrade", "check")
    result.refused(2, "INTERNAL")
    assert "hunter2" not in result.err


def test_the_real_services_pass_the_checks(portctl, sandbox):
    def results(more=""):
        portctl.configure(more)
        portctl("db", "sync")
        ran = portctl.bare(
            *("--config-file", sandbox.config_file, "--config-file", portctl.config),
            *("status", "-f", "json"),
        )
        found = {each["name"]: each["result"] for each in json.loads(ran.out)["checks"]}
        return [found[name] for name in ("account", "neutron", "placement", "nova")]

    assert results() == ["ok"] * 4
    assert results("[neutron]\npassword = wrong\n")[0] == "FAIL"
