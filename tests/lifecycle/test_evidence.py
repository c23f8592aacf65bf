"""Background work destroys only on evidence, whatever the ledger says."""

import math
from dataclasses import replace

import pytest

from flows.model import Candidate, MoveKind, MoveRequest, Sighting, Sign, State, markers
from flows.model.errors import Code
from tests.lifecycle.rig import VCPU, Killed, die, nic, outcome, refused


def backup(rig):
    """Returns what restores it, which takes a minute."""
    with rig.database.engine.connect() as connection:
        sqlite = connection.connection.driver_connection
    saved = sqlite.serialize()

    def restore(seconds=60):
        with rig.outage(seconds):
            sqlite.deserialize(saved)
            rig.restart()

    return restore


def backup_at(rig, method):
    """As `backup`, taken just after that write."""
    taken = []
    rig.world.after(method, lambda _call: taken.append(backup(rig)))
    return lambda *seconds: taken[0](*seconds)


def listed(rig, server):
    return next(each for each in rig.client.list_servers() if each.server == server)


def start_guest(rig):
    for port in rig.ports():
        rig.world.touch(port.id, status="ACTIVE")


def rest(rig):
    for _ in range(4):
        rig.wait(31)


@pytest.mark.parametrize("moment", ["create_port", "prepared", "update_port", "bound"])
def test_a_server_that_was_building_during_the_backup_keeps_everything(rig, moment, caplog):
    client, mine = rig.client, rig.port(rig.plain())
    restore = backup_at(rig, moment) if "_" in moment else None
    server = client.prepare(rig.request(rig.plain(), mine)).server
    restore = backup(rig) if moment == "prepared" else restore
    client.bind(server, [rig.candidate("a1")])
    restore = backup(rig) if moment == "bound" else restore
    running = client.commit(server)
    restore()
    rest(rig)
    rig.assert_on(running, "a1")
    assert rig.held(server) == {"a1": VCPU}
    assert listed(rig, server).undecided
    assert rig.client.cleanup_status().undecided == 1
    assert f"Keeping the ports and allocation of server {server}" in caplog.text

    writes = len(rig.world.writes)
    adopted = rig.client.adopt(server)
    assert (adopted.state, adopted.host, adopted.undecided) == (State.COMMITTED, "a1", "")
    assert [each.owned for each in adopted.ports] == [True, False]
    assert (len(rig.world.writes), rig.client.cleanup_status().undecided) == (writes, 0)
    rig.client.release(server)
    rig.assert_gone(server, mine)


@pytest.mark.parametrize("kind", [MoveKind.COLD, MoveKind.LIVE])
@pytest.mark.parametrize("watched", [False, True])
def test_a_move_that_the_restored_ledger_shows_as_running_is_not_reverted(rig, kind, watched):
    if watched:
        rig.world.lose_reply("update_port")
    server = rig.boot(rig.guaranteed(), hosts=("a1",), resources=VCPU).server
    restore = backup_at(rig, "replace")
    moved = rig.client.move(server, MoveRequest(kind=kind, hosts=("a2",)))
    restore()
    rest(rig)
    rig.assert_on(moved, "a2")
    assert listed(rig, server).undecided


def test_a_debt_that_was_paid_long_ago_does_not_take_a_port_that_has_come_back(rig):
    mine = rig.port(rig.plain())
    first = rig.boot(mine, server="web", hosts=("a1",), resources=VCPU)
    rig.world.refuse("write", times=math.inf)
    assert rig.client.release(first.server).debts
    restore = backup(rig)
    rig.world.heal()
    again = rig.boot(mine, server="web", hosts=("a1",), resources=VCPU)
    restore()
    rest(rig)
    rig.client.recover()
    rig.assert_on(again, "a1")
    assert rig.held("web") == {"a1": VCPU}
    with refused(Code.UNDECIDED, "portctl reconcile"):
        rig.client.attach("web", nic(rig.plain()))
    rig.client.follow("web", Sighting(host="a1", ports={mine.id: False}))
    rig.assert_on(rig.client.attach("web", nic(rig.plain())), "a1")


