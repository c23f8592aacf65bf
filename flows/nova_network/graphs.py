"""The graphs that give a server its addresses on a cloud with nova-network, which has no ports.

    prepare    check the request; nothing is created
    bind       for each host: claim -> allocate in that host's cell
    finish     on the compute side: allocate, if the stage left that undone

Holds, claims, the retry over hosts and debts are those of `flows/allocate.py`.
"""

from taskflow.patterns.linear_flow import Flow

from flows.nova_network.tasks import (
    AllocateAddresses,
    AllocateHere,
    ChooseStage,
    ReadAddresses,
    ReleaseAddresses,
)
from flows.tasks.binding import ClaimHost
from flows.tasks.hosts import LeaveHost, ListHosts, NameHost, NextHost, TakeCandidates
from flows.tasks.records import Commit, OpenDryRun, OpenRecord


def prepare() -> Flow:
    return Flow("prepare").add(OpenRecord(), ChooseStage())


def try_hosts() -> Flow:
    return Flow("try-hosts", retry=NextHost()).add(ClaimHost(), AllocateAddresses())


def bind() -> Flow:
    return Flow("bind").add(TakeCandidates(), ListHosts(), try_hosts())


def allocate() -> Flow:
    return Flow("allocate").add(
        OpenRecord(), ChooseStage(), ListHosts(candidates=None), try_hosts(), Commit()
    )


def reschedule() -> Flow:
    return Flow("reschedule").add(LeaveHost(), ListHosts(candidates=None), try_hosts(), Commit())


def release() -> Flow:
    return Flow("release").add(ReleaseAddresses(uncommitted_only=False))


def abandon() -> Flow:
    return Flow("abandon").add(ReleaseAddresses(uncommitted_only=True))


def show() -> Flow:
    return Flow("show").add(ReadAddresses())


def dry_run() -> Flow:
    """Names the host. Only an allocation would tell whether its cell has the addresses."""
    return Flow("dry-run").add(OpenDryRun(), ChooseStage(), ListHosts(candidates=None), NameHost())


def finish() -> Flow:
    return Flow("finish").add(AllocateHere())
