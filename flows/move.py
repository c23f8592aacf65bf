"""Moves: prepare_move -> bind_move -> finish_move, or abort_move.

A running guest holds its addresses, so every one of them pins its segment. `bind_move` claims the
target while the move holds the source's resources. In a live migration it makes inactive
bindings, which `finish_move` activates. In any other move it rebinds the ports, and `finish_move`
is the confirmation. A shelve has no target, and an unshelve has no source.
"""

from taskflow.patterns.linear_flow import Flow

from flows.allocate import try_hosts
from flows.tasks.following import Adopt, Follow, Question
from flows.tasks.hosts import Constrain, ListHosts
from flows.tasks.moves import AbortMove, CutOver, OpenMove, ResumeMove


def prepare_move() -> Flow:
    return Flow("prepare_move").add(OpenMove(), Constrain())


def bind_move() -> Flow:
    return Flow("bind_move").add(ResumeMove(), ListHosts(), try_hosts())


def finish_move() -> Flow:
    return Flow("finish_move").add(CutOver())


def abort_move() -> Flow:
    return Flow("abort_move").add(AbortMove())


def move(*, needs_target: bool = True, finish: bool = True) -> Flow:
    """The whole move, on hosts that we find in Placement."""
    flow = Flow("move").add(OpenMove(sighting=None))
    if needs_target:
        flow.add(ListHosts(candidates=None), try_hosts())
    return flow.add(CutOver()) if finish else flow


def follow() -> Flow:
    """Record an attach, detach or cut-over of the caller's own, and mend the bindings."""
    return Flow("follow").add(Follow())


def adopt() -> Flow:
    """Record that a server is building or running, whatever the ledger says."""
    return Flow("adopt").add(Adopt())


def question() -> Flow:
    """Decide what to do with a server of which its caller has no record."""
    return Flow("question").add(Question())
