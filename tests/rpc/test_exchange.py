"""Callers and workers whose queues differ in durability share our exchange, on a real RabbitMQ."""

import contextlib
from types import SimpleNamespace

import amqp
import oslo_messaging
import pytest
from oslo_config import cfg

from orchestrator.rpc import exchange, wire
from orchestrator.rpc.sender import Sender
from orchestrator.rpc.server import get_server
from tests.rpc import broker

QUORUM, DURABLE, PLAIN = "rabbit_quorum_queue = true", "amqp_durable_queues = true", ""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with broker.running(tmp_path_factory.mktemp("rabbit")) as running:
        yield running


@pytest.fixture
def channel(address):
    with amqp.Connection(address) as connection:
        yield (opened := connection.channel())
        opened.exchange_delete(wire.EXCHANGE)
        for queue in (wire.TOPIC, f"{wire.TOPIC}.worker"):
            opened.queue_delete(queue)


@pytest.mark.parametrize(
    ("nova", "worker"), [(QUORUM, PLAIN), (PLAIN, QUORUM), (f"{DURABLE}\namqp_auto_delete = 1", "")]
)
@pytest.mark.parametrize("nova_is_first", [True, False])
def test_a_call_is_answered(address, channel, tmp_path, nova, worker, nova_is_first):
    def transport(settings):
        (path := tmp_path / "bus.conf").write_text(f"[oslo_messaging_rabbit]\n{settings}")
        conf = cfg.ConfigOpts()
        conf([], default_config_files=[str(path)], default_config_dirs=[])
        made = oslo_messaging.get_rpc_transport(conf, f"rabbit://guest:guest@{address}/")
        stack.callback(made.cleanup)
        return made

    with contextlib.ExitStack() as stack:
        novas = transport(nova)
        send = Sender(novas)
        if nova_is_first:
            target = oslo_messaging.Target(exchange=wire.EXCHANGE, topic=wire.TOPIC)
            oslo_messaging.get_rpc_client(novas, target, retry=0).cast({}, "ping")
        echo = SimpleNamespace(handle=lambda method, *_: {"method": method})
        server = get_server(transport(worker), echo, "worker")
        server.start()
        stack.callback(server.wait)
        stack.callback(server.stop)
        assert send("ping", {}, {}, 60) == {"method": "ping"}


def test_another_exchange_is_still_refused(channel):
    exchange.accept_as_declared()
    channel.exchange_declare("nova", "topic", durable=True)
    with pytest.raises(amqp.PreconditionFailed):
        channel.exchange_declare("nova", "topic", durable=False)
