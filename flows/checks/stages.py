"""The upgrade stage of one request: how much of its work the conductor may do."""

from collections.abc import Sequence
from dataclasses import replace

from flows.model import Stage
from flows.model.record import PortRecord
from flows.runtime.context import Run


def highest(run: Run, cap: Stage, *, resource_request: bool = False) -> tuple[Stage, str]:
    """The highest stage that the gate and the caller allow, and the reason for it."""
    stage, reason = run.retry.until_deadline(
        run.site.stage, run.caller, resource_request=resource_request
    )
    if cap.version < stage.version:
        return cap, f"the caller allows no more than stage {cap}"
    return stage, reason


def choose(run: Run, *, resource_request: bool = False) -> Stage:
    stage, reason = highest(run, run.record.request.max_stage, resource_request=resource_request)
    run.unit.store_later(replace(run.record, stage=stage, stage_reason=reason))
    return stage


def falls_back(run: Run, entries: Sequence[PortRecord]) -> bool:
    """Whether the compute must make these ports, because they need an upgraded compute.

    A stock compute refuses ports with a resource request if the conductor made them. It also
    loses the tag and VLAN of a `direct-physical` port, whose MAC changes when the compute binds it.
    """
    physical = any(entry.seen and entry.seen.vnic_type == "direct-physical" for entry in entries)
    return (physical or _asks_for_resources(run, entries)) and (
        choose(run, resource_request=True) is Stage.COMPUTE
    )


def _asks_for_resources(run: Run, entries: Sequence[PortRecord]) -> bool:
    """Look at each port that exists, and at the network's QoS policy for each that does not."""
    if any(entry.seen and entry.seen.resource_request.groups for entry in entries):
        return True
    networks = {
        each.network_id: run.reads.networks[each.network_id] for each in entries if not each.seen
    }
    return any(
        run.retry.until_deadline(run.network.expected_request, network).groups
        for network in networks.values()
        if network.qos_policy_id
    )
