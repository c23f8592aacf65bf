"""A private RabbitMQ, on free loopback ports and in a temporary directory."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

SERVER = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")  # Debian's wrapper drops our variables.
START_SECONDS = 180


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [str(each.getsockname()[1]) for each in probes]


@contextlib.contextmanager
def running(directory):
    """Yields the host and port."""
    if not SERVER.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("RabbitMQ is missing")
    port, erlang, epmd = _free_ports(3)
    (directory / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = 127.0.0.1:{port}\ndistribution.listener.interface = 127.0.0.1\n"
    )
    environment = {
        **os.environ,
        "HOME": str(directory),
        "RABBITMQ_CONFIG_FILE": f"{directory}/rabbitmq.conf",
        "RABBITMQ_NODENAME": f"test{port}@localhost",
        "RABBITMQ_MNESIA_BASE": f"{directory}/data",
        "RABBITMQ_LOG_BASE": f"{directory}/logs",
        "RABBITMQ_ENABLED_PLUGINS_FILE": f"{directory}/plugins",
        "RABBITMQ_DIST_PORT": erlang,
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        "ERL_EPMD_PORT": epmd,
        "ERL_EPMD_ADDRESS": "127.0.0.1",
    }
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((directory / "log").open("w"))
        for command, listens in ((["epmd"], epmd), ([SERVER], port)):
            process = subprocess.Popen(
                command, env=environment, stdout=log, stderr=log, start_new_session=True
            )
            stack.callback(process.wait)
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
            give_up = time.monotonic() + START_SECONDS
            while not _accepts(listens):
                assert time.monotonic() < give_up, (directory / "log").read_text()
                time.sleep(0.1)
        yield f"127.0.0.1:{port}"


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(port))) == 0
