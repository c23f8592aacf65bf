"""Run `test_lifecycle.py` against Nova 20's nova-network, on a RabbitMQ of its own.

    micromamba create -y -p PREFIX -c conda-forge python=3.7 pip
    PREFIX/bin/python -m pip install -r tests/legacy/requirements.txt
    python -m tests.legacy.real_service PREFIX

It runs FlatManager with `fake_network`, which leaves this machine's network alone. Needs Debian's
rabbitmq-server.

It is not part of CI. Placement and the second cell are still doubles, and `multi_host` is tested
only on the double.
"""

import contextlib
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import oslo_messaging
import pytest
from oslo_config import cfg

NOVA_CONF = """\
[DEFAULT]
host = network-node
my_ip = 127.0.0.1
state_path = {root}
transport_url = {url}
use_neutron = false
network_manager = nova.network.manager.FlatManager
fake_network = true
force_dhcp_release = false
firewall_driver = nova.virt.firewall.NoopFirewallDriver
[conductor]
workers = 1
[database]
connection = sqlite:///{root}/nova.sqlite
[api_database]
connection = sqlite:///{root}/api.sqlite
[placement]
auth_type = none
endpoint = {placement}
endpoint_override = {placement}
[oslo_concurrency]
lock_path = {root}
"""


class Versions(BaseHTTPRequestHandler):
    """nova-conductor asks for Placement's versions as it starts, and for nothing more here."""

    def do_GET(self) -> None:
        version = {"id": "v1.0", "status": "CURRENT", "links": [{"rel": "self", "href": ""}]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"versions": [version]}).encode())

    def log_message(self, *args: object) -> None:
        """Keep the tests' output clean."""


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


class RealCell:
    """What the tests need of `double.Cell`."""

    __name__ = "real-nova-network"  # As a pytest plug-in.
    exchange = "nova"

    def __init__(self, prefix: Path, root: Path, stack: contextlib.ExitStack) -> None:
        self._root, self._stack = root, stack
        amqp, erlang, epmd = free_ports(3)
        self.url = f"rabbit://guest:guest@127.0.0.1:{amqp}/"
        versions = stack.enter_context(HTTPServer(("127.0.0.1", 0), Versions))
        threading.Thread(target=versions.serve_forever, daemon=True).start()
        stack.callback(versions.shutdown)
        placement = f"http://127.0.0.1:{versions.server_port}"
        (root / "nova.conf").write_text(
            NOVA_CONF.format(root=root, url=self.url, placement=placement)
        )
        (root / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{amqp}\ndistribution.listener.interface = 127.0.0.1\n"
        )
        self._environment = os.environ | {
            "HOME": str(root),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(epmd),
            "RABBITMQ_CONFIG_FILE": f"{root}/rabbitmq.conf",
            "RABBITMQ_DIST_PORT": str(erlang),
            "RABBITMQ_ENABLED_PLUGINS_FILE": f"{root}/plugins",
            "RABBITMQ_LOG_BASE": str(root),
            "RABBITMQ_MNESIA_BASE": f"{root}/rabbit",
            "RABBITMQ_NODENAME": f"legacy{amqp}@localhost",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }
        self._start("epmd", "-address", "127.0.0.1", "-port", epmd)
        self._wait_for_port(epmd)
        self._start("/usr/lib/rabbitmq/bin/rabbitmq-server")
        conf = "--config-file", root / "nova.conf"
        for database in ("api_db", "db"):
            if self._start(prefix / "bin/nova-manage", *conf, database, "sync").wait():
                raise RuntimeError(f"nova-manage {database} sync failed")
        self._wait_for_port(amqp)
        launcher = Path(__file__).with_name("launcher.py").resolve()
        services = [
            self._start(prefix / "bin/nova-conductor", *conf),
            self._start(prefix / "bin/python", "-I", launcher, *conf, name="nova-network"),
        ]
        transport = oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), self.url)
        stack.callback(transport.cleanup)
        target = oslo_messaging.Target(exchange=self.exchange, topic="network")
        self._client = oslo_messaging.get_rpc_client(transport, target, timeout=5)
        for _ in range(30):
            if any(each.poll() is not None for each in services):
                raise RuntimeError("a service of Nova's has exited")
            with contextlib.suppress(oslo_messaging.MessagingException):
                self._call("validate_networks", networks=None)
                self._client = self._client.prepare(timeout=60)
                return
            time.sleep(1)
        raise TimeoutError("nova-network does not answer")

    def _start(self, *command: object, name: str = "") -> subprocess.Popen:
        with (self._root / f"{name or Path(str(command[0])).name}.log").open("ab") as log:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self._root,
                env=self._environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

        def stop() -> None:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

        self._stack.callback(stop)
        return process

    def _wait_for_port(self, port: int) -> None:
        for _ in range(600):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return
            time.sleep(0.2)
        raise TimeoutError(f"nothing listens on port {port}")

    def _call(self, method: str, **arguments: Any) -> Any:
        return self._client.call({"is_admin": True}, method, **arguments)

    def _sql(self, statement: str, *values: object) -> list[tuple]:
        path = self._root / "nova.sqlite"
        with contextlib.closing(sqlite3.connect(path, timeout=30)) as connection, connection:
            return connection.execute(statement, values).fetchall()

    def add_network(self, cidr: str, project: str | None) -> str:
        network_id = str(uuid.uuid4())
        self._call(
            "create_networks",
            label="private",
            cidr=cidr,
            num_networks=1,
            bridge="br100",
            dns1="192.0.2.53",
            uuid=network_id,
        )
        self._sql("UPDATE networks SET project_id = ? WHERE uuid = ?", project, network_id)
        return network_id

    def add_instance(self, server: str, project: str) -> None:
        self._sql(
            "INSERT INTO instances (uuid, project_id, user_id, display_name, deleted) "
            "VALUES (?, ?, ?, 'test', 0)",
            server,
            project,
            project,
        )
        self._sql("INSERT INTO instance_info_caches (instance_uuid, deleted) VALUES (?, 0)", server)

    @property
    def used(self) -> bool:
        return bool(self._sql("SELECT 1 FROM virtual_interfaces"))

    def addresses(self, server: str) -> list[str]:
        rows = self._sql("SELECT address FROM fixed_ips WHERE instance_uuid = ?", server)
        return sorted(address for (address,) in rows)


def main(prefix: str, *pytest_arguments: str) -> int:
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nova-network-")))
        status = 1
        try:
            cell = RealCell(Path(prefix).resolve(), root, stack)
            tests = str(Path(__file__).with_name("test_lifecycle.py"))
            status = pytest.main([tests, *pytest_arguments], plugins=[cell])
            if not (status or cell.used):
                raise RuntimeError("the tests never reached the real service")
        finally:
            for log in sorted(root.glob("nova-*.log")) if status else ():
                print(f"--- {log.name}\n{log.read_text(errors='replace')[-4000:]}")
        return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
