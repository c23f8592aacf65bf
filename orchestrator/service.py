"""port-conductor: one worker, serving the RPC API until SIGTERM. SIGHUP reloads some options."""

import contextlib
import queue
import signal
import socket
import sys
from collections.abc import Callable, Iterator, Sequence

import oslo_messaging
from oslo_config import cfg
from oslo_log import log

from flows.model.errors import Code, PortError
from orchestrator.conductor import reloading
from orchestrator.conductor.queries import Queries
from orchestrator.conductor.worker import Worker
from orchestrator.conf.loading import Configuration
from orchestrator.monitoring import metrics_server
from orchestrator.monitoring.metrics import NOVA_SECONDS, Metrics, health
from orchestrator.monitoring.notifications import Notifications
from orchestrator.monitoring.status.nova_bus import NovaBus
from orchestrator.periodic import Periodic
from orchestrator.rpc.client import Client
from orchestrator.rpc.endpoint import Endpoint
from orchestrator.rpc.server import get_server
from orchestrator.store.database import Database

LOG = log.getLogger(__name__)

# A slow operation takes two RPC threads: its own, and one for the repeat that waits for it.
SPARE_THREADS = 32  # These are for queries and refusals.
PING_SECONDS = 3.0
LOGIN_SECONDS = 60.0
SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


@contextlib.contextmanager
def _metrics_and_notifications(
    conf: cfg.ConfigOpts, worker: Worker, transport: oslo_messaging.Transport
) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if notifications := Notifications.from_conf(conf):
            stack.callback(notifications.close)
            worker.runner.observers.append(notifications)
        if conf.monitoring.port is not None:
            metrics, address = Metrics(worker, notifications), conf.monitoring.address
            worker.runner.observers.append(metrics)
            port = stack.enter_context(
                metrics_server.serving(
                    metrics.registry,
                    lambda: health(worker),
                    address,
                    conf.monitoring.port,
                )
            )
            LOG.info("Serving /metrics and /healthz on %s port %d.", address, port)
            if not worker.cells:
                bus, asking = (
                    NovaBus(transport, conf.monitoring.nova_exchange),
                    Periodic("Asking Nova"),
                )
                stack.callback(asking.stop)
                asking.every(NOVA_SECONDS, lambda: metrics.ask_nova(bus))
        yield


def _bus_name(conf: cfg.ConfigOpts) -> str:
    """The brokers and the virtual host, without the account."""
    url = oslo_messaging.TransportURL.parse(conf)
    brokers = sorted(f"{each.hostname}:{each.port or ''}".rstrip(":") for each in url.hosts)
    return f"{url.transport}://{','.join(brokers)}/{(url.virtual_host or '').lstrip('/')}"


@contextlib.contextmanager
def serving(conf: cfg.ConfigOpts, transport: oslo_messaging.Transport) -> Iterator[Worker]:
    """Serve while entered. On leaving, take no more calls and wait for those in progress."""
    with contextlib.closing(Database.from_conf(conf)) as database:
        database.ensure_current()
        worker = Worker.from_conf(conf, database)
        hold = conf.conductor.hold_seconds
        queries = Queries(database, worker.runner.system, hold, worker.cloud_name)
        endpoint = Endpoint(queries, lambda: worker)
        server = get_server(transport, endpoint, socket.gethostname())
        with _metrics_and_notifications(conf, worker, transport):
            client = Client.over(transport, "port-conductor", timeout=PING_SECONDS)
            worker.start(ping=client.ping, bus=_bus_name(conf))
            server.start(override_pool_size=2 * conf.conductor.max_operations + SPARE_THREADS)
            try:
                yield worker
            finally:
                server.stop()
                server.wait()
                worker.stop()


def _read(argv: Sequence[str]) -> Configuration:
    conf = Configuration("port-conductor", argv, log.register_options)
    conf.refuse_novas_file()
    return conf


def _reload(conf: Configuration, worker: Worker, argv: Sequence[str]) -> None:
    """The pin comes first, so that an operator can lower it while Keystone is in trouble."""
    try:
        with reloading.no_warnings_about_credentials(conf):
            conf.reload()
    except PortError as error:
        LOG.error("The configuration was not reloaded: %s", error.message)
        return
    for warning in conf.warnings:
        LOG.warning("%s", warning)
    try:
        reloading.use_credentials(worker, _read(argv))
    except PortError as error:
        LOG.error("The options were read again, but the credentials were not: %s", error.message)
        return
    with contextlib.suppress(PortError):  # It is written again in a few seconds.
        worker.fleet.announce()
    LOG.info("The configuration was reloaded.")


def _check_readiness(worker: Worker) -> Callable[[], None]:
    """Return a job that checks the account, and logs when the worker begins to serve."""
    serving = False

    def check() -> None:
        nonlocal serving
        worker.check_account()
        was_serving, serving = serving, not worker.fleet.account.refused
        if serving and not was_serving:
            LOG.info("Worker %s is serving.", worker.runner.worker)

    return check


def _serve(argv: Sequence[str]) -> None:
    conf = _read(argv)
    try:
        log.setup(conf, "port-conductor")
    except (OSError, log.LogConfigError) as error:
        raise PortError(Code.MISCONFIGURED, f"The log cannot be set up: {error}.") from None
    for warning in conf.warnings:
        LOG.warning("%s", warning)
    transport = conf.rpc_transport()
    with serving(conf, transport) as worker:
        # Until now a signal ends the process at once, also while it waits for the broker.
        received: queue.SimpleQueue[int] = queue.SimpleQueue()
        for number in SIGNALS:
            signal.signal(number, lambda number, _frame: received.put(number))
        logins, check = Periodic("The check of the account"), _check_readiness(worker)
        logins.every(LOGIN_SECONDS, check)
        while received.get() == signal.SIGHUP:
            was_refused = worker.fleet.account.refused
            _reload(conf, worker, argv)
            if was_refused:
                check()
        logins.stop()
        LOG.info("Stopping. Waiting for the running operations to end.")
    transport.cleanup()


def main(argv: Sequence[str] | None = None) -> int:
    try:
        _serve(sys.argv[1:] if argv is None else argv)
    except PortError as error:
        print(f"port-conductor: {error.message} {error.detail}".rstrip(), file=sys.stderr)
        return 3 if error.code is Code.UNAVAILABLE else 1
    except (cfg.Error, oslo_messaging.MessagingException) as error:
        print(f"port-conductor: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:  # The worker had not begun to serve yet.
        return 130
    return 0
