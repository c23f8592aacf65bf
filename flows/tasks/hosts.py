"""Which hosts to try, and the retry over them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from taskflow import retry

from flows import constraints, debts, shortlist, survey
from flows.errors import Action, Fault, LeaseLost, PortError
from flows.job import Job
from flows.model import Candidate, State
from flows.shortlist import Choice, Shortlist
from flows.tasks import binding, records
from flows.tasks.base import PortTask, failed


class Constrain(PortTask):
    """Work out what the caller's scheduler must honour. Writes nothing."""

    def run(self) -> None:
        job, move = self.job, self.job.record.move
        job.constraints = constraints.for_another_scheduler(job)
        if move and move.hosts:  # A forced host never meets the scheduler, so refuse it here.
            Shortlist(job, lambda _: [Candidate(host=host) for host in move.hosts]).next()


class ListHosts(PortTask):
    """List the caller's candidates, or else Placement's. Writes nothing."""

    default_provides = "shortlist"

    def __init__(self, job: Job, offered: Sequence[Candidate] | None = None) -> None:
        super().__init__(job)
        self.offered = offered
        self.shortlist: Shortlist | None = None

    def run(self) -> Shortlist:
        job, record = self.job, self.job.record
        if job.continuing or (not record.move and any(entry.touched for entry in record.ports)):
            survey.reread_ports(job)
        move = record.move
        hosts, resources = (
            (move.hosts, move.resources)
            if move
            else (record.request.hosts, record.request.resources)
        )
        skip = set(move.failed_hosts if move else record.failed_hosts)
        if move and record.placed:
            skip.add(record.placed.host)
        offered = self.offered
        if offered is None and record.caller_schedules and not move:
            offered = record.alternates
        if offered is None:
            job.constraints = constraints.gather(job, aggregates=job.settings.query_aggregates)

        def source(listed: Shortlist) -> Iterator[Candidate]:
            # The attempt that a crash cut short may hold the very room that others are denied.
            if job.continuing and record.aim:
                yield record.aim
                yield shortlist.PAUSE
            found: Iterable[Candidate] = (
                offered
                if offered is not None
                else (
                    shortlist.named_hosts(
                        job, listed, (h for h in hosts if h not in skip), resources
                    )
                    if hosts
                    else shortlist.any_host(job, resources)
                )
            )
            yield from found

        free_hand = offered is None and not hosts
        self.shortlist = Shortlist(
            job,
            source,
            skip=skip,
            keep_addresses=free_hand and bool(record.failed_hosts),
            max_attempts=job.settings.max_attempts if free_hand else None,
        )
        return self.shortlist


class NameHost(PortTask):
    """For a dry run: note the host that would be tried first. Writes nothing."""

    takes = ("shortlist",)

    def run(self, shortlist: Shortlist) -> None:
        job, choice = self.job, shortlist.next()
        for entry in job.ports:
            spot = choice.spots[entry.key]
            job.note(
                "would-bind",
                host=choice.candidate.host,
                network=entry.network_id,
                port=entry.seen.id if entry.seen else None,
                segment=spot.segment_id if spot else None,
            )
        usable = tuple(each for each in choice.alternates if not shortlist.unfit(each.host))
        job.keep(replace(job.record, placed=choice.candidate, alternates=usable))


class NextHost(retry.Retry):
    """Give each attempt the next host that can serve the ports, while failures are the host's."""

    default_provides = "choice"

    def __init__(self, job: Job) -> None:
        super().__init__(name="next-host", requires=("shortlist",), auto_extract=False)
        self.job = job
        self._host = ""

    def execute(self, history: retry.History, *args: Any, **values: Any) -> Choice:
        job, listed = self.job, values["shortlist"]
        try:
            if job.error:
                listed.failed(self._host, job.error)
                job.error = None
                survey.reread_ports(job)
            choice: Choice = listed.next()
        except LeaseLost:
            raise
        except Exception as error:
            raise failed(job, error) from error
        self._host = choice.candidate.host
        return choice

    def on_failure(self, history: retry.History, *args: Any, **values: Any) -> retry.Decision:
        again = self.job.error is not None and self.job.error.code.action is Action.NEXT_HOST
        return retry.Decision.RETRY if again else retry.Decision.REVERT_ALL


def leave_hostless(job: Job, failure: Fault) -> None:
    """End a failed bind: as it was found if nothing was written, else with ports but no host."""
    if not job.wrote:
        if job.found:
            job.keep(job.found)
        return
    if job.record.aim:
        binding.leave_host(job)
    state = State.COMMITTED if job.record.was_committed else job.record.state
    job.keep(replace(job.record, state=state, failure=failure))


class TakeCandidates(PortTask):
    """Begin a bind on the caller's own candidates, which puts the ports under a hold again.

    Its revert keeps the ports, so that the caller can offer other hosts or release. A server
    that was committed is so again, and does not lapse.
    """

    def run(self) -> None:
        job, record = self.job, records.live_record(self.job).at_rest()
        if not job.continuing:
            job.keep(
                replace(
                    record,
                    state=State.PREPARED,
                    was_committed=record.was_committed or record.state is State.COMMITTED,
                    caller_schedules=True,
                    failed_hosts=(),
                    failure=None,
                )
            )

    def undo(self, failure: Fault) -> None:
        leave_hostless(self.job, failure)


class LeaveHost(PortTask):
    """Begin a reschedule: the server's host has failed.

    Its revert releases the server if every host has now failed. If hosts are left that cannot
    serve just now, the ports stay.
    """

    def __init__(self, job: Job, listing: ListHosts) -> None:
        super().__init__(job)
        self.listing = listing

    def run(self) -> None:
        job, record = self.job, records.live_record(self.job).at_rest()
        if not job.continuing:
            # With no host, the last try ran out; its hosts may have recovered since.
            gone = (
                (*record.failed_hosts, record.placed.host)
                if record.placed
                else (record.failed_hosts[:1])
            )
            job.keep(replace(record, failed_hosts=gone, failure=None))

    def undo(self, failure: Fault) -> None:
        listed = self.listing.shortlist
        if listed and listed.all_failed and not self._others_are_full():
            debts.release(self.job, failure)
        else:
            leave_hostless(self.job, failure)

    def _others_are_full(self) -> bool:
        """Placement lists no host that is full, so ask Neutron whether there are more."""
        job, record = self.job, self.job.record
        if record.request.hosts or record.caller_schedules or job.nova_network:
            return False
        try:
            hosts = job.briefly(job.network.physical_networks, None)
        except PortError:
            return True
        return bool(hosts.keys() - set(record.failed_hosts))