def test_a_call_on_an_old_record_goes_by_where_neutron_has_the_server(rig):
    server = rig.boot(rig.plain(), hosts=("a1",), resources=VCPU).server
    restore = backup(rig)
    rig.client.move(server, MoveRequest(hosts=("b1",)))
    restore()
    attached = rig.client.attach(server, nic(rig.plain()))
    rig.assert_on(attached, "b1")
    rig.client.release(server)
    rig.assert_gone(server)


def test_a_repeated_allocate_finds_the_server_that_the_ledger_has_lost(rig):
    restore, request = backup(rig), rig.request(rig.plain(), resources=VCPU)
    first = rig.client.allocate(request)
    restore()
    again = rig.client.allocate(request)
    assert (again.host, [each.port.id for each in again.ports]) == (first.host, [rig.ports()[0].id])


def test_after_an_outage_each_caller_gets_a_whole_hold_in_which_to_renew(rig):
    client = rig.client
    alive, _dead = (client.prepare(rig.request(rig.plain())).server for _ in range(2))
    with rig.outage(300):
        pass
    rig.wait(29)
    assert len(rig.ports()) == 2
    client.renew([alive])
    rig.wait(2)
    assert len(rig.ports()) == 1
    assert client.bind(alive, [rig.candidate("a1")]).host == "a1"


def test_a_worker_notices_a_ledger_that_has_lost_only_its_last_seconds(rig, caplog):
    server = rig.client.prepare(rig.request(rig.plain())).server
    rig.client.bind(server, [rig.candidate("a1")])
    with rig.database.engine.connect() as connection:
        sqlite = connection.connection.driver_connection
    saved = sqlite.serialize()
    running = rig.client.commit(server)
    for _ in range(2):
        rig.worker.runner.heartbeat.beat()
    sqlite.deserialize(saved)
    rest(rig)
    rig.assert_on(running, "a1")
    assert "The ledger has lost commits" in caplog.text


def test_a_missing_row_keeps_a_server_that_has_ports_and_forgets_one_that_has_none(rig):
    client = rig.client
    running, gone = (client.allocate(rig.request(rig.plain(), hosts=("a1",))) for _ in range(2))
    rig.world.remove_port(gone.ports[0].port.id)
    for each in (running, gone):
        client.question(each.server, "it has no row")
    assert [(each.server, each.undecided) for each in client.list_servers()] == [
        (running.server, "it has no row")
    ]
    rig.assert_on(running, "a1")


def test_a_pause_stops_lapses_debts_and_take_overs_but_not_a_callers_own_release(rig):
    net = rig.plain()
    rig.client.prepare(rig.request(net))
    owing, released = rig.boot(net), rig.boot(net)
    rig.world.refuse("delete_port", times=math.inf)
    rig.client.release(owing.server)
    rig.world.heal()
    rig.world.after("create_port", die)
    rig.crash(rig.client.allocate, rig.request(net))
    assert rig.client_of(rig.new_worker()).pause_cleanup("a restore").paused
    rest(rig)
    rig.client.recover()
    assert len(rig.ports()) == 4
    rig.client.release(released.server)
    assert len(rig.ports()) == 3
    rig.client.resume_cleanup()
    rig.wait(1)
    assert rig.ports() == []


def test_clean_up_never_pauses_itself(rig):
    net = rig.plain()
    for _ in range(30):
        rig.client.prepare(rig.request(net))
        rig.world.after("create_port", die)
        with pytest.raises(Killed):
            rig.boot(net)
    rig.restart()
    rig.wait(100)
    assert (rig.client.cleanup_status().paused, rig.ports()) == (False, [])


def test_a_callers_own_clean_up_is_refused_in_a_pause_and_under_an_active_port(rig):
    server = rig.client.prepare(rig.request(rig.plain())).server
    rig.client.bind(server, [rig.candidate("a1")])
    rig.client.permit_cleanup(server, Sign.STOPPED)
    start_guest(rig)
    with refused(Code.UNDECIDED):
        rig.client.permit_cleanup(server, Sign.STOPPED)
    rig.client.permit_cleanup(server, Sign.DELETED)
    rig.client.pause_cleanup("a restore")
    with refused(Code.CLEANUP_PAUSED, "a restore"):
        rig.client.permit_cleanup(server, Sign.DELETED)


