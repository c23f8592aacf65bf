"""The check at start, and the rule that keeps the private names of Nova in one module."""

import ast
import functools
from pathlib import Path

import pytest

from orchestrator.nova import internals, main
from orchestrator.nova.internals import Literal, Method

PACKAGE = Path(internals.__file__).parent


def decorated(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


class Manager:
    def run(self):
        return self._build("s1")

    @decorated
    def _build(self, server, host="anywhere"):
        return [f"{server} on {host}" for state in ("queued", "running") if state.islower()][0]


BUILD = f"{__name__}:Manager._build"


@pytest.mark.parametrize(
    ("expected", "difference"),
    [
        (Method(BUILD, "server, host"), None),
        (Literal(BUILD, "running"), None),
        (Literal(BUILD, "islower"), None),
        (Method(BUILD, "host, server"), "takes (server, host), but (host, server) was expected"),
        (Method(BUILD, "server"), "takes (server, host), but (server) was expected"),
        (Method(f"{BUILD}_it", "server"), "does not exist"),
        (Method("no_such_module:Manager._build", "server"), "does not exist"),
        (Literal(BUILD, "run"), "no longer uses 'run'"),
    ],
)
def test_a_difference_is_named_and_makes_the_drop_in_run_stock(monkeypatch, expected, difference):
    monkeypatch.setattr(internals, "EXPECTED", [expected])
    reason = main.reason_to_run_stock("34.0.1")
    assert reason.endswith(f"{expected.path} {difference}") if difference else reason is None


def test_an_untested_release_runs_stock():
    assert "supports Nova 29 to 34, and this is Nova 340.0.0" in main.reason_to_run_stock("340.0.0")


def test_a_hook_is_checked_only_in_the_releases_that_have_it(monkeypatch):
    hooks = [Method(BUILD, "server", range(29, 31)), Method(BUILD, "server, host", range(31, 35))]
    monkeypatch.setattr(internals, "EXPECTED", hooks)
    run_ours = [each for each in range(28, 36) if not main.reason_to_run_stock(f"{each}.1.0")]
    assert run_ours == [31, 32, 33, 34]


def test_an_override_gets_the_private_name_and_can_call_the_original():
    build = Method(BUILD, "server, host")

    class Ours(Manager):
        @build.override
        def _shout(self, *args):
            return build(self, *args).upper()

    assert Ours().run() == "S1 ON ANYWHERE" and not hasattr(Ours, "_shout")


def test_arguments_are_read_by_name_however_they_were_passed():
    read = Method(BUILD, "server, host").arguments
    assert read("s1", "a1") == read(host="a1", server="s1") == {"server": "s1", "host": "a1"}
    assert read("s1")["host"] == "anywhere"


def test_no_other_module_uses_a_private_name_that_it_does_not_define():
    foreign = []
    for path in PACKAGE.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        own |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
        foreign += [
            f"{path.name}: {ast.unparse(node)}"
            for node in attributes
            if node.attr.startswith("_")
            and not node.attr.endswith("__")
            and not (ast.unparse(node.value) == "self" and node.attr in own)
        ]
    assert foreign == []
