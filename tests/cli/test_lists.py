"""The filters of list and operation list, and the ledger that they answer from."""

import sqlite3
from contextlib import closing

import pytest

from flows.model import Request


def listed(portctl, *words):
    return [row["server"] for row in portctl(*words, "-f", "json").json]


def test_list_filters_by_host_project_state_and_debt(portctl, cloud, project, overlay, allocate):
    for server, host in {"a": "a1", "b": "b1", "owing": "a2"}.items():
        assert allocate(server, overlay, "--host", host).code == 0
    cloud.add_trunk(next(port for port in cloud.ports(project) if port.host == "a2"))
    assert portctl("release", "owing").code == 1
    other = cloud.add_project()
    with portctl.client("k8s") as client:
        client.prepare(Request(server="pod", project_id=other, mode="none"))
    cases = {
        "--host a1": ["a"],
        "--host a1 --host b1": ["a", "b"],
        f"--project {other.upper()}": ["pod"],
        "--state Prepared --state released": ["owing", "pod"],
        "--debt": ["owing"],
        f"--project {project} --state committed --host b1": ["b"],
        "--debt --host a1": [],
    }
    assert {words: listed(portctl, "list", *words.split()) for words in cases} == cases
    portctl("list", "--state", "active").refused(2, "committed")
    portctl("list", "--project", "shop").refused(1, "PROJECT_NOT_FOUND", "give an account")


@pytest.fixture
def failures(routed, overlay, allocate):
    assert allocate("first", routed, "--host", "a1").code == 0
    assert allocate("full", routed, "--host", "a2").code == 1
    assert allocate("big", overlay, "--resource", "VCPU=9999").code == 1
    assert allocate("last", overlay).code == 0


def test_the_limit_counts_only_the_failures(portctl, failures):
    cases = {
        "--failed": ["full", "big"],
        "--failed --limit 1": ["big"],
        "--error no_free_address --limit 1": ["full"],
        "--failed --server full": ["full"],
        "--error OVER_QUOTA": [],
    }
    assert {words: listed(portctl, "operation", "list", *words.split()) for words in cases} == cases
    portctl("operation", "list", "--error", "NO_HOST").refused(2, "NO_VALID_HOST")
    portctl("operation", "list", "--failed", "--running").refused(2, "not allowed")


@pytest.mark.parametrize("damage", ["substr(record, 1, 50)", "'[]'", "''"])
def test_a_damaged_record_is_listed_with_the_others(portctl, overlay, allocate, damage):
    for server in "abc":
        assert allocate(server, overlay).code == 0
    with closing(sqlite3.connect(portctl.ledger)) as database, database:
        database.execute(f"update servers set record = {damage} where id = 'b'")
    result = portctl("list", "-f", "value", "-c", "server", "-c", "state", "-c", "stage")
    assert result.out.splitlines() == ["a committed bind", "b committed ", "c committed bind"]
    assert result.code == 1 and "record of server b is damaged" in result.err
    assert portctl("list", "--debt", "-f", "value", "-c", "server").out == "b\n"


@pytest.mark.parametrize(
    "words", ["list", "operation list", "show a", "explain a", "history --server a", "recover"]
)
def test_with_no_configuration_no_new_ledger_answers(portctl, cloud, tmp_path, words):
    portctl.config.unlink()
    portctl.bare(*words.split()).refused(1, "There is no ledger at", "--config-file")
    assert not (tmp_path / "state").exists()


def test_the_default_ledger_answers_only_once_it_was_used(portctl, cloud, project):
    portctl.config.unlink()
    assert portctl.bare("db", "sync").code == 0
    portctl.bare("list").refused(1, "the default one is empty")
    assert portctl.bare("allocate", "web", "--project", project, "--nic", "none").code == 0
    assert portctl.bare("release", "web").code == 0
    assert listed(portctl.bare, "list") == []


def test_a_configured_ledger_that_is_new_says_so(portctl):
    first, second = portctl("list"), portctl("list")
    assert (first.code, first.out, second.code, second.out) == (0, "", 0, "")
    assert f"no ledger at {portctl.ledger}" in first.err
    assert second.err.startswith("portctl: The ledger has no servers.") and "new" not in second.err
