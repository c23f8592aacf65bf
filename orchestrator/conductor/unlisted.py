"""Delete the callers' reserved ports that no record lists, however late they were created."""

import contextlib

from flows.model import markers
from flows.model.errors import PortError
from flows.reconcile.apply import apply
from flows.reconcile.facts import Facts, Work
from flows.reconcile.findings import Kind
from flows.reconcile.plan import plan
from flows.reconcile.record_drift import SURVEY
from orchestrator.clients.inventory import Inventory
from orchestrator.conductor.runner import Runner

SECONDS = 600.0


def delete_reserved_ports(runner: Runner, cloud: Inventory) -> None:
    """A record is stored before its port is created, so the ports must be read first."""
    for port in cloud.network.ports_marked(markers.RESERVED):
        server = port.device_id
        is_callers = server and port.device_owner.startswith(markers.OWNER_PREFIX)
        with contextlib.suppress(PortError):  # The next round tries again.
            if is_callers and not runner.journal.running_on(server):
                record = runner.ledger.get(server)
                facts = Facts(server=server, record=record, ports=(port,), work=Work(kind=SURVEY))
                for finding in plan(facts, [Kind.UNLISTED_PORT]):
                    if not finding.kept:
                        apply(cloud.run(server), facts, finding)
