"""Use our exchange on RabbitMQ as it is, whoever has declared it first.

Every client and every worker declares the exchange, with the durability that its own
[oslo_messaging_rabbit] gives. RabbitMQ refuses a declaration that differs from the first one, and
who is first can change each time the broker starts. oslo.messaging has no option for this, so we
wrap the declaration in the library below it. No other exchange is affected, except
inside `never_declared`.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import amqp

from orchestrator.rpc import wire

_declare = amqp.Channel.exchange_declare
_foreign = contextvars.ContextVar[str | None]("foreign_exchange", default=None)


def _declare_unless_present(channel: Any, exchange: str, *args: Any, **kwargs: Any) -> Any:
    if exchange == _foreign.get():
        return _declare(channel, exchange, *args, **{**kwargs, "passive": True})
    if exchange != wire.EXCHANGE or channel.connection is None:  # The library names a closed one.
        return _declare(channel, exchange, *args, **kwargs)
    # A refusal closes its channel, and the caller's channel may have consumers.
    with channel.connection.channel() as spare, contextlib.suppress(amqp.PreconditionFailed):
        _declare(spare, exchange, *args, **{**kwargs, "nowait": False})
    return None


def accept_as_declared() -> None:
    amqp.Channel.exchange_declare = _declare_unless_present


@contextlib.contextmanager
def never_declared(exchange: str) -> Iterator[None]:
    """Send to another service's exchange only if it exists, and leave its settings alone."""
    accept_as_declared()
    token = _foreign.set(exchange)
    try:
        yield
    finally:
        _foreign.reset(token)
