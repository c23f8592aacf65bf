"""Versioned notifications of each operation's start, end and error.

Versions of the payload
    1.0  The first.
"""

import logging
import queue
import socket
import threading
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any

import oslo_messaging
from oslo_config import cfg
from typing_extensions import Self

from flows.model import HandedPort
from flows.model.errors import Code, PortError
from orchestrator.store.rows import Operation

LOG = logging.getLogger(__name__)

VERSION = "1.0"
BACKLOG = 1000
FLUSH_SECONDS = 5.0

Json = dict[str, Any]
Publish = Callable[[str, Json], None]
"""A function that takes the event type and the payload."""


def event(operation: Operation, phase: str) -> tuple[str, Json]:
    outcome = None if phase == "start" else operation.outcome
    result, error = (outcome.hand_off, outcome.error) if outcome else (None, None)
    data = {
        "id": operation.id,
        "kind": operation.kind,
        "server": operation.server,
        "caller": operation.caller,
        "request_id": operation.request_id,
        "started_at": _timestamp(operation.started_at),
        "ended_at": _timestamp(operation.ended_at) if outcome and operation.ended_at else None,
        "project_id": (result.request.project_id or None) if result else None,
        "state": result.state.value if result else None,
        "stage": result.stage.value if result else None,
        "host": result.host if result else None,
        "ports": [_port(each) for each in result.ports] if result else [],
        "debts": len(result.debts) if result else None,
        "error": {"code": error.code, "message": error.message} if error else None,
    }
    return f"port_orchestrator.{operation.kind}.{phase}", {
        "port_orchestrator_object.name": "OperationPayload",
        "port_orchestrator_object.namespace": "port_orchestrator",
        "port_orchestrator_object.version": VERSION,
        "port_orchestrator_object.data": data,
    }


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _port(handed: HandedPort) -> Json:
    port = handed.port
    return {
        "id": port.id,
        "network_id": port.network_id,
        "mac_address": port.mac_address,
        "addresses": [each.ip_address for each in port.fixed_ips],
        "owned": handed.owned,
    }


class Notifications:
    """Sends notifications of a runner's operations from its own thread.

    When the queue is full it drops them, so that no operation has to wait.
    """

    def __init__(self, publish: Publish, backlog: int = BACKLOG) -> None:
        self.dropped = 0
        self._publish, self._backlog = publish, backlog
        self._queue: queue.SimpleQueue[tuple[Operation, str] | None] = queue.SimpleQueue()
        self._lock, self._dropping = threading.Lock(), False
        self._thread = threading.Thread(target=self._send_all, daemon=True)
        self._thread.start()

    @classmethod
    def from_conf(cls, conf: cfg.ConfigOpts) -> Self | None:
        """Return None unless [oslo_messaging_notifications] names a driver."""
        try:
            transport = oslo_messaging.get_notification_transport(conf)
            notifier = oslo_messaging.Notifier(transport, f"port-conductor:{socket.gethostname()}")
        except (oslo_messaging.MessagingException, cfg.Error, ValueError) as error:
            raise PortError(  # The error's text quotes the URL.
                Code.MISCONFIGURED,
                "[oslo_messaging_notifications] transport_url cannot be used. Correct the URL.",
                type(error).__name__,
            ) from None
        if not set(conf.oslo_messaging_notifications.driver) - {"noop"}:
            return None

        def publish(event_type: str, payload: Json) -> None:
            send = notifier.error if event_type.endswith(".error") else notifier.info
            request_id = payload["port_orchestrator_object.data"]["request_id"]
            send({"request_id": request_id}, event_type, payload)

        return cls(publish)

    def started(self, operation: Operation) -> None:
        self._enqueue(operation, "start")

    def ended(self, operation: Operation) -> None:
        self._enqueue(operation, "error" if operation.state == "failed" else "end")

    def close(self, seconds: float = FLUSH_SECONDS) -> None:
        """Send the queued notifications, and wait at most `seconds` for that."""
        self._queue.put(None)
        self._thread.join(seconds)

    def _enqueue(self, operation: Operation, phase: str) -> None:
        with self._lock:
            full = self._queue.qsize() >= self._backlog
            if not full:
                self._queue.put((operation, phase))
            elif not self._dropping:
                LOG.warning(
                    "Notifications are being dropped, because the message bus is too slow. "
                    "Check the message broker."
                )
            self.dropped += full
            self._dropping = full

    def _send_all(self) -> None:
        while item := self._queue.get():
            try:
                self._publish(*event(*item))
            except Exception:
                LOG.exception("A notification was not sent.")
                with self._lock:
                    self.dropped += 1
