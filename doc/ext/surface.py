"""List the public surface from the code. `python doc/ext/surface.py` prints surface.txt."""

import dataclasses
import enum
import importlib
import inspect
import json
import re
import textwrap
from pathlib import Path

from alembic.script import ScriptDirectory

from orchestrator import api, compute, conf
from orchestrator.cli import views
from orchestrator.cli.capacity import SUBNET_FIELDS
from orchestrator.cli.commands import COMMANDS
from orchestrator.cli.lifecycle import DRY_RUN_FIELDS
from orchestrator.cli.main import Portctl
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.nova_network import Cells
from orchestrator.conf import nova
from orchestrator.monitoring import metrics
from orchestrator.rpc import endpoint
from orchestrator.store import migrations

DOC = Path(__file__).resolve().parents[1]
KEYSTONEAUTH_GROUPS = ("neutron", "placement", "nova", "identity")
# These methods of Client are internal.
FOR_PORTCTL = ("status", "report_audit", "observations", "cloud_name", "list_records", "get_record")


def commands():
    """Each of portctl's commands: its name, summary and argument parser."""
    app = Portctl()
    for name, (_, summary) in COMMANDS.items():
        yield name, summary, _command(name)(app, None).get_parser(f"portctl {name}")


def _command(name):
    module, _, attribute = COMMANDS[name][0].partition(":")
    return getattr(importlib.import_module(f"orchestrator.cli.{module}"), attribute)


def own_arguments(parser):
    """Without the output options that cliff adds to every command."""
    groups = [group for group in parser._action_groups if "formatter" not in group.title.lower()]
    return [action for group in groups for action in group._group_actions if action.dest != "help"]


def _parameters(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


def lines():
    """One for each thing that a program may rely on, with its arguments, fields or values."""
    for name in api.__all__:
        kind = getattr(api, name)
        if kind is api.Client:
            for method in vars(kind):
                public = not (method.startswith("_") or method in FOR_PORTCTL)
                if public and inspect.isroutine(getattr(kind, method)):
                    yield f"Client.{method}:", _parameters(getattr(kind, method))
        elif issubclass(kind, enum.Enum):
            yield f"{name}:", [each.value for each in kind]
        elif dataclasses.is_dataclass(kind):
            yield f"{name}:", [each.name for each in dataclasses.fields(kind)]
        else:
            yield f"{name}:", _parameters(kind)
    for function in compute.finish, Cloud.from_conf, Cells.gateway, conf.register:
        yield f"{function.__module__}.{function.__qualname__}:", _parameters(function)
    yield "rpc:", list(endpoint.METHODS)
    for group, options in [*conf.list_opts(), *nova.list_opts()]:
        if group not in KEYSTONEAUTH_GROUPS:
            yield f"options [{group}]:", [option.dest for option in options]
    for name, parser in [("", Portctl().parser), *((each[0], each[2]) for each in commands())]:
        yield (
            f"portctl {name}".strip() + ":",
            [
                word
                for action in own_arguments(parser)
                for word in action.option_strings or [action.dest.upper()]
            ],
        )
    yield from _output()
    scripts = ScriptDirectory(migrations.__path__[0]).walk_revisions()
    yield "ledger formats:", sorted(each.revision for each in scripts)


def _output():
    """The names in what portctl prints, and in what a worker sends and serves."""
    for name in COMMANDS:
        if fields := getattr(_command(name), "columns", ()):
            yield f"fields of {name}:", fields
    yield "fields of allocate --dry-run:", DRY_RUN_FIELDS
    yield "fields of capacity --by-subnet:", SUBNET_FIELDS
    port = api.Port(id="", network_id="", project_id="", mac_address="")
    yield "fields of a port:", views.port(api.HandedPort(port=port, owned=True))
    yield "fields of a step:", views.step(api.Step(at=0, name=""))
    # A test holds this sample to what a worker really sends.
    sent = json.loads((DOC / "samples/allocate-end.json").read_text())["payload"]
    payload = sent["port_orchestrator_object.data"]
    yield "notification:", payload
    yield "a notification's port:", payload["ports"][0]
    counted = re.findall(r'PREFIX \+ "(\w+)"', inspect.getsource(metrics))
    yield "metrics:", sorted(each.removesuffix("_total") for each in (*counted, *metrics.SCRAPED))


def text():
    return "".join(
        textwrap.fill(
            " ".join([head, *names]), 96, subsequent_indent="    ", break_on_hyphens=False
        )
        + "\n"
        for head, names in lines()
    )


if __name__ == "__main__":
    print(text(), end="")
