"""A real worker and portctl on a memory bus, with real clients and a cloud that is a mock."""

import contextlib
import uuid

import pytest

from orchestrator import service
from orchestrator.conf.loading import Configuration
from orchestrator.rpc.client import Client
from orchestrator.rpc.fleet_client import FleetClient
from tests.cli.conftest import own_environment, portctl  # noqa: F401
from tests.fleet.services import PASSWORD, Services


@pytest.fixture
def services():
    with Services.running() as made:
        yield made


class Site:
    def __init__(self, services, portctl, stack):  # noqa: F811
        self.services, self.portctl, self._stack = services, portctl, stack
        self.bus = f"[DEFAULT]\ntransport_url = kombu+memory:///{uuid.uuid4()}\n"
        self.configure()

    def configure(self, more="", password=PASSWORD):
        self.portctl.configure(self.bus + self.services.account(password) + more)

    def serve(self):
        conf = Configuration("port-conductor", [f"--config-file={self.portctl.config}"])
        transport = conf.rpc_transport()
        self._stack.callback(transport.cleanup)
        self.worker = self._stack.enter_context(service.serving(conf, transport))
        self.nova = FleetClient.of(Client.over(transport, "nova"))
        return self


@pytest.fixture
def site(services, portctl):  # noqa: F811
    with contextlib.ExitStack() as stack:
        yield Site(services, portctl, stack)
