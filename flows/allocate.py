"""A server's way from a request to bound ports.

    prepare    resolve the NICs -> get or create ports -> constraints for a scheduler
    bind       for each host: claim -> re-address if need be -> bind -> verify
    commit     the caller has taken the ports over
    allocate   all three, on hosts that we find in Placement
    reschedule bind and commit again, without the host that failed

Each write is in the ledger before it is sent. A host's failure reverts that attempt and keeps the
ports; any other failure reverts the graph, back to its first task. Until `commit`, the ports are
under a hold that the caller must renew. `release.py` has the way out.
"""

from collections.abc import Sequence

from taskflow.patterns.linear_flow import Flow

from flows.job import Job
from flows.model import Candidate, Request, State
from flows.record import Record
from flows.tasks.binding import BindPorts, ClaimHost
from flows.tasks.hosts import Constrain, LeaveHost, ListHosts, NameHost, NextHost, TakeCandidates
from flows.tasks.nics import ResolveNics
from flows.tasks.ports import CreatePorts
from flows.tasks.records import Commit, OpenRecord, ReadPorts, repeats


def prepare(job: Job, request: Request) -> Flow:
    if repeats(job, request):
        return Flow("prepare").add(ReadPorts(job), Constrain(job))
    return Flow("prepare").add(
        OpenRecord(job, request), ResolveNics(job), CreatePorts(job), Constrain(job)
    )


def try_hosts(job: Job) -> Flow:
    """The one retry loop, which boots and moves share."""
    return Flow("try-hosts", retry=NextHost(job)).add(ClaimHost(job), BindPorts(job))


def bind(job: Job, candidates: Sequence[Candidate]) -> Flow:
    return Flow("bind").add(TakeCandidates(job), ListHosts(job, candidates), try_hosts(job))


def commit(job: Job) -> Flow:
    return Flow("commit").add(Commit(job))


def allocate(job: Job, request: Request) -> Flow:
    repeated = repeats(job, request)
    if repeated and job.record.state is State.COMMITTED:
        return show(job)
    return Flow("allocate").add(
        OpenRecord(job, request, adopt=repeated),
        ResolveNics(job),
        CreatePorts(job),
        ListHosts(job),
        try_hosts(job),
        Commit(job),
    )


def reschedule(job: Job) -> Flow:
    listing = ListHosts(job)
    return Flow("reschedule").add(LeaveHost(job, listing), listing, try_hosts(job), Commit(job))


def show(job: Job) -> Flow:
    return Flow("show").add(ReadPorts(job))


def dry_run(job: Job, request: Request) -> Flow:
    """`allocate` without its writes, for a job whose ledger stores nothing."""
    if repeats(job, request):
        return show(job)
    job.keep(Record(request=request, caller=job.caller))
    return Flow("dry-run").add(ResolveNics(job, dry_run=True), ListHosts(job), NameHost(job))
