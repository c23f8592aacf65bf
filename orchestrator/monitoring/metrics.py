"""A worker's Prometheus metrics and health probe."""

import contextlib
import logging
from collections.abc import Iterator

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from flows.model import Stage
from flows.model.errors import Action, Code, PortError
from orchestrator.clients.cache import Cache
from orchestrator.clients.inventory import Inventory
from orchestrator.conductor.worker import Worker
from orchestrator.monitoring.notifications import Notifications
from orchestrator.monitoring.nova import Fallback
from orchestrator.monitoring.status import cloud_checks, nova_checks
from orchestrator.monitoring.status.messages import STOCK, Member, Role, Status
from orchestrator.monitoring.status.nova_bus import NovaBus
from orchestrator.store import counts
from orchestrator.store.rows import Operation
from orchestrator.tools.planning import addresses

LOG = logging.getLogger(__name__)

PREFIX = "port_orchestrator_"
BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
ADDRESS_SECONDS = 30
"""How long address counts are cached, so that frequent scrapes do not load Neutron."""
NOVA_SECONDS = 30.0

_HOST_FAILURES = {code.value for code in Code if code.action is Action.NEXT_HOST}


class Metrics(Collector):
    """Counts the operations of a runner. The gauges are read at each scrape."""

    def __init__(self, worker: Worker, notifications: Notifications | None = None) -> None:
        self._worker, self._notifications = worker, notifications
        self._addresses: Cache[None, list[Metric]] = Cache(ADDRESS_SECONDS)
        self._nova = Status()
        self.registry = registry = prometheus.CollectorRegistry()
        self._operations = prometheus.Counter(
            PREFIX + "operations", "Operations that ended.", ["kind", "result"], registry=registry
        )
        self._steps = prometheus.Histogram(
            PREFIX + "step_seconds", "Time per step.", ["step"], buckets=BUCKETS, registry=registry
        )
        self._reschedules = prometheus.Counter(
            PREFIX + "reschedules", "Hosts that were given up.", ["cause"], registry=registry
        )
        # A counter that first appears at 1 has not risen, so an alert would miss the first error.
        for kind in worker.runner.graphs:
            for result in ("ok", *Code):
                self._operations.labels(kind, result)
        for cause in ("caller", *sorted(_HOST_FAILURES)):
            self._reschedules.labels(cause)
        registry.register(self)

    def started(self, operation: Operation) -> None:
        """Do nothing: an operation is counted when it ends."""

    def ended(self, operation: Operation) -> None:
        error = operation.outcome.error if operation.outcome else None
        self._operations.labels(operation.kind, error.code if error else "ok").inc()
        if operation.kind == "reschedule":
            self._reschedules.labels("caller").inc()
        for step in operation.steps:
            if step.seconds:  # Only tasks have a duration. The other steps are notes.
                self._steps.labels(step.name).observe(step.seconds)
                if step.host and step.result in _HOST_FAILURES:
                    self._reschedules.labels(step.result).inc()

    def ask_nova(self, bus: NovaBus) -> None:
        """Call this every `NOVA_SECONDS`. Nova can take longer to answer than a scrape may last."""
        cloud, in_nova = self._worker.neutron_cloud, list[Member]()
        with contextlib.suppress(PortError):  # The bus is enough, if our conductor takes the call.
            if cloud and not cloud.nova().present():
                return

        def services() -> list[Member]:
            with contextlib.suppress(PortError):
                if cloud:
                    in_nova.extend(cloud_checks.nova_services(cloud))
            return in_nova

        self._nova = nova_checks.status(bus.ask(services), in_nova)

    def collect(self) -> Iterator[Metric]:
        sources = {"ledger": self._ledger_metrics, "neutron": self._neutron_metrics}
        up = GaugeMetricFamily(
            PREFIX + "source_up", "1 if the source of metrics answered.", labels=["source"]
        )
        for name, read in sources.items():
            try:
                yield from read()
                up.add_metric([name], 1)
            except PortError as error:
                LOG.warning(
                    "The metrics from %s could not be read: %s %s",
                    name,
                    error.message,
                    error.detail,
                )
                up.add_metric([name], 0)
        yield up
        yield from self._nova_metrics()
        if self._notifications:
            yield CounterMetricFamily(
                PREFIX + "notifications_dropped",
                "Notifications that were not handed to the bus.",
                self._notifications.dropped,
            )

    def _ledger_metrics(self) -> list[Metric]:
        debts = self._worker.runner.ledger.debts()
        cleanup = self._worker.runner.pause.status()
        return [
            GaugeMetricFamily(PREFIX + "debts", "Clean-up still to be done.", debts),
            GaugeMetricFamily(
                PREFIX + "cleanup_paused", "1 while clean-up is paused.", cleanup.paused
            ),
            GaugeMetricFamily(
                PREFIX + "undecided_servers",
                "Servers that clean-up keeps, because a guest may use their ports.",
                cleanup.undecided,
            ),
            *self._worker_metrics(),
            *self._count_metrics(),
        ]

    def _nova_metrics(self) -> list[Metric]:
        if not (gate := (nova := self._nova).gate):
            return []
        stage = GaugeMetricFamily(
            PREFIX + "stage", "1 for the stage of Nova's requests.", labels=["ports", "stage"]
        )
        now = {"plain": gate.stage, "resource_request": gate.resource_request_stage}
        for ports, current in now.items():
            for each in Stage:
                stage.add_metric([ports, each.value], each is current)
        stock = GaugeMetricFamily(
            PREFIX + "stock_conductor",
            "1 for a running nova-conductor that is stock, and 0 for any other.",
            labels=["host", "cell"],
        )
        for member in nova.members:
            if member.role is Role.CONDUCTOR:
                stock.add_metric([member.name, member.cell or ""], member.version == STOCK)
        return [stage, stock]

    def _worker_metrics(self) -> list[Metric]:
        _, live = self._worker.fleet.workers()
        refused = GaugeMetricFamily(
            PREFIX + "account_refused",
            "1 while Keystone refuses a worker's account.",
            labels=["worker"],
        )
        for name, row in live.items():
            refused.add_metric([name], row.account.refused)
        workers = GaugeMetricFamily(PREFIX + "workers", "Workers that are running.", len(live))
        return [refused, workers]

    def _count_metrics(self) -> list[Metric]:
        reasons = counts.fallbacks(self._worker.database)
        kinds, audited_at = counts.findings(self._worker.database)
        fallbacks = CounterMetricFamily(
            PREFIX + "fallbacks",
            "Boots and moves of the whole cloud that took stock Nova's path.",
            labels=["reason"],
        )
        for reason in sorted({*(each.value for each in Fallback), *reasons}):
            fallbacks.add_metric([reason], reasons[reason])
        if audited_at is None:
            return [fallbacks]
        findings = GaugeMetricFamily(
            PREFIX + "audit_findings", "Findings of the last published audit.", labels=["kind"]
        )
        for kind, count in kinds.items():
            findings.add_metric([kind], count)
        audited = GaugeMetricFamily(
            PREFIX + "audit_timestamp_seconds", "When that audit was published.", audited_at
        )
        return [fallbacks, findings, audited]

    def _neutron_metrics(self) -> list[Metric]:
        return self._addresses.get(None, self._count_addresses) or []

    def _count_addresses(self) -> list[Metric]:
        if not (account := self._worker.neutron_cloud):
            return []
        cloud = Inventory.of(account)
        networks = cloud.network.networks(cloud.ports.routed_network_ids())
        usage = cloud.ports.usage(networks)
        labels = ["network", "segment", "physical_network", "network_name", "segment_name"]
        free = GaugeMetricFamily(
            PREFIX + "free_addresses", "Unused addresses in the allocation pools.", labels=labels
        )
        total = GaugeMetricFamily(
            PREFIX + "pool_addresses", "All addresses in the allocation pools.", labels=labels
        )
        for network in networks.values():
            by_segment = addresses.by_segment(network, usage)
            for segment in network.segments:
                if count := by_segment.get(segment.id):
                    values = [network.id, segment.id, segment.physical_network or ""]
                    values += [network.name or network.id, segment.name or segment.id]
                    free.add_metric(values, count.free)
                    total.add_metric(values, count.total)
        return [free, total]


def health(worker: Worker) -> tuple[int, str]:
    """Check the ledger and the account. Restarting a worker would not repair Neutron."""
    if worker.fleet.account.refused:
        return 503, "Keystone refuses the account"
    try:
        worker.runner.journal.check_writable()
    except PortError:
        return 503, "the ledger cannot be reached"
    return 200, "ok"
