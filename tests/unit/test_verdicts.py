"""What the sweep decides about a server."""

from dataclasses import replace

import pytest

from flows.model import Candidate, HandedPort, HandOff, Request, Sighting, Stage, State
from flows.model.resources import Port
from orchestrator.nova.verdicts import SIGNS, Finding, Instance, Phase, Verdict, decide
from orchestrator.store.rows import Review

PORT = HandedPort(port=Port(id="p", network_id="n", project_id="", mac_address=""), owned=True)
UNCOMMITTED = (State.PREPARED, State.BOUND)


def verdict(state, found, *, undecided="", move_id=None, idle_seconds=10, **more):
    ours = HandOff(
        request=Request(server="web", project_id="demo"),
        state=state,
        stage=Stage.BIND,
        placed=Candidate(host="a1"),
        ports=(PORT,),
        undecided=undecided,
        move_id=move_id,
    )
    return decide(Review(hand_off=ours, lapsed=True, idle_seconds=idle_seconds, **more), found, 300)


def row(phase, *, host="a1", ports=("p",), age=10, **found):
    sighting = Sighting(host=host, ports=dict.fromkeys(ports, True))
    instance = Instance(phase=phase, sighting=sighting, unchanged_seconds=age)
    return Finding(instance=instance, **found)


@pytest.mark.parametrize("state", State)
def test_only_a_row_says_that_a_server_is_deleted(state):
    assert verdict(state, Finding(deleted=True)) is Verdict.FREE_DELETED
    assert verdict(state, Finding(unanswered=True)) is Verdict.WAIT
    assert verdict(state, Finding()) not in SIGNS


@pytest.mark.parametrize("state", UNCOMMITTED)
@pytest.mark.parametrize("phase", [Phase.BUSY, Phase.AT_REST])
def test_a_server_that_builds_or_runs_is_adopted(state, phase):
    assert verdict(state, row(phase)) is Verdict.ADOPT
    assert verdict(State.COMMITTED, row(phase), undecided="no row") is Verdict.ADOPT


@pytest.mark.parametrize("state", [*UNCOMMITTED, State.RELEASED])
def test_a_build_that_was_never_sent_to_a_compute_is_stopped(state):
    assert verdict(state, Finding(requested=True)) is Verdict.STOP
    assert verdict(state, row(Phase.WAITING, requested=True), outdated=True) is Verdict.STOP


def test_a_build_whose_ports_were_bound_without_the_service_is_adopted():
    found = row(Phase.WAITING)
    found = replace(found, instance=replace(found.instance, has_bound_ports=True))
    assert verdict(State.PREPARED, found) is Verdict.ADOPT


def test_a_build_in_a_computes_queue_survives_a_ledger_that_has_lost_its_commit():
    assert verdict(State.BOUND, row(Phase.WAITING)) is Verdict.STOP
    assert verdict(State.BOUND, row(Phase.WAITING), outdated=True) is Verdict.ADOPT
    assert verdict(State.RELEASED, row(Phase.WAITING, ports=())) is Verdict.WAIT


@pytest.mark.parametrize(
    ("age", "idle", "stranded", "expected"),
    [
        (301, 301, True, Verdict.STOP),
        (299, 301, True, Verdict.WAIT),
        (301, 299, True, Verdict.WAIT),
        (9999, 9999, False, Verdict.WAIT),
    ],
)
@pytest.mark.parametrize("state", [State.COMMITTED, State.RELEASED])
def test_a_sent_build_is_stopped_only_when_it_is_overdue_and_no_queue_holds_it(
    state, age, idle, stranded, expected
):
    found = row(Phase.WAITING, age=age, stranded=stranded)
    assert verdict(state, found, idle_seconds=idle) is expected


def test_a_move_is_ended_only_by_a_row_that_is_newer_than_the_move():
    moving = {"move_id": "m", "move_seconds": 60}
    assert verdict(State.COMMITTED, row(Phase.AT_REST, age=50), **moving) is Verdict.FOLLOW
    assert verdict(State.COMMITTED, row(Phase.AT_REST, age=70), **moving) is Verdict.WAIT
    assert verdict(State.COMMITTED, row(Phase.BUSY, age=50), **moving) is Verdict.WAIT


def test_the_ledger_follows_a_change_and_learns_whose_the_ports_are():
    assert verdict(State.COMMITTED, row(Phase.AT_REST)) is Verdict.WAIT
    assert verdict(State.COMMITTED, row(Phase.AT_REST, host="b1")) is Verdict.FOLLOW
    assert verdict(State.COMMITTED, row(Phase.AT_REST, ports=("p", "q"))) is Verdict.FOLLOW
    assert verdict(State.COMMITTED, row(Phase.AT_REST), guessed=True) is Verdict.FOLLOW
