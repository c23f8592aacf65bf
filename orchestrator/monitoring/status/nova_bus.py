"""Ask Nova's conductors for their status, with the ping that every Nova service answers."""

import logging
from collections.abc import Callable, Sequence

import oslo_messaging
from oslo_context.context import generate_request_id

from flows.model.errors import PortError
from orchestrator.monitoring.nova import KEY, Answer, Question
from orchestrator.monitoring.status.messages import Member, Role
from orchestrator.monitoring.status.nova_checks import Replies
from orchestrator.rpc import exchange, wire

LOG = logging.getLogger(__name__)

STATUS_SECONDS = 20.0  # The conductor asks all the others before it answers.
PING_SECONDS = 3.0
TRIES = 6  # With no list of hosts, each try may reach another conductor.


class NovaBus:
    def __init__(
        self, transport: oslo_messaging.Transport, exchange: str, seconds: float = STATUS_SECONDS
    ) -> None:
        target = oslo_messaging.Target(
            exchange=exchange, topic="conductor", namespace="baseapi", version="1.0"
        )
        self._client = oslo_messaging.get_rpc_client(transport, target, retry=0)
        self._exchange, self._seconds, self._reached = exchange, seconds, False

    def ask(self, services: Callable[[], Sequence[Member]]) -> Replies:
        """Ask until a conductor gives the status. `services` is read if the first does not."""
        replies = Replies()
        answered = self._ping(replies, None, status=True)
        if replies.status or not self._reached:
            return replies
        hosts = sorted(
            {each.name for each in services() if each.role is Role.CONDUCTOR and each.up}
        )
        for host in hosts:
            # A conductor of another cell may be on another bus, so do not wait long for it.
            answer = self._ping(replies, host, status=False)
            if isinstance(answer, Answer) and answer.settings.has_api_database:
                self._ping(replies, host, status=True)
            if replies.status:
                break
        for _ in range(0 if hosts else TRIES - 1):
            if answered and not replies.status:
                answered = self._ping(replies, None, status=True)
        return replies

    def _ping(self, replies: Replies, host: str | None, *, status: bool) -> Answer | bool:
        """Add the reply to `replies`. Return True for a stock conductor's, and False for none."""
        seconds = min(self._seconds, STATUS_SECONDS if status else PING_SECONDS)
        context = {"request_id": generate_request_id(), "is_admin": False}
        client = self._client.prepare(server=host, timeout=seconds)
        try:
            with exchange.never_declared(self._exchange):
                if (
                    not self._reached
                ):  # A first call ignores `retry` while it opens its reply queue.
                    client.cast(context, "ping", arg=None)
                    self._reached = True
                reply = client.call(
                    context, "ping", arg={KEY: wire.encode(Question(status=status))}
                )
            answer = wire.decode(reply[KEY], Answer, "answer") if KEY in reply else None
        except Exception as error:  # kombu's and the sockets' own errors come through as well.
            LOG.debug("Nova's conductor on %s did not answer.", host or "any host", exc_info=True)
            replies.error = error.message if isinstance(error, PortError) else type(error).__name__
            return False
        replies.add(host, answer)
        return answer or True
