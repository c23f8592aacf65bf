"""The upgrade stage of one request: how much of its work the conductor may do."""

from collections.abc import Sequence
from dataclasses import replace

from flows.job import Job
from flows.model import Stage
from flows.record import PortRecord


def choose(job: Job, *, resource_request: bool = False) -> Stage:
    """Put the highest stage that the gate and the caller allow in the record."""
    stage, reason = job.insist(job.site.stage, job.caller, resource_request=resource_request)
    cap = job.record.request.max_stage
    if cap.version < stage.version:
        stage, reason = cap, f"the caller allows no more than stage {cap}"
    job.keep(replace(job.record, stage=stage, stage_reason=reason))
    return stage


def falls_back(job: Job, entries: Sequence[PortRecord]) -> bool:
    """Whether these ports are the compute's after all: a stock one refuses a resource request."""
    return _asks_for_resources(job, entries) and choose(job, resource_request=True) is Stage.COMPUTE


def _asks_for_resources(job: Job, entries: Sequence[PortRecord]) -> bool:
    """A port that exists says so itself. For one that does not, its network's policy does."""
    if any(entry.seen and entry.seen.resource_request.groups for entry in entries):
        return True
    networks = {each.network_id: job.networks[each.network_id] for each in entries if not each.seen}
    return any(
        job.insist(job.network.expected_request, network).groups
        for network in networks.values()
        if network.qos_policy_id
    )
