"""The port service as a Nova process sees it: RPC clients, whether it is up, and periodic calls."""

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
SHORT_CALL_SECONDS = 2.0
CALL_SECONDS = 8.0


class PortService:
    def __init__(self) -> None:
        for warning in checks.unknown_in_sections(CONF, options.list_opts()):
            LOG.warning("%s", warning)
        self._up = False
        self._periodic = Periodic("A periodic call to the port service")

    @functools.cached_property
    def _client(self) -> Client:  # Created late, because Nova forks after it creates a manager.
        return Client.over(rpc.TRANSPORT, NOVA, wait_if_overloaded=True)

    def client(self, context: Any = None, timeout: float = CALL_SECONDS) -> Client:
        client = replace(self._client, timeout=timeout)
        return client.for_request(context.global_id, context.auth_token) if context else client

    def is_up(self) -> bool:
        """While the service is down, each request costs one short ping and no longer wait."""
        if not self._up:
            try:
                self.client(timeout=PING_SECONDS).ping()
                self._up = True
            except PortError:
                pass
        return self._up

    def every(self, seconds: float, action: Callable[[], None]) -> None:
        def run_and_notice_outage() -> None:
            try:
                action()
            except PortError as error:
                self._up &= not error.retryable
                raise

        self._periodic.every(seconds, run_and_notice_outage)

    def stop_periodic_calls(self) -> None:
        self._periodic.stop()
