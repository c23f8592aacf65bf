"""The tasks that check that a host can bind a port on a segment, by binding a temporary port."""

from dataclasses import replace

from flows.actions import port_writes
from flows.model import markers
from flows.model.errors import Code, PortError
from flows.model.resources import FixedIp, Net, NewPort, PortChange, Segment
from flows.runtime.context import Run
from flows.scheduling.segments import Need, SegmentMatcher, Unfit
from flows.tasks.base import PortTask


def _description(run: Run) -> str:
    return f"portctl check-segment --probe {run.id[:8]}"


class BindProbe(PortTask):
    """Create a port and bind it. Provides its VIF type and addresses. Its revert deletes it."""

    default_provides = "result"

    def apply(self, run: Run, network: Net, segment: Segment, host: str) -> str:
        alone = replace(network, segments=(segment,))
        matcher = SegmentMatcher([Need(network=alone)], run.network.free_addresses([network.id]))
        verdict = matcher.fit(frozenset({segment.physical_network or ""}))
        if isinstance(verdict, Unfit):
            raise verdict
        subnets = [key for choice in verdict if choice for key in choice.subnet_ids]
        # A subnet that has service types gives addresses only to ports with one of those owners.
        owners = (
            each for sub in network.subnets if sub.id in subnets for each in sub.service_types
        )
        owner = next((each for each in owners if each.startswith("compute:")), None)
        change = PortChange(
            host=host,
            device_owner=owner or markers.OWNER_PREFIX + "probe",
            fixed_ips=tuple(FixedIp(subnet_id=each) for each in subnets) or None,
        )
        new = NewPort(
            network_id=network.id, project_id=network.project_id, description=_description(run)
        )
        created = run.writes.send(run.network.create_port, new)
        port = run.writes.send(run.network.update_port, created, change)
        port_writes.verify(port, host)
        return f"{port.vif_type}, {', '.join(each.ip_address for each in port.fixed_ips)}"

    def undo(self, run: Run, error: PortError) -> None:
        try:
            run.retry.a_few_times(_delete, run)
        except PortError as cause:
            error.code, error.detail = Code.UNAVAILABLE, cause.detail or cause.message
            error.message = (
                "The probe could not delete its port. Look for a port with the description "
                f"{_description(run)!r}, and delete it."
            )


class DeleteProbe(PortTask):
    """Delete the port. If this fails, the revert of `BindProbe` tries again."""

    cancellable = False

    def apply(self, run: Run) -> None:
        run.retry.a_few_times(_delete, run)


def _delete(run: Run) -> None:
    """Find the port by its description, because the reply to the create may have been lost."""
    for port in run.network.ports_marked(_description(run)):
        run.writes.send(run.network.delete_port, port)