def test_an_old_watch_does_not_undo_a_live_migration_that_began_after_the_backup(rig):
    rig.world.lose_reply("update_port")
    server = rig.boot(rig.plain(), hosts=("a1",), resources=VCPU).server
    restore = backup(rig)
    rig.client.move(server, MoveRequest(kind=MoveKind.LIVE, hosts=("a2",)), finish=False)
    restore()
    rest(rig)
    assert rig.bindings(rig.ports()[0]) == {"a1": True, "a2": False}
    assert rig.held(server) == {"a2": VCPU}


def test_an_old_watch_does_not_undo_a_move_that_was_bound_after_the_backup(rig):
    rig.world.lose_reply("update_port")
    server = rig.boot(rig.plain(), hosts=("a1",), resources=VCPU).server
    rig.client.prepare_move(server, MoveRequest(kind=MoveKind.LIVE, hosts=("a2",)))
    restore = backup(rig)
    rig.client.bind_move(server)
    restore()
    rig.wait(5)
    assert rig.bindings(rig.ports()[0]) == {"a1": True, "a2": False}
    assert rig.held(server) == {"a2": VCPU}


def test_a_restored_finish_does_not_move_a_server_that_has_come_back(rig):
    server = rig.boot(rig.plain(), hosts=("a1", "a2"), resources=VCPU).server
    rig.client.move(server, MoveRequest(kind=MoveKind.LIVE, hosts=("a2",)), finish=False)
    taken = []

    class AtTheStart:
        def started(self, _operation):
            taken.append(backup(rig))

        def ended(self, _operation):
            """Only the start matters."""

    rig.worker.runner.observers.append(AtTheStart())
    rig.client.finish_move(server)
    back = rig.client.move(server, MoveRequest(hosts=("a1",)))
    taken[0]()
    rest(rig)
    rig.assert_on(back, "a1")
    assert rig.held(server) == {"a1": VCPU}


def test_a_new_server_with_an_old_id_keeps_its_own_size_after_a_restore(rig):
    net = rig.plain()
    rig.boot(net, server="web", hosts=("a1", "a2"), resources=VCPU)
    restore = backup(rig)
    rig.client.release("web")
    rig.boot(net, server="web", hosts=("a1", "a2"), resources={"VCPU": 2})
    restore()
    assert rig.client.reschedule("web").host == "a2"
    assert rig.held("web") == {"a2": {"VCPU": 2}}


def test_a_clock_that_is_ahead_does_not_end_a_watch(rig):
    rig.restart(is_a_service=True)
    late = rig.world.hold_back("create_port")
    server = rig.boot(rig.plain())
    with rig.outage(30_000):
        pass
    rig.wait(1)
    late[0].run()
    rig.wait(301)
    assert [port.id for port in rig.ports()] == [server.ports[0].port.id]


def test_a_port_that_was_made_again_after_the_backup_is_adopted_as_ours(rig):
    prepared = rig.client.prepare(rig.request(rig.plain()))
    restore = backup(rig)
    rig.world.remove_port(prepared.ports[0].port.id)
    rig.client.bind(prepared.server, [rig.candidate("a1")])
    running = rig.client.commit(prepared.server)
    restore()
    [adopted] = rig.client.adopt(prepared.server).ports
    assert (adopted.port.id, adopted.owned) == (running.ports[0].port.id, True)
    rig.client.release(prepared.server)
    rig.assert_gone(prepared.server)


def test_a_late_claim_is_not_taken_for_the_size_of_a_server(rig):
    net, late = rig.plain(), rig.world.hold_back("replace")
    rig.client.release(rig.boot(net, server="web", hosts=("a1",), resources=VCPU).server)
    rig.boot(net, server="web", hosts=("a1",))
    rig.world.before("ports_of", lambda _: late[0].run())
    rig.client.move("web", MoveRequest(hosts=("a2",)))
    rest(rig)
    assert rig.held("web") == {}


def test_after_a_restore_a_detach_frees_what_the_caller_had_claimed(rig):
    rig.boot(rig.plain(), server="web", hosts=("a1",), resources=VCPU)
    restore = backup(rig)
    rig.client.release("web")
    prepared = rig.client.prepare(rig.request(rig.guaranteed(), server="web"))
    consumer = markers.consumer("web")
    rig.client.bind("web", [rig.claim(consumer, rig.candidate("a1", prepared.constraints))])
    rig.client.commit("web")
    restore()
    rig.client.detach("web", prepared.ports[0].port.id)
    assert rig.held("web") == {"a1": VCPU}


