"""Nova marks a disabled compute with a trait. We use such a host only if the caller names it."""

import pytest

from flows.model import Constraints
from flows.model.resources import RequestGroup
from flows.model.traits import DISABLED_TRAIT
from tests.doubles import World

CPU = {"VCPU": 1}
GROUP = RequestGroup(id="port", resources={"NET_BW_EGR_KILOBIT_PER_SEC": 1})


@pytest.fixture
def disabled(world, placement):
    """The provider of a1, which is disabled."""
    provider = placement.host_provider("a1")
    if isinstance(world, World):
        world.state.providers[provider].traits |= {DISABLED_TRAIT}
        yield provider
        return
    call, path = placement.transport.call, f"/resource_providers/{provider}/traits"
    before = call("GET", path).body
    call("PUT", path, body={**before, "traits": [*before["traits"], DISABLED_TRAIT]})
    yield provider
    call("PUT", path, body={**call("GET", path).body, "traits": before["traits"]})


@pytest.mark.parametrize("wanted", [Constraints(), Constraints(groups=(GROUP,))])
def test_a_disabled_host_is_a_candidate_only_if_it_is_named(placement, disabled, wanted):
    assert {each.host for each in placement.candidates(CPU, wanted)} == {"a2", "b1", "b2"}
    assert [each.host for each in placement.candidates(CPU, wanted, in_tree=disabled)] == ["a1"]
