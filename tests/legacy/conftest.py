"""A conductor with the nova-network backend, and the cells that it talks to."""

import itertools
import uuid
from collections.abc import Iterator

import pytest
from oslo_config import cfg

from flows.model import Nic, Request
from orchestrator import compute
from orchestrator import conf as options
from orchestrator.clients.cloud import Cloud
from orchestrator.conductor.queries import Queries
from orchestrator.conductor.worker import Worker
from orchestrator.rpc.client import Client
from orchestrator.rpc.endpoint import Endpoint
from orchestrator.store.database import Database
from tests.doubles import World
from tests.legacy.double import Cell
from tests.lifecycle.rig import serve_since_yesterday, serve_until

_PREFIXES = (f"10.{number // 250}.{number % 250}" for number in itertools.count(1))


class Rig:
    """Hosts b1 and b2 are in the cell `west`, and all others in `cell`."""

    def __init__(self, cell, west: Cell, database: Database, world: World) -> None:
        self.cell, self.west, self.database, self.world = cell, west, database, world
        self.project = uuid.uuid4().hex
        self.conf = cfg.ConfigOpts()
        options.register(self.conf)
        self.conf([], default_config_files=[])
        self.conf.set_override("backend", "nova-network", "conductor")
        self.set(transport_url=cell.url, exchange=cell.exchange, cell=[f"b?,c* {west.url}"])
        self.set(read_timeout=20)
        self.worker = Worker.from_conf(self.conf, database)
        self.system = self.worker.runner.system
        endpoint = Endpoint(Queries(database, self.system), lambda: self.worker)
        self.client = Client(lambda *call: endpoint.handle(*call[:3]), "test", timeout=600)
        self.cells = self.worker.cells
        self._real_now, self._skipped = self.system.now, 0.0
        self.system.now = lambda: self._real_now() + self._skipped
        self.system.sleep = lambda seconds: self.skip(10 * seconds)  # For fewer polls.
        serve_since_yesterday(database, self.system.now())

    def skip(self, seconds: float) -> None:
        self._skipped += seconds
        serve_until(self.database, self.system.now())

    def set(self, **values) -> None:
        for name, value in values.items():
            self.conf.set_override(name, value, "nova_network")

    def network(self, bits: int = 28, project: str | None = None) -> tuple[str, str]:
        """Its id, and its first three octets."""
        prefix = next(_PREFIXES)
        return self.cell.add_network(f"{prefix}.0/{bits}", project or self.project), prefix

    def request(self, *nics: str | Nic, hosts=("a1", "a2"), **fields) -> Request:
        server = str(uuid.uuid4())
        for cell in (self.cell, self.west):
            cell.add_instance(server, self.project)
        return Request(
            server=server,
            project_id=self.project,
            nics=tuple(Nic(network_id=each) if isinstance(each, str) else each for each in nics),
            hosts=hosts,
            resources={"VCPU": 1},
            **fields,
        )

    def finish(self, given):
        return compute.finish(self.world, given, nova_network=self.cells.gateway())


def addresses(hand_off) -> list[str]:
    return sorted(ip.ip_address for each in hand_off.ports for ip in each.port.fixed_ips)


@pytest.fixture(scope="package")
def cells(request: pytest.FixtureRequest) -> Iterator[tuple]:
    """kombu has one memory bus for a process, so the second cell is on the fake driver."""
    real = request.config.pluginmanager.get_plugin("real-nova-network")
    exchange = "nova" if real else f"nova-{uuid.uuid4()}"
    cell, west = real or Cell("kombu+memory:///", exchange, "a2"), Cell("fake:///", exchange)
    yield cell, west
    west.close()
    if not real:
        cell.close()


@pytest.fixture
def rig(cells, monkeypatch: pytest.MonkeyPatch) -> Iterator[Rig]:
    world, database = World(), Database("sqlite://")
    world.has_credentials = False
    monkeypatch.setattr(Cloud, "from_conf", lambda *args, **kwargs: world)
    database.sync()
    for cell in cells:
        if isinstance(cell, Cell):
            cell.calls.clear()
            cell.hooks.clear()
    made = Rig(*cells, database, world)
    yield made
    made.worker.stop()
    database.close()
