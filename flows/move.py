"""Moves: prepare_move -> bind_move -> finish_move, or abort_move.

A running guest holds its addresses, so every one of them pins its segment. `bind_move` claims the
target while the move holds the source's resources. In a live migration it makes inactive
bindings, which `finish_move` activates. In any other move it rebinds the ports, and `finish_move`
is the confirmation. A shelve has no target, and an unshelve no source.
"""

from collections.abc import Sequence

from taskflow.patterns.linear_flow import Flow

from flows.allocate import try_hosts
from flows.job import Job
from flows.model import Candidate, MoveKind, MoveRequest, Sighting
from flows.release import settle
from flows.tasks.following import Adopt, Follow, Question
from flows.tasks.hosts import Constrain, ListHosts
from flows.tasks.moves import AbortMove, CutOver, OpenMove, ResumeMove


def _ended(job: Job) -> bool:
    """Whether an earlier run of this operation got as far as closing the move."""
    return job.continuing and job.record.move is None


def prepare_move(job: Job, request: MoveRequest, sighting: Sighting | None = None) -> Flow:
    return Flow("prepare_move").add(OpenMove(job, request, sighting), Constrain(job))


def bind_move(job: Job, candidates: Sequence[Candidate] | None = None) -> Flow:
    return Flow("bind_move").add(ResumeMove(job), ListHosts(job, candidates), try_hosts(job))


def finish_move(job: Job) -> Flow:
    return settle(job) if _ended(job) else Flow("finish_move").add(CutOver(job))


def abort_move(job: Job) -> Flow:
    return settle(job) if _ended(job) else Flow("abort_move").add(AbortMove(job))


def move(job: Job, request: MoveRequest, finish: bool = True) -> Flow:
    """The whole move, on hosts that we find in Placement."""
    if _ended(job):
        return settle(job)
    flow = Flow("move").add(OpenMove(job, request))
    if request.kind is not MoveKind.SHELVE:
        flow.add(ListHosts(job), try_hosts(job))
    return flow.add(CutOver(job)) if finish else flow


def follow(job: Job, sighting: Sighting) -> Flow:
    """For a caller that attaches, detaches and cuts over by itself, as Nova does."""
    return Flow("follow").add(Follow(job, sighting))


def adopt(job: Job, sighting: Sighting | None) -> Flow:
    """For a server that turns out to be building or running, whatever the ledger says."""
    return Flow("adopt").add(Adopt(job, sighting))


def question(job: Job, reason: str) -> Flow:
    return Flow("question").add(Question(job, reason))
