"""A Nova process's link to the port service: its clients, and the threads that keep in touch."""

import functools
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import nova.conf
from nova import rpc
from oslo_log import log

from flows.errors import PortError
from flows.model import NOVA
from orchestrator.conf import nova as options
from orchestrator.rpc.client import Client

LOG = log.getLogger(__name__)
CONF = nova.conf.CONF
CONF.register_opts(options.OPTIONS, options.GROUP)
OPTIONS = CONF[options.GROUP]

PING_SECONDS = 1.0
UPKEEP_SECONDS = 8.0


class Link:
    def __init__(self) -> None:
        self._answering = False
        self._stopped = threading.Event()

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
        """Nova's periodic tasks share one thread and may start a minute late; these may not."""

        def loop() -> None:
            warned = False
            while True:
                try:
                    action()
                    warned = False
                except PortError as error:
                    self._answering &= not error.retryable
                    if not warned:
                        LOG.warning(
                            "The port service did not take a periodic call: %s", error.message
                        )
                    warned = True
                except Exception:
                    LOG.exception("A periodic task of port-orchestrator failed.")
                if self._stopped.wait(seconds):
                    return

        threading.Thread(target=loop, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
