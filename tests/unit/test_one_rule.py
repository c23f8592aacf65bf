"""A destructive write is made only by a running graph or by the reconciler's `apply`."""

import ast
from pathlib import Path

import pytest

from flows.model.errors import Code
from flows.reconcile import operations
from tests.doubles import World
from tests.lifecycle.rig import Rig, die

ROOT = Path(__file__).parents[2]
DESTROYS = {
    "activate_binding",
    "deallocate",
    "delete_binding",
    "delete_port",
    "link_floating_ip",
    "update_port",
    # Those of Nova's own clients.
    "deallocate_for_instance",
    "delete_allocation_for_instance",
    "delete_port_binding",
    "put_allocations",
    "remove_provider_tree_from_instance_allocation",
    "unbind_ports",
}
GATEWAYS = ("orchestrator.clients", "orchestrator.sandbox")  # The sandbox runs the services.
GRAPHS = (
    "flows.operation",  # It runs the graphs.
    "flows.tasks",
    "flows.nova_network.tasks",
    "flows.nova_network.allocation",
)
APPLY = ("flows.reconcile.apply", "flows.reconcile._repairs")


def sources():
    for package in ("flows", "orchestrator"):
        for path in (ROOT / package).rglob("*.py"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            if not name.startswith(GATEWAYS):
                yield name, ast.parse(path.read_text())


def is_write(node, modules=()):
    """Whether the node names a gateway's destructive method, or makes such a request itself."""
    if isinstance(node, ast.Constant):
        return node.value in ("PUT", "DELETE")
    if not isinstance(node, ast.Attribute) or ast.unparse(node.value) in modules:
        return False
    return node.attr in DESTROYS or ast.unparse(node).endswith("placement.replace")


def imported(tree):
    """For each name that a module imports, its full name."""
    return {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }


def writers(modules):
    """Each function or class that can reach a write without going through a graph or `apply`."""
    uses, found = {}, set()
    for module, tree in modules.items():
        names = imported(tree)
        for definition in tree.body:
            key = f"{module}.{getattr(definition, 'name', '')}"
            for node in ast.walk(definition):
                if is_write(node, names):
                    found.add(key)
                if isinstance(node, ast.Name | ast.Attribute):
                    first, dot, rest = ast.unparse(node).partition(".")
                    target = names.get(first, f"{module}.{first}") + dot + rest
                    uses.setdefault(key, set()).add(target)
    while more := {
        key
        for key, targets in uses.items()
        if key not in found
        and any(each in found and not each.startswith((*GRAPHS, *APPLY)) for each in targets)
    }:
        found |= more
    return found


def strays(modules):
    """`flows.actions` has the writes that both share."""
    allowed = (*GRAPHS, *APPLY, "flows.actions.", "flows.nova_network.addresses.")
    return {each for each in writers(modules) if not each.startswith(allowed)}


def test_only_the_graphs_and_apply_can_reach_a_destructive_write():
    assert strays(dict(sources())) == set()


@pytest.mark.parametrize(
    "planted",
    [
        "def f(cloud, port): cloud.network().delete_port(port)",
        "def f(pool, network, ports): pool.map(network.delete_port, ports)",
        "def f(cloud): cloud.placement.replace([])",
        "def f(tasks): tasks.report_client.delete_allocation_for_instance(None, 'id')",
        "def f(transport): transport.call('DELETE', '/ports/id')",
        "from flows.actions import cleanup\ndef f(run): cleanup.release(run)",
        "from flows.actions.port_writes import hand_back\ndef f(run): hand_back(run, None)",
    ],
)
@pytest.mark.parametrize("module", ["orchestrator.nova.new", "orchestrator.tools.new"])
def test_a_new_way_round_is_noticed(module, planted):
    known = {name: tree for name, tree in sources() if name.startswith("flows.actions")}
    assert strays(known | {module: ast.parse(planted)}) == {f"{module}.f"}


def test_every_write_passes_the_guard():
    for module, tree in sources():
        calls = [each for each in ast.walk(tree) if isinstance(each, ast.Call)]
        sent = [each.args[0] for each in calls if "writes.send" in ast.unparse(each.func)]
        modules = imported(tree)
        writes = [each for each in ast.walk(tree) if is_write(each, modules)]
        assert [ast.unparse(each) for each in writes if each not in sent] == [], module


def test_the_guard_refuses_background_work_that_the_reconciler_has_not_allowed(monkeypatch):
    rig = Rig(World())
    rig.world.after("create_port", die)
    rig.crash(rig.client.allocate, rig.request(rig.plain()))
    monkeypatch.setattr(operations, "_take_over", lambda *args: True)
    writes = len(rig.world.writes)
    rig.wait(1)
    assert len(rig.world.writes) == writes
    assert rig.client.list_operations()[0].outcome.error.code == Code.INTERNAL
