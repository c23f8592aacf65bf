"""A ledger belongs to one cloud. A worker with the account of another must not use it."""

from flows.model.errors import Code, PortError
from orchestrator.clients.cloud import Cloud
from orchestrator.store.database import Database
from orchestrator.store.ledger import Ledger
from orchestrator.store.owner import Owner

SAMPLE = 50
ADVICE = (
    "Give each cloud its own [database] connection. If this is the same cloud, run "
    "`portctl db sync --forget-cloud`."
)


def claim_ledger(database: Database, cloud: Cloud) -> None:
    """Raise if the ledger is another cloud's. Otherwise it is this one's from now on."""
    owner = Owner(database)
    if name := owner.name():
        if not cloud.is_named(name):
            raise PortError(
                Code.MISCONFIGURED,
                f"The ledger {database.name} belongs to the cloud at {name}, but the account is "
                f"for {cloud.name}. {ADVICE}",
            )
        return
    # A ledger of an earlier format names no cloud, but its servers are on that cloud's networks.
    records = [] if owner.is_forgotten() else Ledger(database).page(limit=SAMPLE)
    networks = {entry.network_id for record in records for entry in record.ports if entry.seen}
    if networks and not cloud.network().revisions(networks):
        raise PortError(
            Code.MISCONFIGURED,
            f"The ledger {database.name} has servers on networks that the cloud at {cloud.name} "
            f"does not have. {ADVICE}",
        )
    owner.set(cloud.name)
