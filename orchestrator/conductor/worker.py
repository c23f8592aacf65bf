"""One worker: a runner with its gateways, and the threads that renew leases and recover."""

import logging
import os
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

from oslo_config import cfg
from typing_extensions import Self

from flows.model import Stage, markers
from flows.model.clouds import CloudName
from flows.model.errors import Code, PortError
from flows.runtime.context import Settings
from flows.runtime.gateways import Gateways
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.inventory import Inventory
from orchestrator.clients.servers import Servers
from orchestrator.conductor import operations, ownership, recovery, unlisted
from orchestrator.conductor.calls import Context
from orchestrator.conductor.gate import Gate
from orchestrator.conductor.runner import Runner
from orchestrator.monitoring.status.cloud_checks import log_in
from orchestrator.monitoring.status.fleet import WRITE_SECONDS, Fleet
from orchestrator.periodic import Periodic
from orchestrator.store.database import Database
from orchestrator.store.lease import RENEW_SECONDS
from orchestrator.store.reports import Reports
from orchestrator.store.standing import BEAT_SECONDS
from orchestrator.system import RealSystem

if TYPE_CHECKING:
    from orchestrator.clients.nova_network import Cells

LOG = logging.getLogger(__name__)

RECOVERY_SECONDS = 1.0
FIRST_CONTACT_SECONDS = 10.0


@dataclass(frozen=True)
class CloudSite:
    """The `flows.runtime.gateways.Site` of one request."""

    cloud: Cloud
    gate: Gate
    request_id: str

    def stage(self, caller: str, *, resource_request: bool) -> tuple[Stage, str]:
        return self.gate.stage(caller)

    def project_exists(self, project_id: str) -> bool:
        return self.cloud.identity(self.request_id).project_exists(project_id)

    def nova_has(self, server: str) -> bool:
        nova = self.cloud.nova(self.request_id)
        return nova.has(server) or (nova.present() and self._is_migration(server))

    def _is_migration(self, consumer: str) -> bool:
        """Nova can only list its migrations, so ask it only about an allocation of another's."""
        held = self.cloud.placement(self.request_id).allocation(consumer)
        if not held.providers or held.consumer_type == markers.CONSUMER_TYPE:
            return False
        nova = Servers(self.cloud.nova(self.request_id).transport)
        nova.computes()  # It raises if a cell is down. The list would leave that cell out.
        return any(each.id == consumer for each in nova.migrations())


