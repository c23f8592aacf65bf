"""A real worker and portctl on a memory bus, with real clients and a cloud that is a mock."""

import contextlib
import uuid

import pytest

from orchestrator import service
from orchestrator.conf.loading import Configuration
from orchestrator.rpc.client import Client
from tests.cli.conftest import own_environment, portctl  # noqa: F401
from tests.fleet.rig import answering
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

    def configure_as_nova(self, more=""):
        """Its [database] names the file that would be the ledger."""
        self.configure(
            "ovs_bridge = br-int\n[api_database]\nconnection = sqlite://\n"
            "[conductor]\nworkers = 2\n"
            f"[DEFAULT]\nmy_ip = 127.0.0.1\n[port_orchestrator]\nstage = bind\n{more}"
        )

    def _connect(self):
        conf = Configuration("port-conductor", [f"--config-file={self.portctl.config}"])
        self.transport = conf.rpc_transport()
        self._stack.callback(self.transport.cleanup)
        return conf

    def conductor(self, *args, **options):
        self._connect()
        return self._stack.enter_context(answering(self.transport, *args, **options))

    def serve(self):
        self.worker = self._stack.enter_context(service.serving(self._connect(), self.transport))
        self.client = Client.over(self.transport, "tests")
        return self


@pytest.fixture
def site(services, portctl):  # noqa: F811
    with contextlib.ExitStack() as stack:
        yield Site(services, portctl, stack)
