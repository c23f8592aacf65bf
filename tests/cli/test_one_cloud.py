"""A command acts on the cloud that the user named, or refuses."""

import contextlib

import pytest

from flows.model.clouds import CloudName
from orchestrator.cli import base
from orchestrator.clients.cloud import Cloud
from orchestrator.conductor.queries import Queries
from orchestrator.conf.loading import Configuration
from orchestrator.rpc.client import Client
from orchestrator.rpc.endpoint import Endpoint
from orchestrator.store import schema
from orchestrator.store.database import Database
from tests.doubles import World
from tests.lifecycle.rig import Rig

STAGING = CloudName(url="staging.invalid")


@pytest.fixture
def staging(cloud, monkeypatch):
    """`--os-cloud staging` and OS_CLOUD=staging lead to a second cloud."""
    other = World(seed=1)
    other.name = STAGING

    def from_conf(_conf, os_cloud=None, **_options):
        return other if os_cloud == "staging" else cloud

    monkeypatch.setattr(Cloud, "from_conf", from_conf)
    return other


@pytest.fixture
def web(allocate, overlay):
    assert allocate("web", overlay).code == 0


@pytest.mark.parametrize(
    "words",
    [("release", "web"), ("show", "web"), ("list",), ("db", "purge", "--before", "2999-01-01")],
)
def test_a_ledger_serves_only_its_own_cloud(portctl, cloud, project, web, staging, words):
    portctl(*words, "--os-cloud", "staging").refused(1, "staging.invalid", "doubles.invalid")
    assert len(cloud.ports(project)) == 1


def test_the_variable_names_a_cloud_as_the_option_does(portctl, web, staging, monkeypatch):
    monkeypatch.setenv("OS_CLOUD", "staging")
    portctl("show", "web").refused(1, "OS_CLOUD=staging", "doubles.invalid")
    assert portctl("show", "web", "--os-cloud", "production").code == 0


def test_a_named_cloud_must_be_that_of_the_configurations_account(portctl, web, staging):
    portctl.configure("[neutron]\nauth_type = none\nendpoint_override = http://127.0.0.1:9\n")
    portctl("capacity", "--os-cloud", "staging").refused(3, "--os-cloud staging", "[neutron]")


def test_a_cloud_that_has_a_new_url_gets_its_ledger_back(portctl, cloud, project, web):
    cloud.name = CloudName(url="renamed.invalid")
    portctl("release", "web").refused(1, "renamed.invalid", "--forget-cloud")
    assert portctl("db", "sync", "--forget-cloud").code == 0
    assert (portctl("release", "web").code, cloud.ports(project)) == (0, [])


def test_a_ledger_that_names_no_cloud_is_known_by_its_networks(portctl, web, staging):
    with contextlib.closing(Database(f"sqlite:///{portctl.ledger}")) as database:
        database.write(schema.cloud.delete())  # As after a migration.
    portctl("release", "web", "--os-cloud", "staging").refused(1, "networks", "--forget-cloud")
    assert portctl("db", "sync", "--forget-cloud").code == 0  # Its networks may all be deleted.
    assert portctl("release", "web", "--os-cloud", "staging").code == 0


def test_a_service_with_an_empty_ledger_still_names_its_cloud(portctl, cloud, staging, monkeypatch):
    rig = Rig(cloud)
    server = rig.boot(rig.plain()).server
    with rig.database.transaction() as connection:
        for table in schema.ports, schema.operations, schema.servers:
            connection.execute(table.delete())
    queries = Queries(rig.database, rig.clock, own_cloud=lambda: cloud.name)
    endpoint = Endpoint(queries, lambda: rig.worker)
    bus = Client(lambda *call: endpoint.handle(*call[:3]), "portctl")
    monkeypatch.setattr(Configuration, "has_transport", True)
    monkeypatch.setattr(base.Command, "over_the_bus", lambda _command: bus)
    portctl("release", server, "--os-cloud", "staging").refused(1, "on the bus", "doubles.invalid")
    assert len(rig.ports()) == 1


def test_a_lost_server_with_no_port_is_released_with_its_project(portctl, cloud, project):
    words = "--project", project, "--nic", "none", "--resource", "VCPU=1"
    assert portctl("allocate", "web", *words).code == 0
    database = Database(f"sqlite:///{portctl.ledger}")
    with contextlib.closing(database), database.transaction() as connection:
        connection.execute(schema.servers.delete())
    portctl("release", "web").refused(1, "portctl release --project")
    assert portctl("release", "web", "--project", project).code == 0
    assert cloud.state.allocations == {}
