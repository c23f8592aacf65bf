"""The graphs that turn a request into bound ports.

    prepare    resolve the NICs -> get or create ports -> constraints for a scheduler
    bind       for each host: claim -> re-address if need be -> bind -> verify
    commit     the caller has taken the ports over
    allocate   all three, on hosts that we find in Placement
    reschedule bind and commit again, without the host that failed

Each write is in the record before it is sent. A host's failure reverts that attempt and keeps the
ports. Any other failure reverts the graph, back to its first task. In the service, the ports are
under a hold until `commit`, which the caller must renew. `release.py` has the graphs that free
them.
"""

from taskflow.patterns.linear_flow import Flow

from flows.tasks.binding import BindPorts, ClaimHost
from flows.tasks.hosts import (
    Constrain,
    ConstrainByName,
    FindGuarantees,
    LeaveHost,
    ListHosts,
    NameHost,
    NextHost,
    TakeCandidates,
)
from flows.tasks.ports import CreatePorts, ResolveNics
from flows.tasks.records import Commit, OpenDryRun, OpenRecord, ReadPorts


def prepare() -> Flow:
    return Flow("prepare").add(OpenRecord(), ResolveNics(dry_run=False), CreatePorts(), Constrain())


def prepare_again() -> Flow:
    """Repeat `prepare` for a request whose ports an earlier call has already prepared."""
    return Flow("prepare").add(ReadPorts(), Constrain())


def check_constraints() -> Flow:
    """For a scheduler that has found no host: the constraints with no aggregate and no cache."""
    return Flow("check-constraints").add(ReadPorts(), ConstrainByName())


def try_hosts() -> Flow:
    """The one retry loop, which boots and moves share."""
    return Flow("try-hosts", retry=NextHost()).add(ClaimHost(), BindPorts())


def bind() -> Flow:
    return Flow("bind").add(TakeCandidates(), ListHosts(), try_hosts())


def commit() -> Flow:
    return Flow("commit").add(Commit())


def allocate() -> Flow:
    return Flow("allocate").add(
        OpenRecord(),
        ResolveNics(dry_run=False),
        CreatePorts(),
        ListHosts(candidates=None),
        try_hosts(),
        Commit(),
    )


def reschedule() -> Flow:
    return Flow("reschedule").add(LeaveHost(), ListHosts(candidates=None), try_hosts(), Commit())


def show() -> Flow:
    return Flow("show").add(ReadPorts())


def predict() -> Flow:
    """`prepare` without its writes, for a boot that stock Nova serves while we observe it."""
    return Flow("predict").add(
        OpenDryRun(), ResolveNics(dry_run=True), Constrain(), FindGuarantees()
    )


def dry_run() -> Flow:
    """`allocate` without its writes, for a run whose ledger stores nothing."""
    return Flow("dry-run").add(
        OpenDryRun(), ResolveNics(dry_run=True), ListHosts(candidates=None), NameHost()
    )
