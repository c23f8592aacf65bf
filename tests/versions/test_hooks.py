"""The comparison with Nova's source finds each kind of difference."""

import pytest

from orchestrator.nova import internals
from orchestrator.nova.internals import Literal, Method
from tests.versions import hooks
from tests.versions.source import Source

STOP = "nova.manager:Manager.stop"
FILES = {
    "nova/base.py": """
class Base:
    @decorated
    def stop(self, timeout: Unknown = UNKNOWN):
        return "stopped"
""",
    "nova/manager.py": "from nova import base\nclass Manager(base.Base): pass",
    "orchestrator/nova/ours.py": """
from nova import manager
class Ours(manager.Manager):
    def helper(self): pass
    def stop(self, {ours}): pass
""",
}


@pytest.mark.parametrize(
    ("ours", "expected", "said"),
    [
        ("timeout", [Method(STOP, "timeout"), Literal(STOP, "stopped")], None),
        ("*args", [Method(STOP, "timeout")], None),
        ("", [Method(STOP, "timeout")], "our stop cannot take"),
        ("timeout, more", [Method(STOP, "timeout")], "our stop cannot take"),
        ("timeout", [Method(STOP, "seconds", hidden=True)], "takes (timeout)"),
        ("timeout", [Method(STOP, "timeout", range(34, 35))], "does not declare it"),
        ("timeout", [Method(STOP, "timeout"), Method(f"{STOP}_all", "")], "does not exist"),
        ("timeout", [Method(STOP, "timeout"), Literal(STOP, "ended")], "no longer uses"),
    ],
)
def test_a_difference_is_named(tmp_path, monkeypatch, ours, expected, said):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(ours=ours))
    monkeypatch.setattr(internals, "EXPECTED", expected)
    found = hooks.differences(33, Source(tmp_path), hooks.overrides(tmp_path))
    assert [said in each for each in found] == ([True] if said else [])


def test_our_public_and_private_overrides_are_found():
    paths = {path for path, _ in hooks.overrides()}
    assert {internals.cast_build.path, internals.cold_migrate.path} <= paths
