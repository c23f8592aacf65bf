"""The project's port quota. Neutron's own check lets simultaneous creates overshoot it."""

from collections.abc import Sequence

from flows.checks.validation import MAX_NICS
from flows.model.errors import Code, PortError
from flows.model.resources import Net
from flows.runtime.context import Run


def ran_out(run: Run) -> bool:
    """Whether the quota has refused this server's last request."""
    earlier = run.unit.found
    return bool(earlier and earlier.failure and earlier.failure.code == Code.OVER_QUOTA)


def check_before(run: Run, networks: Sequence[Net]) -> bool:
    """Refuse unless the quota allows one new port on each of the networks.

    Return whether the quota is so nearly used that simultaneous creates could exceed it.
    """
    left = run.retry.until_deadline(run.network.ports_left, run.record.request.project_id)
    if left is not None and left < len(networks):
        raise refusal(run, networks[max(left, 0)])
    return left is not None and left < len(networks) + MAX_NICS


def check_after(run: Run, network: Net) -> None:
    """Refuse if creates that raced with ours have taken the project over its quota."""
    project = run.record.request.project_id
    if (run.retry.until_deadline(run.network.ports_left, project) or 0) < 0:
        raise refusal(run, network)


def refusal(run: Run, network: Net, detail: str = "") -> PortError:
    return PortError(
        Code.OVER_QUOTA,
        f"The port quota of project {run.record.request.project_id} does not allow another port "
        f"on network {network.label}. Delete unused ports, or ask for a higher quota.",
        detail,
    )
