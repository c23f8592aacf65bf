import pytest

from flows.model.resources import Net
from flows.runtime import gateways
from tests.doubles import Builder


@pytest.fixture
def project(world: Builder) -> str:
    return world.add_project()


@pytest.fixture
def network(world: Builder) -> gateways.Network:
    return world.network()


@pytest.fixture
def placement(world: Builder) -> gateways.Placement:
    return world.placement()


@pytest.fixture
def plain(world: Builder, project: str) -> Net:
    return world.add_network(project, "10.0.0.0/24")
