"""A worker's Prometheus metrics and health probe."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any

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

_SEGMENT = "network", "segment", "physical_network", "network_name", "segment_name"
# The help and the labels of each metric that is read at a scrape.
SCRAPED: dict[str, tuple[str, ...]] = {
    "source_up": ("1 if the source of metrics answered.", "source"),
    "notifications_dropped_total": ("Notifications that were not handed to the bus.",),
    "debts": ("Clean-up still to be done.",),
    "cleanup_paused": ("1 while clean-up is paused.",),
    "undecided_servers": ("Servers that clean-up keeps, because a guest may use their ports.",),
    "account_refused": ("1 while Keystone refuses a worker's account.", "worker"),
    "workers": ("Workers that are running.",),
    "fallbacks_total": ("The cloud's boots and moves that took stock Nova's path.", "reason"),
    "audit_findings": ("Findings of the last published audit.", "kind"),
    "audit_timestamp_seconds": ("When that audit was published.",),
    "stage": ("1 for the stage of Nova's requests.", "ports", "stage"),
    "stock_conductor": ("1 for a running nova-conductor that is stock, or else 0.", "host", "cell"),
    "free_addresses": ("Unused addresses in the allocation pools.", *_SEGMENT),
    "pool_addresses": ("All addresses in the allocation pools.", *_SEGMENT),
}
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
        up = {}
        for name, read in ("ledger", self._ledger_metrics), ("neutron", self._neutron_metrics):
            try:
                yield from list(read())  # A source that fails gives none of its metrics.
                up[(name,)] = 1
            except PortError as error:
                cause = f"{error.message} {error.detail}"
                LOG.warning("The metrics from %s could not be read: %s", name, cause)
                up[(name,)] = 0
        yield _metric("source_up", up)
        yield from self._nova_metrics()
        if self._notifications:
            yield _metric("notifications_dropped_total", {(): self._notifications.dropped})

    def _ledger_metrics(self) -> Iterator[Metric]:
        worker = self._worker
        yield _metric("debts", {(): worker.runner.ledger.debts()})
        cleanup = worker.runner.pause.status()
        yield _metric("cleanup_paused", {(): cleanup.paused})
        yield _metric("undecided_servers", {(): cleanup.undecided})
        _, live = worker.fleet.workers()
        yield _metric("account_refused", {(name,): live[name].account.refused for name in live})
        yield _metric("workers", {(): len(live)})
        counted = counts.fallbacks(worker.database)
        reasons = sorted({*(each.value for each in Fallback), *counted})
        yield _metric("fallbacks_total", {(reason,): counted[reason] for reason in reasons})
        kinds, audited_at = counts.findings(worker.database)
        if audited_at is not None:
            yield _metric("audit_findings", {(kind,): count for kind, count in kinds.items()})
            yield _metric("audit_timestamp_seconds", {(): audited_at})

    def _nova_metrics(self) -> Iterator[Metric]:
        if gate := (nova := self._nova).gate:
            now = {"plain": gate.stage, "resource_request": gate.resource_request_stage}
            stages = {(ports, each.value): each is now[ports] for ports in now for each in Stage}
            yield _metric("stage", stages)
            conductors = (each for each in nova.members if each.role is Role.CONDUCTOR)
            stock = {(each.name, each.cell or ""): each.version == STOCK for each in conductors}
            yield _metric("stock_conductor", stock)

    def _neutron_metrics(self) -> list[Metric]:
        return self._addresses.get(None, self._count_addresses) or []

    def _count_addresses(self) -> list[Metric]:
        if not (account := self._worker.neutron_cloud):
            return []
        cloud = Inventory.of(account)
        networks = cloud.network.networks(cloud.ports.routed_network_ids())
        usage, free, total = cloud.ports.usage(networks), {}, {}
        for network in networks.values():
            by_segment = addresses.by_segment(network, usage)
            for segment in network.segments:
                if count := by_segment.get(segment.id):
                    names = network.name or network.id, segment.name or segment.id
                    labels = network.id, segment.id, segment.physical_network or "", *names
                    free[labels], total[labels] = count.free, count.total
        return [_metric("free_addresses", free), _metric("pool_addresses", total)]


def _metric(name: str, values: Mapping[Any, float]) -> Metric:
    """Each key of `values` is a tuple, with a value for each label."""
    text, *labels = SCRAPED[name]
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(PREFIX + name, text, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def health(worker: Worker) -> tuple[int, str]:
    """Check the ledger and the account. Restarting a worker would not repair Neutron."""
    if worker.fleet.account.refused:
        return 503, "Keystone refuses the account"
    try:
        worker.runner.journal.check_writable()
    except PortError:
        return 503, "the ledger cannot be reached"
    return 200, "ok"
