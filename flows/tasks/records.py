"""The tasks that begin and end a server's record."""

import contextlib
from dataclasses import replace

from flows import adoption, debts, survey
from flows.errors import Code, Fault, PortError
from flows.job import Job
from flows.model import Request, Sighting, Stage, State
from flows.record import Record
from flows.tasks import following
from flows.tasks.base import PortTask


def repeats(job: Job, request: Request) -> bool:
    """Whether an earlier call has prepared these very NICs. With others, it is a conflict."""
    record = job.found
    if record is None or not record.live or job.continuing:
        return False
    stored = record.request
    if (stored.project_id, stored.nics, stored.mode, set(stored.security_groups)) != (
        request.project_id,
        request.nics,
        request.mode,
        set(request.security_groups),
    ):
        raise PortError(
            Code.SERVER_CONFLICT,
            f"Server {job.server} already exists with other "
            "NICs, project or security groups; release it first.",
        )
    # A caller may start the hold at stage `compute`, which makes nothing, and ask for more later.
    only_announced = stored.max_stage is Stage.COMPUTE and not (record.placed or record.ports)
    return not (only_announced and request.max_stage is not Stage.COMPUTE and record.held)


def live_record(job: Job) -> Record:
    record = job.record
    if not record.live:
        raise (
            PortError.from_fault(record.failure)
            if record.failure
            else PortError(Code.SERVER_NOT_FOUND, f"Server {job.server} has been released.")
        )
    return record


class OpenRecord(PortTask):
    """Start the server's record, afresh but for the debts of an earlier one.

    Its revert releases all that the later tasks made: ports, bindings and claim.
    """

    cancellable = False  # So that there is always a record to tell the caller why.

    def __init__(self, job: Job, request: Request, *, adopt: bool = False) -> None:
        super().__init__(job)
        self.request, self.adopt = request, adopt

    def run(self) -> None:
        job = self.job
        if job.continuing or self.adopt:
            return
        if job.found:
            debts.pay(job, everything=True)  # They may hold a port or an address that we need.
        job.keep(
            Record(
                request=self.request,
                caller=job.caller,
                debts=job.record.debts if job.found else (),
                epoch=job.standing.epoch,
            )
        )

    def undo(self, failure: Fault) -> None:
        if self.job.ledger.record:
            debts.release(self.job, failure)


class Commit(PortTask):
    """The caller has taken the ports over, so the hold ends. Nothing follows that could fail."""

    def run(self) -> None:
        record = live_record(self.job)
        if record.placed is None and record.state is not State.COMMITTED:
            raise PortError(Code.SERVER_CONFLICT, f"Server {record.server} has no host yet.")
        self.job.keep(replace(record, state=State.COMMITTED, undecided=""))


class ReadPorts(PortTask):
    """Read the ports as they now stand, for the reply, and free what a lost one has claimed."""

    def run(self) -> None:
        job = self.job
        entries = [entry for entry in job.record.ports if entry.seen]
        found = job.insist(job.network.ports, [entry.port.id for entry in entries])
        present = [
            survey.observed(job, entry, found[entry.port.id])
            for entry in entries
            if entry.port.id in found
        ]
        survey.networks_of(job, present)
        record = job.record.with_ports(*present)
        if record.state is State.COMMITTED:  # Neutron is the truth, so drop what it no longer has.
            record = replace(
                record,
                ports=tuple(entry for entry in present if entry.port.device_id == job.server),
            )
        if job.ledger.standing and (freed := following.freeing_lost_ports(job, record)) != record:
            debts.undo(job, freed)
        else:
            job.keep(record)


class ReleasePorts(PortTask):
    """Delete what we created, unbind what the user brought, and drop the claim that we made.

    Never reverted: what cannot be done now is a debt.
    """

    cancellable = False

    def __init__(self, job: Job, sighting: Sighting | None, *, uncommitted_only: bool) -> None:
        super().__init__(job)
        self.sighting, self.uncommitted_only = sighting, uncommitted_only

    def run(self) -> None:
        job, record = self.job, self.job.found
        if self.uncommitted_only and (record is None or record.state is State.COMMITTED):
            return
        if record is None:
            if not adoption.adopt_unknown(job, self.sighting):
                return
        elif not (record.live or job.trusts_record or job.unattended or record.is_novas):
            with contextlib.suppress(PortError):  # The id may have been used again since.
                adoption.adopt_unknown(job, self.sighting, briefly=True)
        elif self._may_have_other_ports(record):
            self._find_ports_of_others_making(record)
        debts.release_on_request(job)

    def _may_have_other_ports(self, record: Record) -> bool:
        if record.state is State.COMMITTED and (record.is_novas or record.stage is Stage.COMPUTE):
            return True
        # A boot that Nova abandons may go on without us, with ports of its own.
        goes_on = self.uncommitted_only and record.is_novas
        return record.live and not (self.job.trusts_record or goes_on)

    def _find_ports_of_others_making(self, record: Record) -> None:
        known = {entry.port.id for entry in record.ports if entry.seen}
        try:
            ports = adoption.ports_of_server(self.job, sighting=self.sighting, briefly=True)
        except PortError:
            if self.sighting and not self.sighting.ports.keys() <= known:
                raise
            return
        adoption.take_in(self.job, ports, self.sighting, forget_others=False)


class Settle(PortTask):
    """Release a lapsed hold, and pay the debts that are due. Never reverted."""

    cancellable = False

    def __init__(self, job: Job, *, everything: bool = False) -> None:
        super().__init__(job)
        self.everything = everything

    def run(self) -> None:
        job, record = self.job, self.job.ledger.record
        if record is None:
            return
        if job.lapsed:
            job.note("lapse", result=Code.HOLD_EXPIRED.value)
            if record.state is State.COMMITTED:
                job.keep(replace(record, move=None))
            else:
                message = (
                    f"The ports of server {job.server} were released, because the service that "
                    "was building it stopped answering."
                )
                debts.release(job, Fault(Code.HOLD_EXPIRED.value, message))
                return
        debts.pay(job, everything=self.everything)
