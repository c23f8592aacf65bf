"""A Nova process's link to the port service: its clients, and the threads that keep in touch."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import nova.conf
from nova import rpc
from oslo_log import log

from flows.model import NOVA
from flows.model.errors import PortError
from orchestrator.conf import checks
from orchestrator.conf import nova as options
from orchestrator.periodic import Periodic
from orchestrator.rpc.client import Client

LOG = log.getLogger(__name__)
CONF = nova.conf.CONF
CONF.register_opts(options.OPTIONS, options.GROUP)
OPTIONS = CONF[options.GROUP]

PING_SECONDS = 1.0
UPKEEP_SECONDS = 8.0


class Link:
    def __init__(self) -> None:
        for warning in checks.unknown_in_sections(CONF, options.list_opts()):
            LOG.warning("%s", warning)
        self._answering = False
        self._upkeep = Periodic("A periodic call to the port service")

    @functools.cached_property
    def _client(self) -> Client:  # Made late, as Nova forks its workers after it makes a manager.
        return Client.over(rpc.TRANSPORT, NOVA, wait_if_overloaded=True)

    def client(self, context: Any = None, timeout: float = UPKEEP_SECONDS) -> Client:
        client = replace(self._client, timeout=timeout)
        return client.for_request(context.global_id, context.auth_token) if context else client

    def answering(self) -> bool:
        """Whether to wait for the service. While it is down, each request costs one short ping."""
        if not self._answering:
            try:
                self.client(timeout=PING_SECONDS).ping()
                self._answering = True
            except PortError:
                pass
        return self._answering

    def every(self, seconds: float, action: Callable[[], None]) -> None:
        def noting_silence() -> None:
            try:
                action()
            except PortError as error:
                self._answering &= not error.retryable
                raise

        self._upkeep.every(seconds, noting_silence)

    def stop(self) -> None:
        self._upkeep.stop()
