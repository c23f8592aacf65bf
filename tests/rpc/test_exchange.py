"""Callers and workers whose queues differ in durability share our exchange, on a real RabbitMQ."""

import contextlib
from types import SimpleNamespace

import amqp
import oslo_messaging
import pytest
from oslo_config import cfg

from orchestrator.conf.loading import Configuration
from orchestrator.monitoring.status.nova_bus import NovaBus
from orchestrator.rpc import exchange, wire
from orchestrator.rpc.sender import Sender
from orchestrator.rpc.server import get_server
from orchestrator.service import serving
from tests.cli.harness import finish, start
from tests.fleet.rig import answer, answering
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


KOLLA = """\
[DEFAULT]
transport_url = rabbit://guest:guest@{address}/
[database]
connection = sqlite:///{directory}/ledger.sqlite
[oslo_concurrency]
lock_path = {directory}
[oslo_messaging_rabbit]
use_queue_manager = true
rabbit_quorum_queue = true
rabbit_transient_quorum_queue = true
rabbit_stream_fanout = true
rabbit_qos_prefetch_count = 1
"""


def test_f47_kollas_messaging_section_serves_commands_that_run_at_once(address, channel, tmp_path):
    (config := tmp_path / "kolla.conf").write_text(
        KOLLA.format(address=address, directory=tmp_path)
    )
    conf = Configuration("port-conductor", [f"--config-file={config}"])
    assert conf.warnings == []
    with contextlib.ExitStack() as stack:
        stack.callback((transport := conf.rpc_transport()).cleanup)
        stack.enter_context(serving(conf, transport))
        words = ["--config-file", config, "list", "-f", "json"]
        commands = [start(*words, start_new_session=True) for _ in range(2)]
        assert [finish(each).json for each in commands] == [[], []]


def test_another_exchange_is_still_refused(channel):
    exchange.accept_as_declared()
    channel.exchange_declare("nova", "topic", durable=True)
    with pytest.raises(amqp.PreconditionFailed):
        channel.exchange_declare("nova", "topic", durable=False)


def test_status_neither_creates_nor_changes_novas_exchange(address, channel):
    def transport(*, durable):
        conf = cfg.ConfigOpts()
        conf([], default_config_files=[], default_config_dirs=[])
        made = oslo_messaging.get_rpc_transport(conf, f"rabbit://guest:guest@{address}/")
        conf.set_override("amqp_auto_delete", durable, "oslo_messaging_rabbit")
        conf.set_override("amqp_durable_queues", durable, "oslo_messaging_rabbit")
        stack.callback(made.cleanup)
        return made

    with contextlib.ExitStack() as stack:
        bus = NovaBus(transport(durable=False), "novas")
        assert bus.ask(list).ours is None
        with pytest.raises(amqp.NotFound):
            channel.connection.channel().exchange_declare("novas", "topic", passive=True)
        stack.enter_context(answering(transport(durable=True), answer(), exchange="novas"))
        assert bus.ask(list).ours == answer()
