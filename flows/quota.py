"""The project's port quota. Neutron's own check lets simultaneous creates overshoot it."""

from collections.abc import Sequence

from flows.errors import Code, PortError
from flows.facts import Net
from flows.job import Job
from flows.validation import MAX_NICS


def check_before(job: Job, networks: Sequence[Net]) -> None:
    """Refuse unless there is room for one new port on each."""
    left = job.insist(job.network.ports_left, job.record.request.project_id)
    if left is not None and left < len(networks):
        raise refusal(job, networks[max(left, 0)])
    job.near_quota = left is not None and left < len(networks) + MAX_NICS


def check_after(job: Job) -> None:
    """Refuse if creates that raced with ours have taken the project over its quota."""
    project = job.record.request.project_id
    if job.near_quota and (job.insist(job.network.ports_left, project) or 0) < 0:
        raise refusal(job, job.networks[job.ports[-1].network_id])


def refusal(job: Job, network: Net, detail: str = "") -> PortError:
    return PortError(
        Code.OVER_QUOTA,
        f"The port quota of project {job.record.request.project_id} allows no port on network "
        f"{network.label}.",
        detail,
    )