@pytest.mark.parametrize("call", ["follow", "adopt"])
@pytest.mark.parametrize("placement_is_back", [False, True])
def test_a_callers_word_does_not_drop_the_claim_that_a_failed_move_still_owes(
    rig, call, placement_is_back
):
    server = rig.boot(rig.plain(), hosts=("a1",), resources=VCPU).server
    rig.world.kill_agent("a2")
    rig.world.after("replace", lambda _: rig.world.refuse("allocation", times=math.inf))
    with refused(Code.NO_VALID_HOST):
        rig.client.move(server, MoveRequest(kind=MoveKind.LIVE, hosts=("a2",)))
    with rig.outage(300):
        pass
    if placement_is_back:
        rig.world.heal()
    seen = Sighting(host="a1", ports={})
    outcome(
        getattr(rig.client, call), server, None if placement_is_back and call == "adopt" else seen
    )
    rig.world.heal()
    rest(rig)
    assert (rig.held(server), list(rig.world.state.allocations)) == ({"a1": VCPU}, [server])


def test_a_worker_notices_a_ledger_that_has_lost_only_its_last_outcome(rig, caplog):
    server = rig.client.prepare(rig.request(rig.plain())).server
    rig.client.bind(server, [rig.candidate("a1")])
    with rig.database.engine.connect() as connection:
        sqlite = connection.connection.driver_connection
    saved = sqlite.serialize()
    running = rig.client.commit(server)
    sqlite.deserialize(saved)
    rig.worker.runner.heartbeat.beat()
    rest(rig)
    rig.assert_on(running, "a1")
    assert "The ledger has lost commits" in caplog.text


def test_a_lapsed_hold_does_not_take_an_active_port_even_if_the_ledger_is_trusted(rig):
    server = rig.client.prepare(rig.request(rig.plain())).server
    bound = rig.client.bind(server, [rig.candidate("a1")])
    start_guest(rig)
    rest(rig)
    rig.world.touch(rig.ports()[0].id, status="DOWN")  # To stop the guest changes nothing.
    rest(rig)
    rig.assert_on(bound, "a1")
    assert "is ACTIVE" in listed(rig, server).undecided


@pytest.mark.parametrize("call", ["prepare", "bind", "reschedule"])
def test_a_server_with_an_active_port_is_not_built_again(rig, call):
    request = rig.request(rig.routed(), hosts=("a1", "b1"), resources=VCPU)
    running = rig.client.allocate(request)
    start_guest(rig)
    given = {"prepare": [request], "bind": [request.server, [rig.candidate("b1")]]}
    writes = len(rig.world.writes)
    with refused(Code.SERVER_CONFLICT, "guest may be running"):
        getattr(rig.client, call)(*given.get(call, [request.server]))
    rest(rig)
    assert (len(rig.world.writes), listed(rig, request.server).undecided) == (writes, "")
    rig.assert_on(running, "a1")


@pytest.mark.parametrize(("seconds", "active"), [(60, True), (60, False), (1, True)])
def test_a_finished_move_whose_source_is_still_claimed_is_not_reverted(rig, seconds, active):
    server = rig.boot(rig.plain(), hosts=("a1",), resources=VCPU).server
    restore = backup_at(rig, "update_port")
    rig.world.refuse("replace", times=math.inf, when=lambda _: rig.ports()[0].host == "a2")
    moved = rig.client.move(server, MoveRequest(hosts=("a2",)))
    assert moved.debts
    if active:
        start_guest(rig)
    restore(seconds)
    rig.world.heal()
    rig.clock.sleep(100)
    rest(rig)
    assert (rig.ports()[0].host, rig.held(server)) == ("a2", {"a2": VCPU})


def test_an_old_debt_does_not_drop_the_allocation_of_a_new_server_that_has_no_port(rig):
    fields = {"server": "web", "mode": "none", "hosts": ("a1",), "resources": VCPU}
    rig.boot(**fields)
    rig.world.refuse("write", times=math.inf)
    assert rig.client.release("web").debts
    restore = backup(rig)
    rig.world.heal()
    rig.boot(**fields)
    restore()
    rest(rig)
    assert (rig.held("web"), bool(listed(rig, "web").undecided)) == ({"a1": VCPU}, True)


