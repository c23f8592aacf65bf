"""The table of states, and the data that the graphs carry."""

import pytest
from taskflow.flow import Flow

from flows import allocate, attach, compute, move, release
from flows.model import Candidate, MoveKind, Request, State, states
from flows.model.record import Move, Record
from flows.model.states import Event, Phase, after, phase_of
from flows.runtime import engine
from flows.runtime.unit_of_work import UnitOfWork
from tests.simulation import shortcut
from tests.simulation.episode import Episode

NEW = Record(request=Request(server="web", project_id="demo"), caller="tests")
A1 = Candidate(host="a1")


def test_a_life_passes_through_the_states_that_callers_do_not_see():
    shelve = Move(id="m", kind=MoveKind.SHELVE, resources={})
    record, seen = NEW, []
    for event, changes in [
        (Event.PORTS_BOUND, {"placed": A1}),
        (Event.COMMIT, {}),
        (Event.HOST_FAILED, {"placed": None, "failed_hosts": ("a1",)}),
        (Event.TRY_HOST, {"placed": A1}),
        (Event.OPEN_MOVE, {"move": shelve}),
        (Event.CUT_OVER, {"move": None, "placed": None, "failed_hosts": ()}),
        (Event.RELEASE, {}),
    ]:
        record = after(event, record, **changes)
        seen.append((phase_of(record), record.state))
    assert seen == [
        (Phase.BOUND, State.BOUND),
        (Phase.RUNNING, State.COMMITTED),
        (Phase.BETWEEN_HOSTS, State.COMMITTED),
        (Phase.RUNNING, State.COMMITTED),
        (Phase.MOVING, State.COMMITTED),
        (Phase.SHELVED, State.COMMITTED),
        (Phase.RELEASED, State.RELEASED),
    ]


def test_a_change_that_the_table_lacks_is_refused():
    with pytest.raises(RuntimeError, match="'commit' cannot take a server from 'released'"):
        after(Event.COMMIT, after(Event.RELEASE, NEW), placed=A1)


def test_no_change_of_state_goes_around_the_table(monkeypatch):
    class Recording(set):
        def __contains__(self, transition):
            looked_up.append(transition)
            return super().__contains__(transition)

    def stamped(unit, record):
        old, new = unit.current and phase_of(unit.current), phase_of(record)
        starts_afresh = old in (None, Phase.RELEASED)
        goes_back = unit.found and new is phase_of(unit.found)
        if not (old is new or starts_afresh or goes_back or looked_up[-1][2] is new):
            around.append((old, new))
        return stamp(unit, record)

    looked_up, around, stamp = [], [], UnitOfWork._stamped
    monkeypatch.setattr(states, "_ALLOWED", Recording(states._ALLOWED))
    monkeypatch.setattr(UnitOfWork, "_stamped", stamped)
    monkeypatch.setattr(engine, "execute", shortcut.execute)
    for seed in range(6):
        Episode(seed).run()
    assert around == []
    assert {new for _, _, new in looked_up} == set(Phase)


@pytest.mark.parametrize(
    ("graph", "inputs"),
    [
        (allocate.allocate, {"request"}),
        (allocate.prepare, {"request"}),
        (allocate.bind, {"candidates"}),
        (allocate.reschedule, set()),
        (move.move, {"move"}),
        (attach.attach, {"nic", "security_groups"}),
        (release.abandon, set()),
        (compute.create_and_bind_ports, {"hand_off", "target"}),
    ],
)
def test_a_graph_is_built_with_no_run_and_its_tasks_provide_all_but_the_calls_arguments(
    graph, inputs
):
    flow: Flow = graph()
    assert set(flow.requires) == {"run", *inputs}
