"""A worker as `port-conductor` builds it, on the doubles, with meters on its database."""

import contextlib
import ipaddress
import tempfile
import uuid
from collections.abc import Iterator
from typing import Any
from unittest import mock

import sqlalchemy as sa
from oslo_config import cfg

from flows.model import Nic, Request
from flows.model.resources import Net
from orchestrator import conf as options
from orchestrator.clients.cloud import Cloud
from orchestrator.conductor.queries import Queries
from orchestrator.conductor.worker import Worker
from orchestrator.rpc.client import Client
from orchestrator.rpc.endpoint import Endpoint
from orchestrator.store.database import Database
from tests.doubles import World

CALLER = "benchmark"


class Meter:
    """Counts statements, and the commits of transactions that wrote."""

    def __init__(self, engine: sa.Engine) -> None:
        self.statements = self.commits = 0
        self._wrote = False
        sa.event.listen(engine, "before_cursor_execute", self._execute)
        sa.event.listen(engine, "commit", self._commit)

    def _execute(self, _connection: object, _cursor: object, statement: str, *_: object) -> None:
        verb = statement.split(None, 1)[0]
        self.statements += verb != "BEGIN"
        self._wrote |= verb in ("INSERT", "UPDATE", "DELETE")

    def _commit(self, _connection: object) -> None:
        self.commits += self._wrote
        self._wrote = False


def configuration(*files: str) -> cfg.ConfigOpts:
    conf = cfg.ConfigOpts()
    options.register(conf)
    conf([], default_config_files=list(files), default_config_dirs=[])
    return conf


@contextlib.contextmanager
def ledger(url: str | None = None) -> Iterator[Database]:
    with tempfile.TemporaryDirectory() as directory:
        conf = configuration()
        conf.set_override("connection", url or f"sqlite:///{directory}/ledger.sqlite", "database")
        with contextlib.closing(Database.from_conf(conf)) as database:
            database.sync()
            yield database


def endpoint_of(worker: Worker, database: Database) -> Endpoint:
    return Endpoint(Queries(database, worker.runner.system), lambda: worker)


def request(project: str, network_id: str, nics: int = 1) -> Request:
    return Request(
        server=str(uuid.uuid4()),
        project_id=project,
        nics=(Nic(network_id=network_id),) * nics,
        resources={"VCPU": 1, "MEMORY_MB": 64},
    )


class Rig:
    """A cloud with one routed network, whose hosts are dealt out over its racks."""

    def __init__(self, database: Database, hosts: int = 4, segments: int = 2) -> None:
        self.database, self.world = database, World(hosts={})
        self.world.logging = False
        for index in range(hosts):
            self.world.add_host(
                f"host-{index}",
                f"rack-{index % segments}",
                resources={"VCPU": 10**6, "MEMORY_MB": 10**9},
            )
        self.project = self.world.add_project()
        cidrs = ipaddress.ip_network("10.0.0.0/8").subnets(new_prefix=18)
        self.network: Net = self.world.add_routed_network(
            self.project, {f"rack-{index}": [str(next(cidrs))] for index in range(segments)}
        )
        with mock.patch.object(Cloud, "from_conf", return_value=self.world):
            self.worker = Worker.from_conf(configuration(), database)
        self.endpoint = endpoint_of(self.worker, database)
        self.client = Client(self._send, CALLER)  # Encodes and decodes, but uses no bus.

    def _send(self, method: str, context: Any, arguments: Any, _seconds: float) -> dict[str, Any]:
        return self.endpoint.handle(method, context, arguments)

    def request(self, nics: int = 1) -> Request:
        return request(self.project, self.network.id, nics)