@pytest.mark.parametrize("backed_up", ["never", "running", "shelved"])
def test_the_size_of_a_server_that_was_shelved_after_the_backup_is_asked_for(rig, backed_up):
    shelve, unshelve = MoveRequest(kind=MoveKind.SHELVE), MoveRequest(kind=MoveKind.UNSHELVE)
    restore = backup(rig)
    server = rig.boot(rig.plain(), resources=VCPU).server
    restore = backup(rig) if backed_up == "running" else restore
    rig.client.move(server, shelve)
    restore = backup(rig) if backed_up == "shelved" else restore
    rig.client.move(server, replace(unshelve, resources={"VCPU": 8}))
    rig.client.move(server, shelve)
    restore()
    with refused(Code.INVALID_REQUEST, "Give its resources"):
        rig.client.move(server, unshelve)
    rig.client.move(server, replace(unshelve, resources={"VCPU": 8}))
    rig.client.move(server, shelve)
    rig.client.move(server, unshelve)
    assert list(rig.held(server).values()) == [{"VCPU": 8}]


def test_a_shelved_server_keeps_its_size_through_an_outage(rig):
    server = rig.boot(rig.plain(), resources=VCPU).server
    rig.client.move(server, MoveRequest(kind=MoveKind.SHELVE))
    with rig.outage(300):
        pass
    rig.client.move(server, MoveRequest(kind=MoveKind.UNSHELVE))
    assert list(rig.held(server).values()) == [VCPU]


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_running_servers_size_is_taken_from_placement_after_a_restore(rig, comes_back):
    server = rig.boot(rig.plain(), hosts=("a1",), resources=VCPU).server
    restore = backup(rig)
    rig.client.move(server, MoveRequest(hosts=("a2",), resources={"VCPU": 8}))
    if comes_back:
        rig.client.move(server, MoveRequest(hosts=("a1",)))
    restore()
    rig.client.move(server, MoveRequest(hosts=("b1",)))
    assert rig.held(server) == {"b1": {"VCPU": 8}}


def test_a_lost_server_with_no_port_is_released_when_its_caller_names_its_project(rig):
    restore = backup(rig)
    server = rig.boot(mode="none", hosts=("a1",), resources=VCPU).server
    restore()
    for sighting in None, Sighting(host="a1", ports={}, project_id=rig.world.add_project()):
        with refused(Code.UNDECIDED, "names its project"):
            rig.client.release(server, sighting)
    rig.client.release(server, Sighting(host="a1", ports={}, project_id=rig.project))
    assert rig.held(server) == {}


def test_a_repeated_allocate_does_not_move_the_claim_of_a_lost_server_that_has_no_port(rig):
    restore = backup(rig)
    request = rig.request(mode="none", hosts=("a1",), resources=VCPU)
    rig.client.allocate(request)
    restore()
    with refused(Code.SERVER_CONFLICT, "has an allocation and no port"):
        rig.client.allocate(replace(request, hosts=("b1",)))
    assert rig.held(request.server) == {"a1": VCPU}


def test_a_restored_record_that_nothing_confirms_does_not_answer_for_a_new_server(rig):
    request = rig.request(rig.plain())
    [first] = rig.client.allocate(request).ports
    rig.client.detach(request.server, first.port.id)
    restore = backup(rig)
    rig.client.release(request.server)
    restore()
    with refused(Code.UNDECIDED, "may have been released"):
        rig.client.allocate(request)
    rig.client.release(request.server)
    assert len(rig.client.allocate(request).ports) == 1


def bound_but_not_committed(rig, network=None):
    server = rig.client.prepare(rig.request(network or rig.plain())).server
    return rig.client.bind(server, [rig.candidate("a1")])


def given_but_not_bound(rig):
    server = rig.client.prepare(rig.request(rig.plain())).server
    rig.world.after("replace", lambda _: rig.world.kill_agent("a1"))
    with refused(Code.NO_VALID_HOST):
        rig.client.bind(server, [rig.candidate("a1")])
    assert markers.is_given(rig.ports()[0], server)
    return server


