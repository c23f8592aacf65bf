"""Send one call over oslo.messaging."""

from collections.abc import Mapping
from typing import Any

import oslo_messaging

from flows.model.errors import Code, PortError
from orchestrator.rpc import exchange, wire

METRICS = "oslo_messaging_metrics"


class Sender:
    def __init__(self, transport: oslo_messaging.Transport) -> None:
        exchange.accept_as_declared()
        target = oslo_messaging.Target(
            exchange=wire.EXCHANGE, topic=wire.TOPIC, version=wire.VERSION
        )
        # By default a send waits for the broker for ever; the client repeats within its deadline.
        self._client = oslo_messaging.get_rpc_client(transport, target, retry=0)
        if METRICS not in transport.conf:  # Up to 17.3, only the global configuration has them.
            from oslo_messaging._metrics.client import oslo_messaging_metrics

            transport.conf.register_opts(oslo_messaging_metrics, METRICS)
        self._reached = False

    def __call__(
        self, method: str, context: Mapping[str, Any], arguments: Mapping[str, Any], seconds: float
    ) -> Mapping[str, Any]:
        try:
            if not self._reached:  # A first call ignores `retry` while it opens its reply queue.
                self._client.cast({}, "ping")
                self._reached = True
            reply: Mapping[str, Any] = self._client.prepare(timeout=seconds).call(
                dict(context), method, **arguments
            )
        except oslo_messaging.RemoteError as error:
            raise PortError(
                Code.UNSUPPORTED,
                f"The port service is too old for the call {method}. Upgrade port-conductor.",
                str(error.exc_type),
            ) from None
        except Exception as error:  # kombu's and the sockets' own errors come through as well.
            raise PortError(
                Code.UNAVAILABLE, "The port service does not answer.", type(error).__name__
            ) from None
        return reply
