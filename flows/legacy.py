"""Deprecated: a server's way to its addresses on a cloud with nova-network, which has no ports.

    prepare    check the request; nothing is created
    bind       for each host: claim -> allocate in that host's cell
    finish     on the compute side: allocate, if the stage left that undone

Holds, claims, the retry over hosts and debts are those of `allocate.py`.
"""

from collections.abc import Sequence

from taskflow.patterns.linear_flow import Flow

from flows import allotments
from flows.job import Job
from flows.model import Candidate, HandOff, Request, State
from flows.record import Record
from flows.tasks.binding import ClaimHost
from flows.tasks.hosts import LeaveHost, ListHosts, NameHost, NextHost, TakeCandidates
from flows.tasks.legacy import (
    AllocateAddresses,
    AllocateHere,
    ChooseStage,
    ReadAddresses,
    ReleaseAddresses,
)
from flows.tasks.records import Commit, OpenRecord, repeats


def prepare(job: Job, request: Request) -> Flow:
    allotments.check_supported(request)
    if repeats(job, request):
        return show(job)
    return Flow("prepare").add(OpenRecord(job, request), ChooseStage(job))


def try_hosts(job: Job) -> Flow:
    return Flow("try-hosts", retry=NextHost(job)).add(ClaimHost(job), AllocateAddresses(job))


def bind(job: Job, candidates: Sequence[Candidate]) -> Flow:
    return Flow("bind").add(TakeCandidates(job), ListHosts(job, candidates), try_hosts(job))


def allocate(job: Job, request: Request) -> Flow:
    allotments.check_supported(request)
    repeated = repeats(job, request)
    if repeated and job.record.state is State.COMMITTED:
        return show(job)
    return Flow("allocate").add(
        OpenRecord(job, request, adopt=repeated),
        ChooseStage(job),
        ListHosts(job),
        try_hosts(job),
        Commit(job),
    )


def reschedule(job: Job) -> Flow:
    listing = ListHosts(job)
    return Flow("reschedule").add(LeaveHost(job, listing), listing, try_hosts(job), Commit(job))


def release(job: Job) -> Flow:
    return Flow("release").add(ReleaseAddresses(job, uncommitted_only=False))


def abandon(job: Job) -> Flow:
    return Flow("abandon").add(ReleaseAddresses(job, uncommitted_only=True))


def show(job: Job) -> Flow:
    return Flow("show").add(ReadAddresses(job))


def dry_run(job: Job, request: Request) -> Flow:
    """Names the host. Only an allocation would tell whether its cell has the addresses."""
    allotments.check_supported(request)
    if repeats(job, request):
        return show(job)
    job.keep(Record(request=request, caller=job.caller))
    return Flow("dry-run").add(ChooseStage(job), ListHosts(job), NameHost(job))


def finish(job: Job, given: HandOff, target: Candidate) -> Flow:
    return Flow("finish").add(AllocateHere(job, given, target))