@pytest.mark.parametrize("nics", [0, 1])
@pytest.mark.parametrize("staged", [False, True])
def test_a_stopped_guest_outlives_a_loss_of_its_commit_that_nobody_notices(rig, nics, staged):
    networks, mode = [rig.plain()] * nics, {} if nics else {"mode": "none"}
    request = rig.request(*networks, hosts=("a1",), resources=VCPU, **mode)
    if staged:
        rig.client.bind(rig.client.prepare(request).server, [rig.candidate("a1")])
        restore = backup(rig)
        running = rig.client.commit(request.server)
    else:
        restore = backup_at(rig, "replace")
        running = rig.client.allocate(request)
    epoch = rig.worker.runner.heartbeat.standing().epoch
    restore(1)
    rig.clock.sleep(100)
    rest(rig)
    assert rig.worker.runner.heartbeat.standing().epoch == epoch
    rig.assert_on(running, "a1")
    assert rig.held(request.server) == {"a1": VCPU}
    assert listed(rig, request.server).undecided


@pytest.mark.parametrize("when", [("after", "ports_of"), ("before", "delete_port")])
def test_a_port_that_becomes_active_while_its_hold_is_ended_is_not_deleted(rig, when):
    given_but_not_bound(rig)
    getattr(rig.world, when[0])(when[1], lambda _: start_guest(rig))
    rest(rig)
    assert [port.status for port in rig.ports()] == ["ACTIVE"]


def test_the_debt_of_a_lapsed_hold_is_not_taken_for_the_callers_release(rig):
    server = given_but_not_bound(rig)
    rig.world.refuse("delete_port", times=math.inf)
    rest(rig)
    assert rig.world.count("delete_port")
    start_guest(rig)
    rig.world.heal()
    rest(rig)
    assert rig.ports() and "ACTIVE" in listed(rig, server).undecided
    rig.client.release(server)
    rest(rig)
    assert rig.ports() == []


def test_a_server_that_runs_without_a_commit_is_not_bound_elsewhere(rig):
    server = bound_but_not_committed(rig, rig.routed()).server
    start_guest(rig)
    before = rig.ports()
    with refused(Code.SERVER_CONFLICT, "active port"):
        rig.client.bind(server, [rig.candidate("b1")])
    assert rig.ports() == before


def test_a_running_server_that_the_ledger_has_lost_is_not_prepared_again(rig):
    restore = backup(rig)
    request = rig.request(rig.plain(), hosts=("a1",), resources=VCPU)
    rig.client.allocate(request)
    start_guest(rig)
    before = rig.ports()
    restore()
    with refused(Code.SERVER_CONFLICT, "active port"):
        rig.client.prepare(request)
    assert (rig.ports(), rig.held(request.server)) == (before, {"a1": VCPU})


def test_a_follow_does_not_take_a_port_that_has_become_active_on_another_host(rig):
    running = rig.boot(rig.plain(), hosts=("a1",))
    port = running.ports[0].port
    rig.client.prepare_move(running.server, MoveRequest())
    move_id = rig.client.get_record(running.server).move.id
    rig.world.edit_port(port.id, host="a2")

    def next_move(_call):
        rig.world.edit_port(port.id, host="b1")
        start_guest(rig)

    rig.world.before("update_port", next_move)
    sighting = Sighting(host="a1", ports={port.id: True}, move_id=move_id)
    with refused(Code.UNDECIDED, "a guest may use it"):
        rig.client.follow(running.server, sighting)
    assert rig.world.port(port.id).host == "b1"


def test_a_bind_for_nova_that_arrives_after_the_hand_back_is_refused(rig):
    nova, mine = rig.nova(), rig.port(rig.plain())
    server = nova.prepare(rig.request(mine)).server
    late = rig.world.hold_back("update_port", times=math.inf)
    with refused(Code.UNAVAILABLE):
        nova.bind(server, [Candidate(host="a1", zone="nova", claimed=True)])
    rig.world.heal()
    nova.release(server)
    with refused(Code.CONCURRENT_UPDATE):
        late[0].run()
    assert replace(rig.world.port(mine.id), revision=mine.revision) == mine
