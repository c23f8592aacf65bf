"""The way out, which only goes forward: what cannot be cleaned up now is a debt."""

from taskflow.patterns.linear_flow import Flow

from flows.job import Job
from flows.model import Sighting
from flows.tasks.records import ReleasePorts, Settle


def release(job: Job, sighting: Sighting | None = None) -> Flow:
    return Flow("release").add(ReleasePorts(job, sighting, uncommitted_only=False))


def abandon(job: Job) -> Flow:
    """A release that is safe to send late: it spares a committed or unknown server."""
    return Flow("abandon").add(ReleasePorts(job, None, uncommitted_only=True))


def settle(job: Job, everything: bool = False) -> Flow:
    """What recovery runs when a hold has lapsed or a debt is due."""
    return Flow("settle").add(Settle(job, everything=everything))
