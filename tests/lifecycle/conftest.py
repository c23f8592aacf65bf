"""Tests here run on the doubles; those marked `both` run on the sandbox too."""

import re

import pytest

from tests.doubles import World
from tests.lifecycle.rig import Rig

OPERATORS_WORDS = re.compile(r"\b([ab][12]|rack-[ab]|segment)\b(?!:)", re.IGNORECASE)


@pytest.fixture
def world(request):
    return request.getfixturevalue(getattr(request, "param", "doubles"))


@pytest.fixture
def rig(world):
    """Whatever the test did, no tenant heard of a segment or a host, and nothing hit a defect."""
    made = Rig(world)
    yield made
    made.database.close()
    segments = set()
    if isinstance(world, World):
        assert world.state.harm == []
        segments = {each.id for row in world.state.networks.values() for each in row.net.segments}
    for fault in made.faults:
        assert fault["code"] != "INTERNAL"
        if fault["code"] != "INVALID_REQUEST":  # That names what the caller has sent.
            assert not OPERATORS_WORDS.search(fault["message"])
            assert not any(segment in fault["message"] for segment in segments)
