"""The sandbox's message bus, through oslo.messaging."""

import contextlib
import queue
import subprocess
import sys

import oslo_messaging
import pytest
from oslo_config import cfg

from orchestrator.sandbox.polling import poll
from orchestrator.sandbox.spool import Spool

pytestmark = pytest.mark.sandbox

TARGET = oslo_messaging.Target(topic="work")
DOOMED_SERVER = """
import sys, oslo_config.cfg, oslo_messaging as m
transport = m.get_rpc_transport(oslo_config.cfg.ConfigOpts(), sys.argv[1])
m.get_rpc_server(transport, m.Target(topic="work", server="doomed"), []).start()
input()
"""


class Endpoint:
    def __init__(self, name, heard):
        self._name, self._heard = name, heard

    def echo(self, context, value):
        self._heard.put((self._name, value))
        return value

    def fail(self, context):
        raise KeyError("no such thing")


@pytest.fixture
def spool(tmp_path):
    (made := Spool(tmp_path / "my büs")).create()
    return made


@pytest.fixture
def bus(spool):
    """Yield a client, a function that starts a server, and what the servers hear."""
    heard, transport = queue.Queue(), oslo_messaging.get_rpc_transport(cfg.CONF, spool.url)
    with contextlib.ExitStack() as stack:
        stack.callback(transport.cleanup)

        def serve(name):
            target = TARGET(server=name)
            server = oslo_messaging.get_rpc_server(transport, target, [Endpoint(name, heard)])
            server.start()
            stack.callback(server.wait)
            stack.callback(server.stop)

        yield oslo_messaging.get_rpc_client(transport, TARGET, timeout=60), serve, heard


def test_each_call_is_taken_once_and_errors_come_back(bus):
    client, serve, heard = bus
    serve("one"), serve("two")
    assert [client.call({}, "echo", value=number) for number in range(50)] == list(range(50))
    assert heard.qsize() == 50
    with pytest.raises(KeyError, match="no such thing"):
        client.call({}, "fail")


def test_a_fanout_reaches_every_server_and_a_dead_one_collects_nothing(bus, spool):
    client, serve, heard = bus
    with subprocess.Popen([sys.executable, "-c", DOOMED_SERVER, spool.url], stdin=-1) as doomed:
        assert poll(lambda: any(spool.bindings.glob("work_fanout/*")), 60)
        doomed.kill()
    [abandoned] = spool.queues.glob("work_fanout_*")
    serve("one"), serve("two")
    client.prepare(fanout=True).cast({}, "echo", value=1)
    assert {heard.get(timeout=60), heard.get(timeout=60)} == {("one", 1), ("two", 1)}
    assert not abandoned.exists()


def test_a_directory_that_no_sandbox_made_is_refused_and_left_alone(tmp_path):
    with pytest.raises(oslo_messaging.InvalidTransportURL, match="not the bus of a running"):
        oslo_messaging.get_rpc_transport(cfg.CONF, Spool(tmp_path).url)
    assert list(tmp_path.iterdir()) == []
