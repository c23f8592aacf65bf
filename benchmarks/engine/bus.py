"""oslo.messaging's RabbitMQ driver on kombu's memory transport, with no broker."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any
from unittest import mock

import oslo_messaging
from kombu.transport import memory
from oslo_config import cfg

from orchestrator.rpc.client import Client
from orchestrator.rpc.endpoint import Endpoint
from orchestrator.rpc.server import get_server

IDLE_SECONDS = 0.05


@contextlib.contextmanager
def _waiting_not_spinning() -> Iterator[None]:
    """Left alone, each consumer polls without a pause, and takes a core that a socket would not."""
    arrival, seen, sent, put = threading.Condition(), threading.local(), 0, memory.Channel._put

    def put_and_wake(*args: Any, **kwargs: Any) -> None:
        nonlocal sent
        put(*args, **kwargs)
        with arrival:
            sent += 1
            arrival.notify_all()

    def wait(_seconds: float) -> None:
        with arrival:
            if getattr(seen, "sent", None) == sent:
                arrival.wait(IDLE_SECONDS)
            seen.sent = sent

    with (
        mock.patch.object(memory.Channel, "_put", put_and_wake),
        mock.patch("kombu.transport.virtual.base.sleep", wait),
    ):
        yield


@contextlib.contextmanager
def serving(endpoint: Endpoint, caller: str) -> Iterator[Client]:
    with _waiting_not_spinning():
        transport = oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), "kombu+memory:///")
        server = get_server(transport, endpoint, "benchmark")
        server.start()
        try:
            yield Client.over(transport, caller)
        finally:
            server.stop()
            server.wait()
            transport.cleanup()
