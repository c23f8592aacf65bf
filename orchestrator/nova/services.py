"""What a Nova process of ours talks to: Neutron and Placement, and the service that listens."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import nova.conf
from nova import baserpc
from nova.conductor import rpcapi
from oslo_log import log

from flows.runtime import patience
from orchestrator.clients.cloud import Cloud
from orchestrator.conf import checks
from orchestrator.conf import nova as options
from orchestrator.monitoring.nova import KEY, Answer, Question
from orchestrator.nova.listener import Listener
from orchestrator.rpc import wire

LOG = log.getLogger(__name__)
CONF = nova.conf.CONF
options.register(CONF)
OPTIONS = CONF[options.GROUP]

BRIEF_SECONDS = 2.0
PING_SECONDS = 10


class Services:
    def __init__(self, cache_seconds: float) -> None:
        for warning in checks.unknown_in_sections(CONF, options.list_opts()):
            LOG.warning("%s", warning)
        self.listener, self._cache_seconds = Listener(), cache_seconds

    @functools.cached_property
    def cloud(self) -> Cloud:  # Created late, because Nova forks after it creates a manager.
        return Cloud.from_conf(CONF, cache_seconds=self._cache_seconds)


@contextlib.contextmanager
def briefly() -> Iterator[None]:
    """For a read that stock Nova does not make, and that a request can do without."""
    with patience.applied(patience.Patience(lambda: BRIEF_SECONDS, lambda: True)):
        yield


def ask_conductor(context: Any, question: Question, host: str | None = None) -> Answer | None:
    """Ping a conductor on the context's bus. None if it is stock. Raises if it does not answer."""
    client = baserpc.BaseAPI(rpcapi.RPC_TOPIC).client
    if bus := context.mq_connection:
        client.transport = bus
    call = client.prepare(server=host, timeout=PING_SECONDS, retry=0).call
    reply = call(context, "ping", arg={KEY: wire.encode(question)})
    return wire.decode(reply[KEY], Answer, "answer") if KEY in reply else None
