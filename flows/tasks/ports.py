"""The tasks that turn a request's NICs into ports."""

from dataclasses import replace

from flows.actions import cleanup, creation
from flows.checks import nics, quota, stages
from flows.model import Stage
from flows.model.record import PortKeys, PortRecord
from flows.runtime.context import Run
from flows.scheduling import needs, sources
from flows.tasks.base import PortTask


class ResolveNics(PortTask):
    """Check the request, choose the stage, and write the ports into the record.

    `OpenRecord` reverts this.
    """

    default_provides = ("ports", "near_quota")

    def apply(self, run: Run, dry_run: bool) -> tuple[PortKeys, bool]:
        if run.record.ports:
            return run.record.port_keys, False
        request = run.record.request
        entries: list[PortRecord] = []
        if stages.choose(run) is not Stage.COMPUTE:
            sources.check_named(run, request.hosts)
            wanted = nics.of_request(run, request, dry_run=dry_run)
            entries = nics.resolve(run, request, wanted, request.subnets)
            if stages.falls_back(run, entries):
                entries = []
        new = [run.reads.networks[entry.network_id] for entry in entries if entry.owned]
        # Neutron's own check is enough for one port, unless this is a dry run. Nova's API has
        # checked the quota already, which is enough unless it has run out since.
        must_check = len(new) > (0 if dry_run else 1) and not run.in_nova
        near_quota = (must_check or (bool(new) and quota.ran_out(run))) and quota.check_before(
            run, new
        )
        needs.usable_segments(run, entries)  # Refuses a full network before anything is written.
        store = run.unit.store_now if entries else run.unit.store_later
        store(replace(run.record, ports=tuple(entries)))
        return run.record.port_keys, near_quota


class CreatePorts(PortTask):
    """Create the ports that the record lists, in parallel.

    The graph's first task reverts this: it deletes them by id, or by their marker if no reply came.
    """

    default_provides = "ports"

    def apply(self, run: Run, ports: PortKeys, near_quota: bool) -> PortKeys:
        creation.create_missing(run, ports)
        entries = run.unit.entries(ports)
        if near_quota:
            quota.check_after(run, run.reads.networks[entries[-1].network_id])
        # A network's QoS policy may be newer than our cache, so the new ports decide the stage.
        if run.kind != "attach" and stages.falls_back(
            run, [each for each in entries if each.owned]
        ):
            cleanup.undo(run, replace(run.record, ports=()), run.record.ports)
            return ()
        return ports
