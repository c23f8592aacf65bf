"""The tasks that add one NIC to a running server, or take one away."""

from dataclasses import replace

from flows import claims, constraints, debts, rights, shortlist, survey
from flows.errors import Code, Fault, PortError
from flows.job import Job
from flows.model import Candidate, Nic
from flows.record import PortRecord
from flows.shortlist import Shortlist
from flows.tasks import binding, following, nics
from flows.tasks.base import PortTask
from flows.validation import MAX_NICS


def _remove(job: Job, entry: PortRecord, failure: Fault | None = None) -> None:
    record = job.record
    placed, alternates = record.placed, record.alternates
    if placed and entry.seen:
        placed = claims.minus(placed, entry.seen)
        alternates = tuple(claims.minus(each, entry.seen) for each in alternates)
    ports = tuple(each for each in record.ports if each.key != entry.key)
    debts.undo(
        job,
        replace(record, ports=ports, placed=placed, alternates=alternates, failure=failure),
        (entry,),
        (record.consumer,) if placed != record.placed else (),
    )


class AddNic(PortTask):
    """Check the NIC as at boot, and write its port into the ledger.

    Its revert takes the NIC away again, as a detach does.
    """

    def __init__(self, job: Job, nic: Nic, security_groups: tuple[str, ...]) -> None:
        super().__init__(job)
        self.nic, self.security_groups = nic, security_groups
        job.only_added = True

    def run(self) -> None:
        job = self.job
        if job.continuing and job.ports:
            return
        record = following.committed_record(job).at_rest()
        if len(record.ports) >= MAX_NICS:
            raise PortError(Code.INVALID_REQUEST, f"Server {job.server} has {MAX_NICS} NICs.")
        request = replace(rights.for_attach(record.request), security_groups=self.security_groups)
        entries = nics.resolve(job, request, [self.nic])
        survey.usable(job, entries)
        job.save(replace(job.record, ports=(*job.record.ports, *entries)))

    def undo(self, failure: Fault) -> None:
        if self.job.ledger.record:
            for entry in self.job.ports:
                _remove(self.job, entry, failure)


class BindNic(PortTask):
    """Add the port's resource request to the server's claim, and bind it on the server's host.

    `AddNic` reverts this.
    """

    def run(self) -> None:
        job = self.job
        if job.continuing:
            survey.reread_ports(job)
        (entry,), placed, spot = job.ports, job.record.placed, None
        if placed:
            here = Candidate(host=placed.host)
            spot = Shortlist(job, lambda _: [here]).next().spots[entry.key]
            placed = self._with_its_resources(entry, placed)
        entry = replace(entry, touched=True)
        job.save(replace(job.record, placed=placed).with_ports(entry))
        if placed and entry.port.resource_request.groups:
            binding.claim(job)
        binding.bind_all(job, [entry], placed, {entry.key: spot})

    def _with_its_resources(self, entry: PortRecord, placed: Candidate) -> Candidate:
        job = self.job
        if all(group.id in placed.mappings for group in entry.port.resource_request.groups):
            return placed
        job.constraints = constraints.gather(job, aggregates=False)
        extra = Shortlist(job, lambda listed: shortlist.named_hosts(job, listed, [placed.host], {}))
        return claims.plus(placed, extra.next().candidate)


class RemoveNic(PortTask):
    """Delete the port or hand it back, and take its resources out of the server's claim.

    Never reverted: the rest is a debt. A port that the server does not have is left alone.
    """

    def __init__(self, job: Job, port_id: str) -> None:
        super().__init__(job)
        self.port_id = port_id

    def run(self) -> None:
        job = self.job
        known = job.found.ports if job.found else ()
        record = following.committed_record(job).at_rest()
        # One that was deleted in Neutron is no longer listed, but may still hold resources.
        for entry in (*record.ports, *known):
            if entry.seen and entry.seen.id == self.port_id:
                _remove(job, replace(entry, pinned=True, named=False))
                return
