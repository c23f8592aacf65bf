"""No new write to Neutron or Placement can go around the rule of evidence unnoticed."""

import ast
from pathlib import Path

from flows.actions import evidence
from flows.model.errors import Code
from tests.doubles import World
from tests.lifecycle.rig import Rig, die

ROOT = Path(__file__).parents[2]
DESTROYS = {
    "activate_binding",
    "deallocate",
    "delete_allocation_for_instance",
    "delete_binding",
    "delete_port",
    "remove_address",
    "replace",
    "update_port",
}
# Each of these checks its own evidence first, or runs only while its caller waits.
OUTSIDE_THE_ENGINE = ("tools/audit/", "nova/", "tools/planning/probe.py", "sandbox/")


def direct_writes(source):
    """The calls of a gateway's write. Under the rule it is passed to `send`, and not called."""
    return [
        ast.unparse(node.func)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr in DESTROYS
        and (node.func.attr != "replace" or "placement" in ast.unparse(node.func))
        and any(word in ast.unparse(node.func.value) for word in ("network", "placement", "client"))
    ]


def test_the_service_writes_only_through_the_guard():
    assert direct_writes("run.network.delete_port(port)") == ["run.network.delete_port"]
    found = {
        str(path.relative_to(ROOT)): direct_writes(path.read_text())
        for package in ("flows", "orchestrator")
        for path in (ROOT / package).rglob("*.py")
        if not str(path.relative_to(ROOT / package)).startswith(OUTSIDE_THE_ENGINE)
    }
    assert {name: calls for name, calls in found.items() if calls} == {}


def test_the_guard_refuses_background_work_that_has_no_sign(monkeypatch):
    rig = Rig(World())
    rig.world.after("create_port", die)
    rig.crash(rig.client.allocate, rig.request(rig.plain()))
    monkeypatch.setattr(evidence, "_judge_take_over", lambda *args: evidence.Verdict.PROCEED)
    writes = len(rig.world.writes)
    rig.wait(1)
    assert len(rig.world.writes) == writes
    assert rig.client.list_operations()[0].outcome.error.code == Code.INTERNAL
