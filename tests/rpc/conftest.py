"""A real `port-conductor` on the doubles, behind oslo.messaging's rabbit driver in memory."""

import oslo_messaging
import pytest
from oslo_config import cfg

from flows.model import Nic, Request
from orchestrator import conf as options
from orchestrator import service
from orchestrator.clients.cloud import Cloud
from orchestrator.rpc.client import Client
from tests.doubles import World
from tests.lifecycle.rig import VCPU


class Bus:
    def __init__(self, world, ledger):
        self.world, self.ledger = world, ledger
        self.project = world.add_project()
        self.net = world.add_network(self.project, "10.0.0.0/24", dns_domain="example.org.")
        self.nic = Nic(network_id=self.net.id)
        self.conf = cfg.ConfigOpts()
        options.register(self.conf)
        self.conf([], default_config_files=[], default_config_dirs=[])
        self.conf.set_override("connection", f"sqlite:///{ledger}", "database")
        self.transport = oslo_messaging.get_rpc_transport(self.conf, "kombu+memory:///")
        self.client = Client.over(self.transport, "tests")

    def serving(self, **conductor_options):
        for name, value in conductor_options.items():
            self.conf.set_override(name, value, "conductor")
        return service.serving(self.conf, self.transport)

    def request(self, server="web", **fields):
        return Request(
            server=server, project_id=self.project, nics=(self.nic,), resources=VCPU, **fields
        )

    def ports(self):
        return self.world.ports(self.project)


@pytest.fixture
def idle_bus(monkeypatch, tmp_path):
    """With no worker yet."""
    world = World()
    monkeypatch.setattr(Cloud, "from_conf", lambda *_args, **_options: world)
    made = Bus(world, tmp_path / "ledger.sqlite")
    yield made
    made.transport.cleanup()


@pytest.fixture
def bus(idle_bus):
    with idle_bus.serving() as idle_bus.worker:
        yield idle_bus
