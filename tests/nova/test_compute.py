"""What a compute does with a server's ports."""

import pytest

from flows.model.errors import Code
from flows.model.resources import RequestGroup
from orchestrator.nova.compute import decisions as compute
from tests.nova.samples import error


@pytest.mark.parametrize(
    "code", [Code.BINDING_FAILED, Code.UNAVAILABLE, Code.NO_FREE_ADDRESS, Code.DEADLINE_EXCEEDED]
)
def test_a_failure_that_another_host_may_not_have_reschedules(code):
    assert compute.reschedules(error(code))


@pytest.mark.parametrize("code", [Code.PORT_NOT_FOUND, Code.PORT_IN_USE, Code.OVER_QUOTA])
def test_a_failure_that_every_host_would_have_aborts(code):
    assert not compute.reschedules(error(code))


def test_a_revert_drops_only_the_physical_networks_that_the_source_lacks():
    required = {"CUSTOM_PHYSNET_A", "CUSTOM_PHYSNET_B", "CUSTOM_VNIC_TYPE_NORMAL"}
    assert compute.traits_for_revert(required, {"CUSTOM_PHYSNET_A"}) == {
        "CUSTOM_PHYSNET_A",
        "CUSTOM_VNIC_TYPE_NORMAL",
    }


def test_a_revert_finds_the_groups_that_the_source_does_not_hold():
    groups = [
        RequestGroup(id=name, resources={"BW": 5}, required=(trait,))
        for name, trait in (("other-network", "B"), ("held", "A"), ("one-too-many", "A"))
    ]
    held = {"root": {"VCPU": 1}, "bridge": {"BW": 5}}
    assert compute.providers_that_hold(groups, held, lambda _: {"A"}) == {"held": ["bridge"]}
