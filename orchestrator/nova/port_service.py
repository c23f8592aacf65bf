"""The port service as a Nova process sees it: RPC clients, whether it is up, and periodic calls."""

import functools
from collections.abc import Callable
from typing import Any

import nova.conf
from nova import rpc
from oslo_log import log

from flows.model import NOVA
from flows.model.errors import Code, PortError
from orchestrator.clients.cloud import Cloud
from orchestrator.monitoring.rollout import Rollout
from orchestrator.conf import checks
from orchestrator.conf import nova as options
from orchestrator.direct import Direct
from orchestrator.nova.fallbacks import Fallbacks
from orchestrator.nova.health import Health
from orchestrator.periodic import Periodic
from orchestrator.rpc import wire
from orchestrator.rpc.awaited import AwaitingClient
from orchestrator.rpc.client import Client
from orchestrator.rpc.sender import Sender
from orchestrator.system import RealSystem

LOG = log.getLogger(__name__)
CONF = nova.conf.CONF
options.register(CONF)
OPTIONS = CONF[options.GROUP]

SHORT_CALL_SECONDS = 2.0
CALL_SECONDS = 8.0
PERIODIC = "A periodic call to the port service"


class PortService:
    """`before_use` is called before the service counts as up, at start and after each outage."""

    def __init__(self, before_use: Callable[[], None] = lambda: None) -> None:
        for warning in checks.unknown_in_sections(CONF, options.list_opts()):
            LOG.warning("%s", warning)

        def ping() -> None:
            before_use()
            self.client().ping(neutron=True)

        self._health, self.fallbacks = Health(ping), Fallbacks()
        self._periodic = Periodic(PERIODIC)
        self.rollout: Rollout | None = None  # As a worker last told it. It lasts through an outage.

    @functools.cached_property
    def _send(self) -> Sender:  # Created late, because Nova forks after it creates a manager.
        return Sender(rpc.TRANSPORT, wire.LATEST_VERSION)

    @functools.cached_property
    def _cloud(self) -> Cloud:
        return Cloud.from_conf(CONF)

    def client(self, context: Any = None, timeout: float = CALL_SECONDS) -> Client:
        return _for_request(Client(self._send, NOVA, timeout, wait_if_overloaded=True), context)

    def awaiting_client(self, context: Any, timeout: float) -> Client:
        """For a call that writes to Neutron, and that the conductor can do without."""
        return _for_request(
            AwaitingClient(self._send, NOVA, timeout, wait_if_overloaded=True), context
        )

    def direct(self, context: Any) -> Direct:
        return Direct(
            self._cloud.network(context.global_id, context.auth_token),
            self._cloud.placement(context.global_id),
            RealSystem(),
            NOVA,
            OPTIONS.bind_timeout,
        )

    def take_rollout(self, rollout: Rollout) -> None:
        if rollout != self.rollout:
            LOG.info("%s", rollout.describe())
        self.rollout = rollout

    def ping(self) -> None:
        try:
            self.client().ping(neutron=True)
        except PortError as error:
            self.notice(error)
            raise

    def is_up(self) -> bool:
        return self._health.is_up()

    def notice(self, error: PortError) -> None:
        """After an error that may be an outage, the next request first asks if there is one."""
        if error.retryable or error.code is Code.UNSUPPORTED:
            self._health.doubt()

    def every(self, seconds: float, action: Callable[[], None]) -> None:
        def run_and_notice_outage() -> None:
            try:
                action()
            except PortError as error:
                self.notice(error)
                raise

        self._periodic.every(seconds, run_and_notice_outage)

    def stop_periodic_calls(self) -> None:
        self._periodic.stop()
        self._periodic = Periodic(PERIODIC)  # Under eventlet, SIGHUP starts the manager again.


def _for_request(client: Client, context: Any) -> Client:
    return client.for_request(context.global_id, context.auth_token) if context else client
