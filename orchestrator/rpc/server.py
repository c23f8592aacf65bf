"""Put an endpoint on an oslo.messaging transport."""

import types
from collections.abc import Callable, Mapping
from typing import Any

import oslo_messaging

from orchestrator.rpc import exchange, wire
from orchestrator.rpc.endpoint import METHODS, Endpoint


def get_server(
    transport: oslo_messaging.Transport, endpoint: Endpoint, name: str
) -> oslo_messaging.MessageHandlingServer:
    def method(name: str) -> Callable[..., dict[str, Any]]:
        def dispatch(context: Mapping[str, Any], /, **arguments: Any) -> dict[str, Any]:
            return endpoint.handle(name, context, arguments)

        return dispatch

    exposed = types.SimpleNamespace(
        target=oslo_messaging.Target(version=wire.VERSION),
        **{each: method(each) for each in METHODS},
    )
    exchange.accept_as_declared()
    target = oslo_messaging.Target(exchange=wire.EXCHANGE, topic=wire.TOPIC, server=name)
    return oslo_messaging.get_rpc_server(transport, target, [exposed])
