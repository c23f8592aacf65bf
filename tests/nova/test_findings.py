"""A server with no live row counts as deleted only if Nova's databases prove it."""

import pytest

from orchestrator.nova.decisions.findings import InstanceMapping, without_live_row
from orchestrator.nova.verdicts import Finding

IN_CELL1, NO_CELL = InstanceMapping("cell1", False), InstanceMapping(None, False)
CASES = {
    "empty databases": (None, [], [], Finding()),
    "an empty cell": (IN_CELL1, [], [], Finding()),
    "a deleted row": (IN_CELL1, ["cell1"], ["cell2"], Finding(deleted=True)),
    "a deleted row with no mapping": (None, ["cell1"], [], Finding(deleted=True)),
    "that, while a cell is down": (None, ["cell1"], ["cell2"], Finding(unanswered=True)),
    "moved to a cell that is down": (IN_CELL1, ["cell2"], ["cell1"], Finding(unanswered=True)),
    "soft-deleted in a cell that is down": (
        InstanceMapping("cell1", True),
        [],
        ["cell1"],
        Finding(unanswered=True),
    ),
    "deleted before it had a cell": (InstanceMapping(None, True), [], [], Finding(deleted=True)),
}


@pytest.mark.parametrize(("mapping", "deleted", "silent", "finding"), CASES.values(), ids=CASES)
def test_what_the_databases_prove(mapping, deleted, silent, finding):
    found = without_live_row(mapping, deleted_in=set(deleted), silent=set(silent), requested=False)
    assert found == finding


def test_a_server_that_waits_for_the_scheduler_is_known_by_its_build_request():
    found = without_live_row(NO_CELL, deleted_in=set(), silent=set(), requested=True)
    assert found == Finding(requested=True)
