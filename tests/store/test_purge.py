"""A purge drops history, and nothing that is alive or owed."""

import math

from orchestrator.store import journal, schema
from tests.lifecycle.rig import VCPU, die
from tests.store.helpers import rows

YEAR = 365 * 86400


def purge(rig):
    return rig.worker.runner.journal.purge(rig.clock.now() + YEAR)


def test_a_purge_never_drops_a_live_record_a_debt_or_a_running_operation(rig):
    net = rig.plain()
    mine = rig.port(net)
    alive, owing, gone = (rig.boot(net, resources=VCPU) for _ in range(3))
    held = rig.client.prepare(rig.request(mine))
    rig.client.release(gone.server)
    rig.world.refuse("delete_port", times=math.inf)
    rig.client.release(owing.server)
    rig.world.after("create_port", die)
    running = rig.request(net)
    rig.crash(rig.client.allocate, running)
    rig.clock.sleep(YEAR)

    assert purge(rig) == 6
    kept = {alive.server, owing.server, held.server}
    assert {row.id for row in rows(rig.database, schema.servers)} == {*kept, running.server}
    assert {row.server_id for row in rows(rig.database, schema.ports)} == kept
    assert len(rows(rig.database, schema.reservations)) == 1
    assert rig.client.recover().owed == 0
    rig.client.release(alive.server)
    rig.assert_gone(alive.server, mine)


def test_a_purge_keeps_the_watch_for_a_late_write(rig):
    late = rig.world.hold_back("create_port")
    server = rig.boot(rig.plain()).server
    rig.client.release(server)
    rig.clock.sleep(YEAR)
    purge(rig)
    late[0].run()
    rig.wait(1)
    assert rig.ports() == []


def test_a_call_that_can_still_be_repeated_keeps_its_outcome(rig):
    server = rig.boot(rig.plain()).server
    first = rig.client.reschedule(server, key="once")
    assert purge(rig) == 0
    assert rig.client.reschedule(server, key="once") == first


def test_a_purge_takes_only_what_is_older_and_in_the_end_leaves_nothing(rig, monkeypatch):
    monkeypatch.setattr(journal, "PURGE_BATCH", 2)
    net = rig.plain()
    for _ in range(3):
        rig.client.release(rig.boot(net).server)
    rig.client.prepare(rig.request(net))
    rig.client.report("a1")
    rig.wait(100)
    assert rig.worker.runner.journal.purge(rig.clock.now() - 1) == 7
    rig.clock.sleep(YEAR)
    assert purge(rig) == 1
    assert [each for each in schema.METADATA.sorted_tables if rows(rig.database, each)] == [
        schema.service
    ]
