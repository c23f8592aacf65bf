"""The compute's own first and last task."""

from dataclasses import replace

from flows import debts, survey
from flows.errors import Code, Fault, PortError
from flows.job import Job
from flows.model import Candidate, HandOff, Stage
from flows.shortlist import Shortlist
from flows.tasks import binding
from flows.tasks.base import PortTask


class TakeHandOff(PortTask):
    """Read the handed ports once: one that was deleted, taken or rebound fails the build.

    Its revert releases the ports that this compute made or took. Handed ones are the conductor's.
    """

    def __init__(self, job: Job, given: HandOff) -> None:
        super().__init__(job)
        self.given = given

    def run(self) -> None:
        job, record = self.job, self.job.record
        found = job.insist(job.network.ports, [entry.port.id for entry in record.ports])
        entries = []
        for entry in record.ports:
            port = survey.still_ours(job, entry, found.get(entry.port.id))
            if port.device_id != job.server or port.host not in (entry.port.host, self.given.host):
                raise PortError(Code.PORT_IN_USE, f"Port {port.id} has been detached or rebound.")
            entries.append(replace(entry, seen=port, pinned=bool(port.fixed_ips)))
        # The user may have given one a floating IP while the server had no host to tell.
        brought = survey.with_floating_ips(job, [entry for entry in entries if not entry.owned])
        job.networks.update(
            {
                network.id: network
                for network in self.given.networks
                if all(
                    entry.port.bound
                    and all(network.subnet(ip.subnet_id) for ip in entry.port.fixed_ips)
                    for entry in entries
                    if entry.network_id == network.id
                )
            }
        )
        job.keep(
            replace(
                record.with_ports(*entries, *brought),
                request=replace(record.request, max_stage=Stage.BIND),
            )
        )

    def undo(self, failure: Fault) -> None:
        if not self.given.ports:
            debts.release(self.job, failure)


class BindHere(PortTask):
    """Bind those that are not bound on this host yet. `TakeHandOff` reverts this."""

    def __init__(self, job: Job, target: Candidate) -> None:
        super().__init__(job)
        self.target = target

    def run(self) -> None:
        job, target = self.job, self.target
        job.keep(
            replace(job.record, placed=target).with_ports(
                *(replace(entry, touched=True) for entry in job.ports)
            )
        )
        survey.networks(job, [entry.network_id for entry in job.ports])
        left = [
            entry
            for entry in job.ports
            if entry.port.host != target.host
            or not entry.port.bound
            or entry.port.id in target.profiles
        ]
        if not left:
            return
        spots = Shortlist(job, lambda _: [target]).next().spots
        binding.bind_all(job, left, target, spots)
