"""What a Nova process of ours talks to: Neutron and Placement, and the service that listens."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import nova.conf
from nova import baserpc
from nova.conductor import rpcapi
from oslo_config import cfg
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

BRIEF_SECONDS = 2.0
PING_SECONDS = 10


class _Options:
    """oslo.config takes any text on SIGHUP, and raises only when the option is read.

    A typing error must not strand every boot, so the option then keeps the value that it had.
    """

    def __init__(self) -> None:
        self._last: dict[str, Any] = {}
        self._invalid: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        try:
            self._last[name] = CONF[options.GROUP][name]
            self._invalid.discard(name)
        except (cfg.ConfigFileValueError, cfg.ConfigSourceValueError) as error:
            problem = f"[{options.GROUP}] {name} has a value that is not valid. {error}"
            if name not in self._last:
                raise SystemExit(problem) from None
            if name not in self._invalid:
                LOG.error("%s. The option keeps the value that it had.", problem)
                self._invalid.add(name)
        return self._last[name]


OPTIONS = _Options()


class Services:
    def __init__(self, cache_seconds: float) -> None:
        for option in options.OPTIONS:
            getattr(OPTIONS, option.dest)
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
