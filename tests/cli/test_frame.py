"""What every command shares: help, options, errors and safe text."""

import csv
import io
import json
import os
import subprocess
import sys

import pytest
import yaml

from flows.model.errors import Code, PortError
from orchestrator.cli import exits, text
from orchestrator.cli.commands import COMMANDS
from orchestrator.rpc.client import Client
from tests.cli.harness import finish, start

HOSTILE = "=1+1\x1b[2J\x9b\u202e\nx"
SLOW = {"taskflow", "neutronclient", "oslo_messaging", "openstack", "alembic"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(portctl, name):
    assert f"\n  {name} " in portctl.bare("--help").out
    result = portctl.bare(*name.split(), "--help")
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith(f"usage: portctl {name}")
    assert portctl.bare("help", *name.split()) == result


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "Name a command"),
        ("rele web", "Did you mean release?"),
        ("db", "db sync, db purge"),
        ("show", "SERVER"),
        ("list --bogus\x1b[2J", "--bogus\\x1b[2J"),
        ("list -f xml", "xml"),
        ("list --timeout nan", "nan"),
        ("operation list --limit 0", "--limit"),
        ("history --server a --port b", "not allowed"),
    ],
)
def test_usage_is_exit_2(portctl, words, said):
    portctl(*words.split()).refused(2, said)


def test_an_unknown_column_is_refused_before_any_work(cloud, overlay, allocate):
    allocate("web", overlay, "-c", "hots").refused(2, "hots", "host")
    assert cloud.writes == []


def test_global_options_go_anywhere(portctl):
    option = ["--config-file", portctl.config]
    for words in (["db", "sync", *option], ["db", *option, "sync"], [*option, "db", "sync"]):
        assert portctl.bare(*words, "-f", "json").json["ledger"].endswith(str(portctl.ledger))


def test_a_defect_shows_its_traceback_only_on_request(portctl, monkeypatch):
    monkeypatch.setattr(Client, "list_servers", lambda _self: {}["hunter2"])
    result = portctl("list")
    result.refused(1, "INTERNAL", "--debug")
    assert "hunter2" not in result.err
    assert "Traceback" in portctl("list", "--debug").err


def test_the_operators_detail_is_shown_only_for_the_services_own_faults():
    shown = {code for code in Code if "rack-a" in exits.describe(PortError(code, "No.", "rack-a"))}
    assert shown == {Code.UNAVAILABLE, Code.MISCONFIGURED, Code.CREDENTIALS_REFUSED, Code.REJECTED}


def test_a_hostile_name_stays_text(portctl, cloud, project, allocate):
    network = cloud.add_routed_network(project, {"rack-a": ["10.1.0.0/24"]}, name=HOSTILE)
    assert allocate("web", network).code == 0
    refusal = allocate("other", network, "--host", "b1")
    explained = [portctl("explain", "other", "-f", each).out for each in ("table", "csv", "value")]
    for output in (refusal.err, portctl("show", "web").out, *explained):
        assert output.replace("\n", "").isprintable()
        assert "x1b[2J" in output
    rows = portctl("explain", "other", "-f", "json").json
    assert HOSTILE in rows[0]["detail"]
    assert yaml.safe_load(portctl("explain", "other", "-f", "yaml").out) == rows


def test_csv_holds_no_formula(portctl, overlay, allocate):
    assert allocate("web", overlay, "--host", "@SUM(A1)", "--resource", "VCPU=1").code == 1
    first, _end = csv.DictReader(io.StringIO(portctl("explain", "web", "-f", "csv").out))
    assert first["host"] == "'@SUM(A1)"
    cells = [text.for_format(each, "csv") for each in ("=1", " +1", "-1", "\t=1", -1, "a=1")]
    assert cells == ["'=1", "' +1", "'-1", "\\t=1", -1, "a=1"]


def test_shell_output_expands_nothing(portctl, project, overlay):
    tag = '$HOME `true` \\" x'
    words = ["--project", project, "--nic", f"net-id={overlay.id},tag={tag}", "-f", "shell"]
    script = portctl("allocate", "web", *words).out + 'printf %s "$ports"'
    ports = subprocess.run(["sh"], input=script, capture_output=True, text=True, check=True).stdout
    assert json.loads(ports)[0]["tag"] == tag


@pytest.mark.parametrize(("word", "unwanted"), [("--help", {"oslo_config"}), ("list", set())])
def test_only_what_is_needed_is_imported(portctl, word, unwanted):
    portctl.configure("[neutron]\nauth_type = password\nusername = me\n")
    assert portctl("db", "sync").code == 0
    script = (
        "import sys; from orchestrator.cli.main import main; assert main(sys.argv[1:]) == 0;"
        "print(*sys.modules, file=sys.stderr)"
    )
    words = [sys.executable, "-c", script, word, "--config-file", portctl.config]
    loaded = set(subprocess.run(words, capture_output=True, text=True, check=True).stderr.split())
    assert "cliff" in loaded and not loaded & (SLOW | unwanted)


def test_a_closed_pipe_is_not_worth_a_word():
    reader, writer = os.pipe()
    os.close(reader)
    process = start("--help", stdout=writer)
    os.close(writer)
    result = finish(process)
    assert (result.code, result.err) == (141, "")


def test_a_commands_option_is_not_taken_for_a_command(portctl):
    portctl("-f", "json", "list").refused(2, "'-f' is not an option that can come before")