class Worker:
    def __init__(self, runner: Runner, gate: Gate, cloud: Cloud | None = None) -> None:
        self.runner, self.gate, self.cloud = runner, gate, cloud
        self.database = gate.reports.database
        self.recovery = recovery.Recovery(runner)
        self.cells: Cells | None = None  # This is set only with the nova-network backend.
        self.fleet = Fleet(runner, gate)
        self._periodic = Periodic("Background work")
        self._pool = ThreadPoolExecutor(recovery.TAKE_OVER_THREADS + recovery.SETTLE_THREADS)

    @classmethod
    def from_conf(
        cls,
        conf: cfg.ConfigOpts,
        database: Database,
        os_cloud: str | None = None,
        *,
        in_process: bool = False,
    ) -> Self:
        """Build a worker from the configuration.

        Set `in_process` for portctl, whose user wants to learn quickly that a URL is wrong.
        """
        options = conf.conductor
        cloud = Cloud.from_conf(conf, os_cloud, cache_seconds=options.cache_seconds)
        cells = None
        if options.backend == "nova-network":
            from orchestrator.clients.nova_network import Cells  # oslo.messaging is slow to import.

            cells = Cells(conf)
        elif not cloud.has_credentials:
            if in_process or conf.upgrade.require_credentials:
                raise PortError(
                    Code.MISCONFIGURED,
                    "There are no Neutron credentials: set "
                    "[neutron] auth_type and its options, or give --os-cloud.",
                )
            LOG.warning(
                "[neutron] has no credentials, so the callers' computes will create and bind all "
                "ports. Set [upgrade] require_credentials to make this an error."
            )
        else:
            ownership.claim_ledger(database, cloud)
        system = RealSystem(options.max_parallel_ports)
        gate = Gate(
            conf,
            Reports(database),
            system,
            has_credentials=cloud.has_credentials or cells is not None,
        )

        def gateways(context: Context) -> Gateways:
            now = worker.cloud or cloud  # A reload replaces it.
            return Gateways(
                now.network(context.request_id, context.user_token),
                now.placement(context.request_id),
                CloudSite(now, gate, context.request_id),
                cells.gateway(context.request_id) if cells else None,
            )

        settings = Settings(
            max_attempts=options.max_attempts,
            hold_seconds=options.hold_seconds,
            watch_seconds=options.watch_seconds,
            query_aggregates=conf.scheduler.query_placement_for_routed_network_aggregates,
            first_contact_seconds=FIRST_CONTACT_SECONDS if in_process else None,
            is_a_service=not in_process,
        )
        worker: Self = cls(
            Runner(
                database,
                gateways,
                system,
                worker=f"{socket.gethostname()}:{os.getpid()}",
                settings=settings,
                max_operations=options.max_operations,
                in_process=in_process,
                graphs=operations.NOVA_NETWORK if cells else operations.NEUTRON,
            ),
            gate,
            cloud,
        )
        worker.cells = cells
        return worker

    @property
    def neutron_cloud(self) -> Cloud | None:
        """The present cloud, if this worker uses Neutron and has an account for it."""
        return self.cloud if self.cloud and self.cloud.has_credentials and not self.cells else None

    def cloud_name(self) -> CloudName | None:
        return cloud.name if (cloud := self.neutron_cloud) else None

    def check_account(self) -> None:
        if cloud := self.neutron_cloud:
            account = log_in(cloud)
            if cloud is self.cloud:  # Or else a reload has brought other credentials meanwhile.
                self.fleet.note_account(account)

    def use(self, cloud: Cloud) -> None:
        """Use these credentials from now on. A running operation keeps the ones that it has."""
        self.cloud = cloud
        self.gate.has_credentials = cloud.has_credentials or self.cells is not None

    def start(
        self, *, recover: bool = True, ping: Callable[[], object] = lambda: None, bus: str = ""
    ) -> None:
        """Start the heartbeat, the renewal of leases, and recovery.

        `ping` must raise if callers cannot reach any worker. The heartbeat is written only after it
        succeeds. A worker that names its `bus` is listed by `portctl status`.
        """
        self.fleet.bus, self.fleet.bus_answers = bus, True

        def beat() -> None:
            try:
                ping()
            except PortError:
                self.fleet.bus_answers = False
                raise
            self.fleet.bus_answers = True
            self.runner.heartbeat.beat()

        if bus:
            self._periodic.every(WRITE_SECONDS, self.fleet.announce)
            self._periodic.every(unlisted.SECONDS, self.delete_unlisted_ports)
        self._periodic.every(BEAT_SECONDS, beat)
        self._periodic.every(RENEW_SECONDS, self.runner.renew_leases)
        if recover:
            self._periodic.every(RECOVERY_SECONDS, self._recover)

    def delete_unlisted_ports(self) -> None:
        """It has its own thread, because a slow Neutron must not delay a take-over."""
        if cloud := self.neutron_cloud:
            unlisted.delete_reserved_ports(self.runner, Inventory.of(cloud))

    def _recover(self) -> None:
        if not self.runner.draining:
            self.recovery.start_due(self._pool)

    def stop(self) -> None:
        """Accept no more work, and return when the operations of recovery have ended."""
        self.runner.draining = True
        self._pool.shutdown()
        self._periodic.stop()
        self.fleet.leave()
        if self.cells:
            self.cells.close()
