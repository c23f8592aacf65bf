"""The tasks that talk to nova-network.

Its `allocate_for_instance` has no idempotency key: a repeat gives the server a second set of
addresses. So a call whose fate is unknown is never sent again until it has had its time, and what
it left has been adopted or given back.
"""

from dataclasses import replace

from flows import allotments, debts, stages
from flows.errors import Code, Fault, PortError
from flows.facts import Interface
from flows.job import Job
from flows.model import Candidate, HandOff, Stage, State
from flows.record import Allotment
from flows.shortlist import Choice
from flows.tasks.base import PortTask

POLL_SECONDS = 0.5


class ChooseStage(PortTask):
    """Decide whether the conductor or the compute side will allocate. Writes nothing."""

    def run(self) -> None:
        if not self.job.record.placed:
            stages.choose(self.job)


class AllocateAddresses(PortTask):
    """Allocate in the host's cell; before stage `bind`, only clear the way for the compute.

    `ClaimHost` reverts this: giving up the host leaves a debt to deallocate there.
    """

    takes = ("choice",)

    def run(self, choice: Choice) -> None:
        job = self.job
        if job.record.request.mode != "none":
            try:
                self._allocate_on(choice.candidate.host)
            except PortError as error:
                if error.code is not Code.UNAVAILABLE:
                    raise
                raise PortError(
                    Code.BINDING_FAILED,
                    "the network service does not answer where this server can run",
                    error.detail or error.message,
                ) from error
        if job.record.state is State.PREPARED:
            job.keep(replace(job.record, state=State.BOUND))

    def _allocate_on(self, host: str) -> None:
        job, earlier = self.job, self.job.record.allotment
        if earlier and earlier.host != host:
            debts.undo(job, replace(job.record, allotment=None))
        elif earlier and (job.record.stage is not Stage.BIND or _adopt(job, earlier)):
            return
        _clear(job, host)
        if job.record.stage is Stage.BIND:
            _allocate(job, host)
        else:
            job.save(replace(job.record, allotment=Allotment(host=host)))


def _clear(job: Job, host: str) -> None:
    """Give back what earlier attempts left in this cell. What others allocated is a conflict."""
    network, record = allotments.service(job), job.record
    found = network.interfaces(record.request, host, ask_host=True)
    owed = [debt for debt in record.debts if debt.host and network.same_cell(debt.host, host)]
    if record.allotment or any(found or not debt.paid for debt in owed):
        allotments.deallocate(job, host)
    elif found:
        raise PortError(
            Code.SERVER_CONFLICT, f"Server {job.server} already has addresses in nova-network."
        )


def _allocate(job: Job, host: str) -> None:
    network, request = allotments.service(job), job.record.request
    sent = Allotment(host=host, answer_by=job.pace.now() + network.timeout)
    job.save(replace(job.record, allotment=sent))
    try:
        made = job.write(network.allocate, request, host)
    except PortError as error:
        if error.code is Code.UNAVAILABLE and _adopt(job, sent):
            return
        raise
    if request.mode == "auto" and not made:
        raise PortError(Code.NO_AUTO_NETWORK, f"Project {request.project_id} can use no network.")
    if request.nics and not allotments.satisfy(made, request):
        raise PortError(
            Code.BINDING_FAILED,
            "a network gave the server no address",
            f"nova-network allocated only {', '.join(allotments.addresses(made)) or 'nothing'}",
        )
    _keep(job, host, made)
    job.note("allocate", host=host, addresses=allotments.addresses(made))


def _adopt(job: Job, earlier: Allotment) -> bool:
    """Take an earlier call's allocation if it is whole, or becomes so in that call's time."""
    network, request = allotments.service(job), job.record.request
    while True:
        over = job.pace.now() >= earlier.answer_by
        found = job.briefly(network.interfaces, request, earlier.host)
        # With no NIC named, a part cannot be told from the whole while the call may be running.
        if (over or request.nics) and allotments.satisfy(found, request):
            _keep(job, earlier.host, found)
            job.note("adopt", host=earlier.host, addresses=allotments.addresses(found))
            return True
        if over:
            return False
        job.pace.sleep(POLL_SECONDS)
        job.check()


def _keep(job: Job, host: str, interfaces: list[Interface]) -> None:
    order = {nic.network_id: index for index, nic in enumerate(job.record.request.nics)}
    ordered = sorted(interfaces, key=lambda each: order.get(each.port.network_id, len(order)))
    job.keep(replace(job.record, allotment=Allotment(host=host, interfaces=tuple(ordered))))


class AllocateHere(PortTask):
    """On a compute: check the handed addresses, or else allocate them.

    Its revert deallocates what this compute asked for. Handed addresses are the conductor's.
    """

    def __init__(self, job: Job, given: HandOff, target: Candidate) -> None:
        super().__init__(job)
        self.given, self.target = given, target

    def run(self) -> None:
        job, request, host = self.job, self.given.request, self.target.host
        job.keep(replace(job.record, placed=self.target))
        if request.mode == "none":
            return
        found = job.insist(allotments.service(job).interfaces, request, host)
        if self.given.stage is Stage.BIND:
            self._check_handed(found)
        elif not allotments.satisfy(found, request):
            if found:
                allotments.deallocate(job, host)
            _allocate(job, host)
            return
        _keep(job, host, found)

    def _check_handed(self, found: list[Interface]) -> None:
        held = allotments.addresses(found)
        for handed in self.given.ports:
            for ip in handed.port.fixed_ips:
                if ip.ip_address not in held:
                    raise PortError(
                        Code.PORT_NOT_FOUND, f"Address {ip.ip_address} has been deallocated."
                    )

    def undo(self, failure: Fault) -> None:
        debts.undo(self.job, replace(self.job.record, allotment=None))


class ReadAddresses(PortTask):
    """Read the addresses as they now stand, for the reply. Writes nothing."""

    def run(self) -> None:
        job, held = self.job, self.job.record.allotment
        if held:
            request = job.record.request
            _keep(
                job, held.host, job.insist(allotments.service(job).interfaces, request, held.host)
            )


class ReleaseAddresses(PortTask):
    """Deallocate, and drop the claim that we made. Never reverted: what fails is a debt.

    A server that we never saw is left alone, since nothing says which cell it is in.
    """

    cancellable = False

    def __init__(self, job: Job, *, uncommitted_only: bool) -> None:
        super().__init__(job)
        self.uncommitted_only = uncommitted_only

    def run(self) -> None:
        job, record = self.job, self.job.found
        if record is None or (self.uncommitted_only and record.state is State.COMMITTED):
            return
        debts.release_on_request(job)
