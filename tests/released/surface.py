"""Describe the public surface as JSON, with its defaults and limits, and compare two of them."""

import dataclasses
import enum
import inspect
import operator
import pkgutil
import re
import runpy
from importlib import metadata

import msgspec

from orchestrator import api
from tests.released import ROOT, lost

FUNCTIONS = (
    "orchestrator.compute:finish",
    "orchestrator.conf:register",
    "orchestrator.clients.cloud:Cloud.from_conf",
    "orchestrator.clients.nova_network:Cells.gateway",
)
KEYSTONEAUTH_GROUPS = ("neutron", "placement", "nova", "identity")


def entry_points(group):
    found = metadata.distribution("port-orchestrator").entry_points.select(group=group)
    return {each.name: each for each in found}


def portctl():
    return pkgutil.resolve_name(entry_points("console_scripts")["portctl"].module).Portctl()


def _plain(value):
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=str))


def parameters(function):
    """A class's are those of its constructor, which for a dataclass are its fields."""
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    factories = {each.name: each.default_factory for each in fields}
    described = {}
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        facts = described[each.name] = {"kind": each.kind.name}
        if each.kind is not each.KEYWORD_ONLY:
            facts["position"] = position
        if callable(factory := factories.get(each.name)):
            facts["default"] = _plain(factory())
        elif each.default is not each.empty:
            facts["default"] = _plain(each.default)
        elif each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            facts["required"] = True
    return described


def _members(kind):
    """Public methods with their parameters, and public properties."""
    ours = [base for base in kind.__mro__ if base.__module__ not in ("builtins", "enum")]
    return {
        name: {"parameters": parameters(member)} if inspect.isroutine(member) else {}
        for base in ours
        for name, declared in vars(base).items()
        if not name.startswith("_")
        if inspect.isroutine(member := getattr(kind, name, None)) or isinstance(declared, property)
    }


def _python():
    described = {name: {"parameters": parameters(pkgutil.resolve_name(name))} for name in FUNCTIONS}
    for name in api.__all__:
        kind = getattr(api, name)
        if inspect.isclass(kind) and issubclass(kind, enum.Enum):
            described[name] = {"values": {each.name: each.value for each in kind}}
        elif inspect.isclass(kind):
            described[name] = {"parameters": parameters(kind), "members": _members(kind)}
    return described


def _option(option):
    kind = option.type
    pattern = getattr(kind, "regex", None)
    return {
        "type": type(kind).__name__,
        "default": _plain(option.default),
        "required": option.required,
        "min": getattr(kind, "min", None),
        "max": getattr(kind, "max", None),
        "regex": getattr(pattern, "pattern", pattern),
        "choices": dict.fromkeys(getattr(kind, "choices", None) or (), True),
    } | {flag: True for flag in ("mutable", "secret") if getattr(option, flag)}


def _options():
    """In keystoneauth's groups, only the options with a default: the rest are the library's."""
    return {
        f"{namespace} [{group}] {option.dest}": _option(option)
        for namespace, entry in entry_points("oslo.config.opts").items()
        for group, options in entry.load()()
        for option in options
        if group not in KEYSTONEAUTH_GROUPS or option.default
    }


def _arguments(parser):
    """Of the options that cliff adds to every command, only the format."""
    described, position = {}, 0
    for group in parser._action_groups:
        for action in group._group_actions:
            if "formatter" in group.title.lower() and action.dest != "formatter":
                continue
            facts = {
                "action": type(action).__name__,
                "nargs": action.nargs,
                "default": _plain(action.default),
                "choices": dict.fromkeys(action.choices or (), True),
                "required": action.required,
            }
            position += not action.option_strings
            described |= dict.fromkeys(action.option_strings or [f"word {position}"], facts)
    return described


def _commands():
    app = portctl()
    described = {"": {"parameters": _arguments(app.parser)}}
    for name, entry in app.command_manager:
        if name not in ("help", "complete"):
            command = entry.load()(app, None)
            described[name] = {
                "parameters": _arguments(command.get_parser(name)),
                "fields": dict.fromkeys(getattr(command, "columns", ()), True),
            }
    return described


def _listed():
    """The names that the manual lists, RPC methods, notifications and metrics among them."""
    text = runpy.run_path(str(ROOT / "doc/ext/surface.py"))["text"]()
    entries = (entry.partition(":") for entry in re.split(r"\n(?! )", text.strip()))
    return {head: dict.fromkeys(names.split(), True) for head, _, names in entries}


def describe():
    return {
        "python": _python(),
        "errors": {code.value: {"status": code.status, "action": code.action} for code in api.Code},
        "options": _options(),
        "programs": {
            name: callable(entry.load()) for name, entry in entry_points("console_scripts").items()
        },
        "portctl": _commands(),
        "listed": _listed(),
    }


def broken(old, new):
    """Each way in which a program that was written for `old` could fail on `new`."""
    return lost(_widened(old, new), new) + list(_newly_required(old, new))


def _widened(old, new):
    """`old` without the demands that `new` has relaxed."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return old
    kept = {key: _widened(value, new.get(key)) for key, value in old.items()}
    if old.get("required") is True and not new.get("required"):
        del kept["required"]
    for limit, wider in ("min", operator.lt), ("max", operator.gt):
        if isinstance(was := old.get(limit), int | float) and (
            new.get(limit) is None or wider(new[limit], was)
        ):
            del kept[limit]
    return kept


def _newly_required(old, new, path=""):
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            yield from _newly_required(old[key], value, f"{path}/{key}")
        elif isinstance(value, dict) and value.get("required") is True:
            yield f"{path}/{key} is new and has no default"
