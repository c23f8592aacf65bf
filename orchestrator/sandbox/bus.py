"""The sandbox's message bus, which needs no broker: ``transport_url = sandbox:///DIRECTORY``.

It is oslo.messaging's RabbitMQ driver over a kombu transport, so messages and errors are serialized
as in a real cloud. A queue is a directory, and a consumer takes a message by renaming its file.
Each queue has a FIFO, its bell, which its consumers keep open and sleep on.

It has no accounts, and it works on one machine. So it opens only a directory that a sandbox made.
"""

import collections
import contextlib
import json
import os
import selectors
import shutil
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

import kombu.transport
import oslo_messaging
from kombu.transport import virtual
from oslo_messaging._drivers import impl_rabbit

from orchestrator.sandbox.spool import Spool


def _is_private(queue: str) -> bool:
    """Whether the queue belongs to one process, and so must go when that process has gone."""
    return queue.startswith("reply_") or "_fanout_" in queue


class Channel(virtual.Channel):
    supports_fanout = True
    events: dict[str, set[Any]] = collections.defaultdict(set)  # For oslo.messaging's on_return.

    @property
    def _spool(self) -> Spool:
        return Spool(Path(os.fsdecode(bytes.fromhex(self.connection.client.virtual_host))))

    def _new_queue(self, queue: str, **_options: Any) -> None:
        with contextlib.suppress(FileExistsError):
            os.mkfifo(self._spool.bells / queue)
        if _is_private(queue):  # Before a sender can find it, and take it for abandoned.
            self.connection.listen(self._spool.bells / queue)
        (self._spool.queues / queue).mkdir(exist_ok=True)

    def _queue_bind(self, exchange: str, key: str, _pattern: str, queue: str) -> None:
        folder = self._bindings(exchange, key)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / queue).touch()

    def _bindings(self, exchange: str, key: str) -> Path:
        """oslo.messaging's keys have no wildcards."""
        return self._spool.bindings / exchange / ("" if exchange.endswith("_fanout") else key)

    def _lookup(self, exchange: str, key: str, default: None = None) -> list[str]:
        with contextlib.suppress(FileNotFoundError):
            return os.listdir(self._bindings(exchange, key)) if exchange else [key]
        return []

    def _put_fanout(self, exchange: str, message: Any, key: str, **_options: Any) -> None:
        for queue in self._lookup(exchange, key):
            if not self._put(queue, message):
                self._delete(queue, exchange, key)

    def _put(self, queue: str, message: Any, **_options: Any) -> bool:
        """Return whether the queue is still there."""
        draft = self._spool.drafts / f"{time.time_ns()}-{uuid.uuid4().hex}"
        draft.write_text(json.dumps(message))
        try:
            draft.rename(self._spool.queues / queue / draft.name)
        except FileNotFoundError:
            draft.unlink()
            return False
        if self._spool.ring(queue) or not _is_private(queue):
            return True
        self._remove(queue)
        return False

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        folder = self._spool.queues / queue
        for name in sorted(os.listdir(folder)):
            try:
                taken = (folder / name).rename(self._spool.drafts / name)
            except FileNotFoundError:  # Another consumer was first.
                continue
            message = json.loads(taken.read_text())
            taken.unlink()
            age_ms = (time.time_ns() - int(name.partition("-")[0])) / 1e6
            if age_ms <= float(message["properties"].get("expiration", "inf")):
                return message
        raise Empty

    def _delete(self, queue: str, exchange: str, key: str, *_more: Any, **_options: Any) -> None:
        (self._bindings(exchange, key) / queue).unlink(missing_ok=True)
        self._remove(queue)

    def _remove(self, queue: str) -> None:
        shutil.rmtree(self._spool.queues / queue, ignore_errors=True)
        (self._spool.bells / queue).unlink(missing_ok=True)

    def basic_consume(self, queue: str, *arguments: Any, **options: Any) -> None:
        self.connection.listen(self._spool.bells / queue)
        super().basic_consume(queue, *arguments, **options)


class Transport(virtual.Transport):
    """Sleeps until a bell rings. kombu's own virtual transports poll."""

    Channel = Channel
    driver_type = driver_name = "sandbox"

    def __init__(self, client: Any, **options: Any) -> None:
        super().__init__(client, **options)
        self._bells = selectors.PollSelector()

    def listen(self, bell: Path) -> None:
        if bell not in (key.data for key in self._bells.get_map().values()):
            fd = os.open(bell, os.O_RDWR | os.O_NONBLOCK)
            self._bells.register(fd, selectors.EVENT_READ, bell)

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        while True:
            with contextlib.suppress(Empty):
                self.cycle.get(self._deliver)
                return
            if not (rung := self._bells.select(timeout)):
                raise TimeoutError
            for key, _events in rung:
                with contextlib.suppress(BlockingIOError):
                    os.read(key.fd, 4096)

    def close_connection(self, connection: Any) -> None:
        super().close_connection(connection)
        for fd in list(self._bells.get_map()):
            os.close(self._bells.unregister(fd).fd)


class Driver(impl_rabbit.RabbitDriver):
    def __init__(self, conf: Any, url: Any, **options: Any) -> None:
        directory = Path("/", url.virtual_host or "")
        if not Spool(directory).exists():
            raise oslo_messaging.InvalidTransportURL(
                url, f"{directory} is not the bus of a running sandbox."
            )
        kombu.transport.TRANSPORT_ALIASES["sandbox"] = f"{__name__}:Transport"
        # The RabbitMQ driver puts the virtual host into a URL of kombu's without quoting it.
        url = oslo_messaging.TransportURL(conf, "kombu+sandbox", f"/{bytes(directory).hex()}")
        super().__init__(conf, url, **options)
