"""Which boots bind on the compute."""

import pytest

from orchestrator.nova.conductor.gap import Asked, why_bind_on_compute


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        (Asked(server_group=True), "server group"),
        (Asked(numa_topology=True), "NUMA"),
        (Asked(pci_devices=True), "PCI"),
        (Asked(hints={"different_host": ["web-1"]}), "hint"),
        (Asked(filters=["ComputeFilter", "IoOpsFilter"]), "filter"),
    ],
)
def test_a_boot_that_depends_on_claims_binds_on_the_compute(asked, said):
    assert said in why_bind_on_compute(asked)


def test_any_other_boot_binds_in_the_conductor():
    asked = Asked(hints={"colour": ["red"]}, filters=["ServerGroupAntiAffinityFilter"])
    assert why_bind_on_compute(asked) is None
